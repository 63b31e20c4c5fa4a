"""PocketSphinx's N-best lists: a file an utterance, with words and a score on each line."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from alignment.corpus.entries import short_ids
from bam.errors import InputError
from bam.nbest import Hypothesis, NBest, check_limits
from bam.textfile import read_lines

SUFFIXES = (".hyp", ".nbest")
_NATS = 1024 * math.log(1.0001)
"""A score is a logarithm to the default `-logbase`, shifted right by ten bits."""
_SCORE = re.compile(r"-?[0-9]{1,10}")
# Sphinx-3's lines end in an integer too, but it is a frame.
_SPHINX_3 = re.compile(r"T -?\d+ A -?\d+ L -?\d+ ")


def read_sphinx_lists(path: Path, encoding: str) -> Iterator[NBest]:
    """Read one file, or all under a folder. Ids are file names, as in a Sphinx corpus."""
    folder, files = path.parent, [path]
    if path.is_dir():
        found = (file for file in path.rglob("[!.]*") if file.suffix.lower() in SUFFIXES)
        folder, files = path, sorted(found)
    if not files:
        remedy = "Give the -nbestdir of pocketsphinx_batch, or an N-best file"
        raise InputError(f"The folder has no {' or '.join(SUFFIXES)} files", remedy, path)
    stems = [file.relative_to(folder).with_suffix("").as_posix() for file in files]
    if len(set(stems)) < len(stems):
        raise InputError("Two lists differ only in their extension", "Remove one of them", path)
    for name, file in zip(short_ids(stems), files, strict=True):
        yield NBest(name, _read_hypotheses(file, encoding))


def _read_hypotheses(path: Path, encoding: str) -> tuple[Hypothesis, ...]:
    """Each text once, by its best score: the search repeats those that differ only in pauses."""
    scores: dict[str, int] = {}
    for number, line in read_lines(path, encoding):
        if not (fields := line.split()):
            continue
        if not _SCORE.fullmatch(fields[-1]) or _SPHINX_3.match(line):
            remedy = "Write words and then an integer score, as pocketsphinx_batch -nbest does"
            raise InputError("This is not a PocketSphinx hypothesis", remedy, path, number)
        text, score = " ".join(fields[:-1]).removeprefix("(null)"), int(fields[-1])
        scores[text] = max(score, scores.get(text, score))
        check_limits(len(scores), text, path, number)
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return tuple(Hypothesis(text, None, None, total=_NATS * scores[text]) for text in ranked)
