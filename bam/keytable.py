"""A hash table of array rows, which finds a whole batch in one call."""

import numba
import numpy as np
from numpy.typing import NDArray

from bam.arrays import Longs

Words = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2^64 divided by the golden ratio: multiplying by it spreads low bits upwards."""


class KeyTable:
    """Numbers the distinct rows of `keys` in order of appearance. Rows are whole 64-bit words."""

    def __init__(self, keys: np.ndarray) -> None:
        self._words = as_words(keys)
        self._slots = np.full(1 << (2 * len(keys)).bit_length(), -1, np.int32)
        first = _probe(self._slots, self._words, self._words, True)
        is_new = first == np.arange(len(keys))
        self.distinct = keys[is_new]
        self._numbers = np.append(np.cumsum(is_new) - 1, -1)
        self.inverse: Longs = self._numbers[first]
        """`distinct[inverse]` is `keys`."""

    def find(self, keys: np.ndarray) -> Longs:
        """The row of `distinct` that equals each of `keys`, or -1."""
        return self._numbers[_probe(self._slots, self._words, as_words(keys), False)]


def as_words(keys: np.ndarray) -> Words:
    """The same bytes, row by row, as 64-bit words."""
    return np.require(keys, requirements=["C", "A", "W"]).view(np.uint64)


@numba.njit(cache=True, nogil=True)
def _probe(slots: NDArray[np.int32], stored: Words, keys: Words, insert: bool) -> Longs:
    """The first row of `stored` that equals each key, or -1, by linear probing."""
    found = np.empty(len(keys), np.int64)
    mask = len(slots) - 1
    for row in range(len(keys)):
        code = np.uint64(0)
        for column in range(keys.shape[1]):
            code = (code ^ (code >> np.uint64(29)) ^ keys[row, column]) * GOLDEN
        slot = np.int64(code >> np.uint64(32)) & mask
        while slots[slot] >= 0:
            same = True
            for column in range(keys.shape[1]):
                same &= stored[slots[slot], column] == keys[row, column]
            if same:
                break
            slot = (slot + 1) & mask
        if insert and slots[slot] < 0:
            slots[slot] = row
        found[row] = slots[slot]
    return found
