"""Language models in the ARPA format."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from alignment.language.ngram import END, NGramModel, NGrams
from bam.arrays import Floats
from bam.errors import InputError
from bam.text_output import atomic_text
from bam.textfile import read_lines

MAX_ORDER = 20
_IMPOSSIBLE = -99
"""The format's logarithm of zero. Toolkits round it, so anything within 1 of it counts too."""
_BATCH = 2048
"""Lines converted at a time: few enough for their strings to stay in the processor's cache."""


def read_arpa(path: str | Path) -> NGramModel:
    r"""Read a model, plain or gzipped. Text before `\data\` and the counts after it are ignored."""
    lines = read_lines(path)
    if not any(line.strip() == "\\data\\" for _, line in lines):
        raise InputError("There is no \\data\\ line", "Give a language model in ARPA format", path)
    number, heading = next((row for row in lines if row[1].lstrip().startswith("\\")), (None, ""))

    vocabulary: dict[str, int] = defaultdict(count().__next__)
    tables: list[NGrams] = []
    while heading.strip() != "\\end\\":
        length = len(tables) + 1
        if not heading:
            raise InputError("The file stops before \\end\\", "Copy or build it again", path)
        if not re.fullmatch(rf"\s*\\{length}-grams:\s*", heading):
            remedy = "Put the sections in order, and leave none out"
            raise InputError(f"Expected \\{length}-grams: or \\end\\", remedy, path, number)
        if length > MAX_ORDER:
            raise InputError(f"The order is over {MAX_ORDER}", "Use a lower order", path, number)
        section = _Section(path, length, vocabulary)
        number, heading = section.read(lines)
        tables.append(section.table())
    if not any(word.lower() == END for word in vocabulary):
        raise InputError(f"The model has no {END}", "Build it with sentence markers", path)
    return NGramModel.from_ngrams(list(vocabulary), tables)


class _Section:
    """Collects the n-grams of one length, converting their fields a column at a time."""

    def __init__(self, path: str | Path, length: int, vocabulary: dict[str, int]) -> None:
        self.path, self.length, self.vocabulary = path, length, vocabulary
        self.words: list[np.ndarray] = []
        self.logs: list[np.ndarray] = []

    def read(self, lines: Iterator[tuple[int, str]]) -> tuple[int | None, str]:
        """Consume the section and return the line that ends it: empty at the file's end."""
        width = self.length + 2
        fields: list[str] = []
        numbers: list[int] = []
        ending: tuple[int | None, str] = (None, "")
        for number, line in lines:
            row = line.split()
            if len(row) == width - 1:
                row.append("0")
            elif not row:
                continue
            elif row[0].startswith("\\"):
                ending = number, line
                break
            elif len(row) != width:
                raise self._malformed(number)
            fields += row
            numbers.append(number)
            if len(numbers) == _BATCH:
                self._convert(fields, numbers)
                fields, numbers = [], []
        self._convert(fields, numbers)
        return ending

    def table(self) -> NGrams:
        logs = np.hstack(self.logs)
        logs = np.where(logs < _IMPOSSIBLE + 1, -np.inf, logs * math.log(10)).astype(np.float32)
        return NGrams(np.hstack(self.words).T, *logs)

    def _convert(self, fields: list[str], numbers: list[int]) -> None:
        width = self.length + 2
        log_prob, *words, log_backoff = (fields[k::width] for k in range(width))
        logs = np.array([_numbers(log_prob), _numbers(log_backoff)])
        sound = (logs < 1000).all(axis=0)
        if not sound.all():
            raise self._malformed(numbers[sound.argmin()])
        self.logs.append(logs)
        look_up = self.vocabulary.__getitem__
        self.words.append(np.array([np.fromiter(map(look_up, w), np.int32) for w in words]))

    def _malformed(self, number: int) -> InputError:
        remedy = f"Write a log-probability, {self.length} word(s) and an optional back-off weight"
        return InputError(f"This is not a {self.length}-gram", remedy, self.path, number)


def _numbers(texts: list[str]) -> list[float]:
    """The texts as numbers, with NaN for each that is none."""
    try:
        return list(map(float, texts))
    except ValueError:
        return [math.nan] if len(texts) == 1 else [_numbers([text])[0] for text in texts]


def write_arpa(model: NGramModel, path: str | Path) -> None:
    """Write a model, gzipped if the name ends in `.gz`."""
    with atomic_text(path) as file:
        file.writelines(_format(model))


def _format(model: NGramModel) -> Iterator[str]:
    yield "\\data\\\n"
    for length, level in enumerate(model.levels, 1):
        yield f"ngram {length}={level.stop - level.start}\n"
    words = np.array(model.words, object)
    for length, level in enumerate(model.levels, 1):
        yield f"\n\\{length}-grams:\n"
        has_backoff = length < model.order
        line = "%.6f\t" + " ".join(["%s"] * length) + ("\t%.6f\n" if has_backoff else "\n")
        for start in range(level.start, level.stop, _BATCH):
            nodes = prefix = np.arange(start, min(start + _BATCH, level.stop))
            fields = np.empty((len(nodes), 1 + length + has_backoff), object)
            fields[:, 0] = _decimal(model.log_prob[nodes])
            for column in range(length, 0, -1):
                prefix, word = np.divmod(model.keys[prefix], len(words))
                fields[:, column] = words[word]
            if has_backoff:
                fields[:, -1] = _decimal(model.log_backoff[nodes])
            yield line * len(nodes) % tuple(fields.ravel().tolist())
    yield "\n\\end\\\n"


def _decimal(logs: Floats) -> Floats:
    return np.maximum(logs / math.log(10), _IMPOSSIBLE)
