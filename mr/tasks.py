"""The work of a map task, and what tasks report to the driver."""

import json
import resource
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Self

from bam.errors import Skip
from bam.shard import Shard, ShardWriter
from mr.aligner import Aligner
from mr.chunks import Chunk
from mr.mapper import Speech, map_speech
from mr.records import Records
from mr.spec import JobSpec


@dataclass
class Tally:
    """All that goes back to the driver. Tallies add."""

    counters: Counter[str] = field(default_factory=Counter)
    skips: list[Skip] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """Of saved speech."""
    peaks: Counter[str] = field(default_factory=Counter)
    """The most that any one task has used."""

    @classmethod
    def from_lines(cls, lines: Iterable[bytes]) -> Self:
        total = cls()
        for line in lines:
            total.add(cls.from_json(line))
        return total

    def add(self, other: Tally) -> None:
        self.counters.update(other.counters)
        self.skips += other.skips
        self.shards += other.shards
        self.files += other.files
        self.peaks |= other.peaks

    def close_reducer(self, writer: ShardWriter) -> None:
        """Write the reducer's last shard, and count what it has made."""
        with self.timing("reduce"):
            self.shards = writer.flush()
        for shard in self.shards:
            self.counters.update(states=sum(shard.states), gaussians=sum(shard.gaussians))
        self.peaks["peak_reduce_cpu_ms"] = self.counters["reduce_cpu_ms"]

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.process_time_ns() // 10**6
        yield
        self.counters[f"{stage}_cpu_ms"] += time.process_time_ns() // 10**6 - start
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.peaks["peak_memory_mib"] = resident >> (20 if sys.platform == "darwin" else 10)

    def to_json(self) -> bytes:
        skips, shards = ([*map(asdict, items)] for items in (self.skips, self.shards))
        return json.dumps([self.counters, skips, shards, self.files, self.peaks]).encode()

    @classmethod
    def from_json(cls, line: bytes) -> Self:
        counters, skips, shards, files, peaks = json.loads(line)
        skips, shards = [Skip(**s) for s in skips], [Shard(**s) for s in shards]
        return cls(Counter(counters), skips, shards, files, Counter(peaks))


def align_chunk(chunk: Chunk, aligner: Aligner) -> tuple[list[Speech], Tally]:
    """The usable speech of a chunk."""
    tally = Tally()
    with tally.timing("align"):
        results = list(aligner.align(chunk))
    speech = [result for result in results if isinstance(result, Speech) and result.paths]
    tally.skips = [result for result in results if isinstance(result, Skip)]
    frames = sum(int(path.durations.sum()) for one in speech for path in one.paths)
    tally.counters.update(utterances=len(speech), frames=frames, skips=len(tally.skips))
    if chunk.logs:
        tally.counters.update(log_utterances=len(speech), log_frames=frames)
    return speech, tally


def map_chunk(chunk: Chunk, aligner: Aligner, job: JobSpec) -> tuple[Records, Tally]:
    speech, tally = align_chunk(chunk, aligner)
    with tally.timing("map"):
        records = map_speech(speech, job) if speech else Records.empty(job.dim)
    tally.counters.update(shuffled_frames=len(records.frames))
    return records, tally
