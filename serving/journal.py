"""Rescoring that carries on after a failure, from a journal of the lists that were finished."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from alignment.corpus.utterance import Corpus
from bam.errors import Skip
from bam.nbest import Hypothesis, NBest
from bam.progress import Progress, silent
from serving.rescorer import Rescorer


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
    job = hashlib.sha256(repr((settings, lists)).encode()).hexdigest()[:16]
    path = output.with_name(f".{output.name}.{job}.journal")
    path.parent.mkdir(parents=True, exist_ok=True)
    skips = []
    with path.open("a+b") as journal:
        journal.seek(0)
        whole = [line for line in journal if line.endswith(b"\n")]
        journal.truncate(sum(map(len, whole)))
        done = {
            name: NBest(name, tuple(Hypothesis(*fields) for fields in hypotheses))
            for name, hypotheses in map(json.loads, whole)
        }
        for result in rescorer.rescore_corpus(corpus, lists, jobs, done=set(done)):
            nbest = done[result.nbest.id] = result.nbest
            if result.skip:
                skips.append(result.skip)
            else:
                entry = nbest.id, [[*vars(hypothesis).values()] for hypothesis in nbest.hypotheses]
                journal.write(json.dumps(entry).encode() + b"\n")
            progress("Rescoring", len(done), len(lists))
    yield [done[nbest.id] for nbest in lists], skips
    path.unlink(missing_ok=True)
