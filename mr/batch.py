"""Jobs that only map: each chunk gives some lines of JSON, on any runner."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bam.parallel import count_jobs
from bam.progress import Progress
from mr.aligner import Aligner
from mr.chunks import Chunk
from mr.options import ClusterOptions, Runner
from mr.pool import process_map
from mr.source import Source

Settings = dict[str, Any]
Task = Callable[[Chunk, Aligner, Settings], list[bytes]]
"""A function at the top of one of this package's modules, so that any process can find it."""


def run_batch(
    task: Task,
    settings: Settings,
    source: Source,
    runner: Runner,
    jobs: int | None,
    cluster: ClusterOptions,
    progress: Progress,
) -> Iterator[bytes]:
    """Run a task on every chunk. One that writes files has their folder as its `output`."""
    if runner == "embedded":
        stage, total = task.__name__.removesuffix("_task"), len(source.chunks)
        progress(stage, 0, total)
        with TemporaryDirectory() as folder, process_map(min(count_jobs(jobs), total)) as run_all:
            work = partial(_run, task, source.aligner_in(Path(folder)), settings)
            for done, lines in enumerate(run_all(work, source.chunks), 1):
                yield from lines
                progress(stage, done, total)
        return
    from mr.batch_job import BatchJob
    from mr.runners import Submission

    orders = json.dumps([f"{task.__module__}:{task.__name__}", settings])
    output = settings.get("output")
    yield from Submission(BatchJob, orders, source, output, 0, runner, jobs, cluster).run(progress)


def _run(task: Task, aligner: Aligner, settings: Settings, chunk: Chunk) -> list[bytes]:
    return task(chunk, aligner, settings)
