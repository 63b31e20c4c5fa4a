"""Rescoring that carries on after a failure, from a journal of the lists that were finished."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from alignment.corpus.reading import check_losses
from alignment.corpus.utterance import Corpus
from bam.errors import Skip
from bam.locking import hold
from bam.nbest import Hypothesis, NBest
from bam.progress import Progress, silent
from bam.storage import writing
from serving.rescorer import Rescorer

VERSION = 1


@contextmanager
def rescoring(
    rescorer: Rescorer,
    corpus: Corpus,
    lists: Sequence[NBest],
    output: Path,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Iterator[tuple[list[NBest], list[Skip]]]:
    """Yield the lists in their order, and the reasons why some are as they came.

    The journal lies beside `output`, until the block has stored the lists.
    """
    settings = rescorer.store.manifest.digest, rescorer.weights, rescorer.options, corpus.stamp
    job = hashlib.sha256(repr((VERSION, settings, lists)).encode()).hexdigest().encode() + b"\n"
    skips = []
    with _journal(output) as journal:
        done = _resume(journal, job)
        for result in rescorer.rescore_corpus(corpus, lists, jobs, done=set(done)):
            nbest = done[result.nbest.id] = result.nbest
            if result.skip:
                skips.append(result.skip)
            else:
                entry = nbest.id, [[*vars(hypothesis).values()] for hypothesis in nbest.hypotheses]
                heading = b"" if journal.tell() else job
                journal.write(heading + json.dumps(entry).encode() + b"\n")
                journal.flush()
            progress("Rescoring", len(done), len(lists))
        check_losses(skips, len(lists))
        yield [done[nbest.id] for nbest in lists], skips


@contextmanager
def _journal(output: Path) -> Iterator[BinaryIO]:
    """One run's own file, which stays only if the block fails after writing to it."""
    path = output.with_name(f".{output.name}.journal")
    with writing(output), path.open("a+b") as journal:
        hold(journal.fileno(), output)
        try:
            yield journal
            journal.truncate(0)
        finally:
            if not path.stat().st_size:
                path.unlink()


def _resume(journal: BinaryIO, job: bytes) -> dict[str, NBest]:
    """The lists that this very job finished. The journal is cut after the last whole one."""
    done, end = {}, 0
    journal.seek(0)
    if journal.readline() == job:
        with suppress(ValueError, TypeError):
            for line in iter(journal.readline, b""):
                name, hypotheses = json.loads(line[:-1])
                done[name] = NBest(name, tuple(Hypothesis(*fields) for fields in hypotheses))
                end = journal.tell()
    journal.truncate(end)
    journal.seek(end)
    return done
