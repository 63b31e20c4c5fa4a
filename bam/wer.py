"""Word errors between sequences of words that are already normalised."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

import kaldialign
import numpy as np

from bam.arrays import Flags, Ints, offsets_of

RESAMPLINGS = 2000
_GAP = " "
"""Stands opposite an inserted or deleted word. No word is spelled so."""


@dataclass(frozen=True)
class WordErrors:
    """Errors against a reference of so many `words`. Sum them from `WordErrors()`."""

    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    def __add__(self, other: WordErrors) -> WordErrors:
        return WordErrors(*map(add, vars(self).values(), vars(other).values(), strict=True))

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """In percent. An empty reference counts as one word, which keeps the rate finite."""
        return 100 * self.errors / max(self.words, 1)


def word_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> WordErrors:
    """The fewest edits that turn `reference` into `hypothesis`, by kind."""
    if not reference:
        return WordErrors(insertions=len(hypothesis))
    counts = kaldialign.edit_distance(reference, hypothesis)
    return WordErrors(len(reference), counts["sub"], counts["del"], counts["ins"])


def correct_words(reference: Sequence[str], hypothesis: Sequence[str]) -> Flags:
    """Which words of `hypothesis` are right."""
    pairs = kaldialign.align(reference, hypothesis, _GAP)
    return np.array([truth == word for truth, word in pairs if word != _GAP], bool)


def list_errors(reference: Sequence[str], hypotheses: Sequence[Sequence[str]]) -> Ints:
    """The edit distance of each hypothesis."""
    numbers = {word: number for number, word in enumerate(reference)}
    columns = np.array([numbers.get(w, -1) for words in hypotheses for w in (_GAP, *words)], int)
    lengths = np.array([len(words) + 1 for words in hypotheses], int)
    offsets = offsets_of(lengths)
    # All tables stand side by side, and hold e[i, j] = distance[i, j] − j, so that
    #   e[i, j] = min(e[i−1, j] + 1, e[i−1, j−1] − match, e[i, j−1])
    # is a running minimum. Each table lies far below the last, so nothing leaks into it.
    floor = -(len(reference) + len(columns)) * np.arange(len(hypotheses))
    row = np.repeat(floor, lengths)
    for word in reference:
        diagonal = row[:-1] - (columns[1:] == numbers[word])
        row += 1
        np.minimum(row[1:], diagonal, out=row[1:])
        np.minimum.accumulate(row, out=row)
    return (row[offsets[1:] - 1] - floor + lengths - 1).astype(np.int32)


def bootstrap(errors: np.ndarray, words: np.ndarray) -> tuple[float, float]:
    """A 95% interval for `100·Σ errors / Σ words`, by drawing the utterances anew.

    Utterances with the same counts are drawn as one kind, so a large corpus costs no more.
    """
    kinds, counts = np.unique(np.column_stack((errors, words)), axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(words), counts / len(words), RESAMPLINGS)
    totals = draws @ kinds
    low, high = np.percentile(100 * totals[:, 0] / np.maximum(totals[:, 1], 1), [2.5, 97.5])
    return float(low), float(high)
