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
from mr.saved import write_speech
from mr.source import Source
from mr.tasks import align_chunk

Settings = dict[str, Any]


def _save(chunk: Chunk, aligner: Aligner, settings: Settings) -> list[bytes]:
    speech, tally = align_chunk(chunk, aligner)
    if speech:
        tally.files.append(write_speech(settings["output"], speech))
    return [tally.to_json()]


TASKS: dict[str, Callable[[Chunk, Aligner, Settings], list[bytes]]] = {"save": _save}


def run_batch(
    task: str,
    settings: Settings,
    source: Source,
    runner: Runner,
    jobs: int | None,
    cluster: ClusterOptions,
    progress: Progress,
) -> Iterator[bytes]:
    """Run one of `TASKS` on every chunk."""
    total = len(source.chunks)
    progress(task, 0, total)
    if runner == "embedded":
        with TemporaryDirectory() as folder, process_map(min(count_jobs(jobs), total)) as run_all:
            work = partial(TASKS[task], aligner=source.aligner_in(Path(folder)), settings=settings)
            for done, lines in enumerate(run_all(work, source.chunks), 1):
                yield from lines
                progress(task, done, total)
        return
    from mr.batch_job import BatchJob
    from mr.runners import Submission

    orders, output = json.dumps([task, settings]), settings.get("output")
    yield from Submission(BatchJob, orders, source, output, 0, runner, jobs, cluster).run()
    progress(task, total, total)
