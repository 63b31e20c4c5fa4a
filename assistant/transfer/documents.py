"""Documents as bags of terms, from SVMlight files or from text in CSV."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from alignment.language.spelling import fold, is_tag, split_words
from assistant.tables import is_table, read_table
from bam.arrays import offsets_of
from bam.errors import InputError
from bam.textfile import read_lines

Bag = Mapping[str, float]
"""A count for each word, or a value for each SVMlight feature."""
Form = Literal["text", "svmlight"]

_SVMLIGHT = "Write a label, then pairs such as 12:0.5 with values of 0 or more. Name CSV files .csv"


@dataclass(frozen=True)
class Domain:
    form: Form
    bags: Sequence[Bag]
    labels: Sequence[str] = ()
    """A source has one for each bag."""
    path: str | Path | None = None


def read_domain(path: str | Path, labelled: bool, encoding: str = "utf-8") -> Domain:
    """Read a `.csv` or `.tsv` file of text, or else SVMlight. A target's labels are not read."""
    form: Form
    if is_table(path):
        table = read_table(path, ("text", "label") if labelled else ("text",), encoding=encoding)
        rows = [(line, " ".join(row[-1].split()), count_words(row[0])) for line, row in table.rows]
        form = "text"
    else:
        lines = read_lines(path, encoding)
        filled = ((line, text) for line, text in lines if text.partition("#")[0].strip())
        rows = [(line, *parse_svmlight(text, path, line)) for line, text in filled]
        form = "svmlight"
    if not rows:
        raise InputError("The file has no documents", "Put one on each line", path)
    numbers, labels, bags = zip(*rows, strict=True)
    if labelled and "" in labels:
        problem, remedy = "The document has no label", "Label every document of a source"
        raise InputError(problem, remedy, path, numbers[labels.index("")])
    return Domain(form, bags, labels if labelled else (), path)


def count_words(text: str) -> Bag:
    return Counter(fold(word) for word in split_words(text) if word.isalnum() or not is_tag(word))


def parse_svmlight(
    text: str, path: str | Path | None = None, line: int | None = None
) -> tuple[str, Bag]:
    """The label, or "" without one, and the features. The format's `qid` is not a feature."""
    fields = text.partition("#")[0].split()
    label = fields.pop(0) if fields and ":" not in fields[0] else ""
    if "," in label:
        raise InputError(f"{label!r:.40} is not one label", _SVMLIGHT, path, line)
    bag = {}
    for field in fields:
        feature, _, number = field.partition(":")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if feature.isdecimal() and 0 <= value < 1e30:
            bag[feature] = value
        elif feature != "qid":
            raise InputError(f"{field!r:.40} is not a feature", _SVMLIGHT, path, line)
    return label, bag


def vocabulary(bags: Iterable[Bag], least: int = 1) -> dict[str, int]:
    """A column for each term that `least` bags have."""
    holders = Counter(chain.from_iterable(bags))
    return {t: i for i, t in enumerate(sorted(t for t in holders if holders[t] >= least))}


def to_matrix(bags: Sequence[Bag], columns: Mapping[str, int]) -> csr_array:
    """(N, M) with no regard for terms that have no column."""
    places = np.array([columns.get(term, -1) for bag in bags for term in bag], np.int32)
    values = np.fromiter(chain.from_iterable(bag.values() for bag in bags), np.float32)
    kept = (places >= 0) & (values > 0)
    offsets = offsets_of(kept)[offsets_of([len(bag) for bag in bags]).astype(int)].astype(np.int32)
    return csr_array((values[kept], places[kept], offsets), (len(bags), len(columns)))
