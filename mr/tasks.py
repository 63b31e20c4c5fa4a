"""The work of a map task, and what tasks report to the driver."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Self

from bam.errors import Skip
from bam.shard import Shard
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

    @classmethod
    def of_shards(cls, shards: list[Shard]) -> Self:
        states = sum(sum(shard.states) for shard in shards)
        gaussians = sum(sum(shard.gaussians) for shard in shards)
        return cls(Counter(states=states, gaussians=gaussians), shards=shards)

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> Self:
        total = cls()
        for tally in tallies:
            total.counters.update(tally.counters)
            total.skips += tally.skips
            total.shards += tally.shards
        return total

    def to_json(self) -> bytes:
        skips, shards = ([*map(asdict, items)] for items in (self.skips, self.shards))
        return json.dumps([self.counters, skips, shards]).encode()

    @classmethod
    def from_json(cls, line: bytes) -> Self:
        counters, skips, shards = json.loads(line)
        return cls(Counter(counters), [Skip(**s) for s in skips], [Shard(**s) for s in shards])


def align_chunk(chunk: Chunk, aligner: Aligner) -> tuple[list[Speech], Tally]:
    """The usable speech of a chunk."""
    results = list(aligner.align(chunk))
    speech = [result for result in results if isinstance(result, Speech) and result.paths]
    skips = [result for result in results if isinstance(result, Skip)]
    frames = sum(int(path.durations.sum()) for one in speech for path in one.paths)
    counters = Counter(utterances=len(speech), frames=frames, skips=len(skips))
    if chunk.logs:
        counters.update(log_utterances=len(speech), log_frames=frames)
    return speech, Tally(counters, skips)


def map_chunk(chunk: Chunk, aligner: Aligner, job: JobSpec) -> tuple[Records, Tally]:
    speech, tally = align_chunk(chunk, aligner)
    records = map_speech(speech, job) if speech else Records.empty(job.dim)
    tally.counters.update(shuffled_frames=len(records.frames))
    return records, tally
