"""The tasks of `mr.batch` as an `MRJob`."""

import json
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

from mr.chunks import Chunk
from mr.job import ChunkJob, check_shared


class BatchJob(ChunkJob):
    def mapper(self, _: None, line: bytes) -> Iterator[tuple[None, bytes]]:
        task, settings = json.loads(Path(self.options.settings).read_text())
        if "output" in settings:
            check_shared(settings["output"])
        for result in resolve_name(task)(Chunk.from_json(line), self.aligner, settings):
            yield None, result
        self.increment_counter("bam", "chunks")


if __name__ == "__main__":
    BatchJob.run()
