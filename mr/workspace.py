"""The local folder where a job keeps its files until it has finished."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bam.folder import json_digest
from bam.storage import write_bytes
from mr.aligner import Aligner
from mr.source import Source

NAME = ".bam-work"


@contextmanager
def workspace(output: str, source: Source, settings: str) -> Iterator[tuple[Path, Aligner]]:
    """Yield a folder with the first pass in it. It outlasts a failure, and only a job with the
    same settings and input sees it again."""
    root = Path(output, NAME)
    folder = root / _fingerprint(source, settings)
    for stale in set(root.glob("*")) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    first_pass = folder / "first-pass.h5"
    write_bytes(first_pass, source.first_pass)
    yield folder, Aligner(str(first_pass), str(source.lm) if source.lm else None)
    shutil.rmtree(root)


def _fingerprint(source: Source, settings: str) -> str:
    chunks = [
        json_digest([chunk.to_json(), [_stamp(utterance.audio) for utterance in chunk.utterances]])
        for chunk in source.chunks
    ]
    lm = source.lm and [str(source.lm), _stamp(str(source.lm))]
    return json_digest([settings, source.first_pass_digest, lm, chunks])[:20]


def _stamp(location: str) -> list[int] | None:
    """What any write to a file changes. A URL or a command is known by its text alone."""
    with suppress(OSError):
        status = Path(location).stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return None
