"""The local folder where the embedded runner keeps its files until the job has finished."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bam.folder import json_digest
from bam.storage import cache_folder, file_stamp, is_remote
from mr.source import Source
from mr.spec import JobSpec


@contextmanager
def workspace(job: JobSpec, source: Source) -> Iterator[Path]:
    """Yield a folder that outlasts a failure, and that only the very same job sees again."""
    if is_remote(job.output):
        root = cache_folder() / "work" / json_digest(job.output)[:20]
    else:
        root = Path(job.output, ".bam-work")
    folder = root / _fingerprint(job, source)
    for stale in set(root.glob("*")) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    yield folder
    shutil.rmtree(root)


def _fingerprint(job: JobSpec, source: Source) -> str:
    chunks = [
        json_digest([chunk.to_json(), *map(file_stamp, chunk.files)]) for chunk in source.chunks
    ]
    lm = source.lm and [str(source.lm), file_stamp(str(source.lm))]
    return json_digest([job.to_json(), source.first_pass_digest, lm, chunks])[:20]
