"""Training as an `MRJob`. A line of input is a chunk, and a line of output is a task's tally."""

import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mrjob.job import MRJob
from mrjob.protocol import BytesProtocol, BytesValueProtocol

from bam.errors import InputError
from bam.shard import ShardWriter
from bam.storage import is_remote
from mr.aligner import Aligner
from mr.chunks import Chunk
from mr.partition import LINE_BYTES, labels_of
from mr.records import Record
from mr.reducer import reduce_records
from mr.spec import JobSpec
from mr.tasks import Tally, map_chunk

HEARTBEAT_SECONDS = 30.0
_TALLIES = b"~"
"""Mappers' tallies go through the shuffle under this key, so a retried task counts once."""


def check_shared(output: str) -> None:
    """Fail at once if this node lacks the folder, into which the driver has put the first pass."""
    if not is_remote(output) and not Path(output).is_dir():
        remedy = "Write to hdfs://, to s3://, or to a folder that all nodes share"
        raise InputError("This node cannot see the output", remedy, output)


class ChunkJob(MRJob):
    """A job over chunks of a corpus, with the files that its tasks are sent."""

    INPUT_PROTOCOL = OUTPUT_PROTOCOL = BytesValueProtocol

    def configure_args(self) -> None:
        super().configure_args()
        for flag in ("--settings", "--first-pass", "--lm"):
            self.add_file_arg(flag)

    def execute(self) -> None:
        """Run a task, telling Hadoop that it is alive during long silent stretches of work."""
        finished = threading.Event()

        def beat() -> None:
            while not finished.wait(HEARTBEAT_SECONDS):
                self.set_status("working")

        threading.Thread(target=beat, daemon=True).start()
        try:
            super().execute()
        finally:
            finished.set()

    def mapper_init(self) -> None:
        self.aligner = Aligner(self.options.first_pass, self.options.lm)

    def report(self, tally: Tally) -> bytes:
        """Add a tally to the engine's own counters, and return it as a line."""
        for name, amount in tally.counters.items():
            self.increment_counter("bam", name, amount)
        return tally.to_json()


class TrainingJob(ChunkJob):
    """Lines between the steps are `partition TAB nesting key TAB payload`."""

    INTERNAL_PROTOCOL = BytesProtocol
    SORT_VALUES = True

    @cached_property
    def job(self) -> JobSpec:
        return JobSpec.from_json(Path(self.options.settings).read_text())

    def mapper_init(self) -> None:
        super().mapper_init()
        check_shared(self.job.output)

    def mapper(self, _: None, line: bytes) -> Iterator[tuple[bytes, bytes]]:
        records, tally = map_chunk(Chunk.from_json(line), self.aligner, self.job)
        labels = labels_of(self.job.partitions(records.keys))
        size = 0
        with tally.timing("shuffle"):
            for label, value in zip(labels, map(Record.encode, records), strict=True):
                size += LINE_BYTES + len(value)
                yield label, value
        tally.counters.update(shuffled_bytes=size)
        yield _TALLIES, b"\t" + self.report(tally)

    def reducer_init(self) -> None:
        self.tally, self.writer = Tally(), ShardWriter(self.job.output)

    def reducer(self, partition: bytes, values: Iterator[bytes]) -> Iterator[tuple[None, bytes]]:
        if partition == _TALLIES:
            yield from ((None, value.strip()) for value in values)
        else:
            records = (Record.decode(value, self.job.dim) for value in values)
            with self.tally.timing("reduce"):
                self.writer.extend(reduce_records(records, self.job))

    def reducer_final(self) -> Iterator[tuple[None, bytes]]:
        self.tally.close_reducer(self.writer)
        yield None, self.report(self.tally)


if __name__ == "__main__":
    TrainingJob.run()
