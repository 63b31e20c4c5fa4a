"""The phonetic decision tree, which ties the states of triphones into senones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bam.arrays import Flags, Ints
from bam.phones import SILENCE, STATES, StatePath
from bam.simd import kernel

LEFT, PHONE, POSITION, RIGHT = range(4)
"""The columns of an array of triphones."""
LEAF = -1


def triphones_of(path: StatePath) -> Ints:
    """(P, 4) each phone of an utterance in its context."""
    triphones = np.full((len(path.phones), 4), SILENCE, np.int32)
    triphones[1:, LEFT], triphones[:-1, RIGHT] = path.phones[:-1], path.phones[1:]
    triphones[:, PHONE], triphones[:, POSITION] = path.phones, path.positions
    return triphones


@dataclass(frozen=True)
class Tree:
    """N nodes, of which node `3p + k` is the root for state `k` of phone `p`."""

    columns: Ints
    """(N,) the column of the triphone that a node asks about, or `LEAF`."""
    answers: Flags
    """(N, values) whether each value of that column goes to the second child."""
    children: Ints
    """(N,) the first of a node's two children, or a leaf's senone."""

    @classmethod
    def of_monophones(cls, phones: int) -> Self:
        roots = np.arange(STATES * phones, dtype=np.int32)
        return cls(np.full_like(roots, LEAF), np.zeros((len(roots), 1), bool), roots)

    @property
    def size(self) -> int:
        """The number of senones."""
        return int((self.columns == LEAF).sum())

    def senones(self, triphones: Ints) -> Ints:
        """(n, STATES) for (n, 4) triphones."""
        senones = np.empty((len(triphones), STATES), np.int32)
        _descend(self.columns, self.answers, self.children, triphones, senones)
        return senones

    def label_frames(self, path: StatePath) -> Ints:
        """(T,) the senone of each frame."""
        return np.repeat(self.senones(triphones_of(path)), path.durations.ravel())


@kernel
def _descend(columns: Ints, answers: Flags, children: Ints, triphones: Ints, out: Ints) -> None:
    for i in range(len(triphones)):
        for k in range(STATES):
            node = STATES * triphones[i, PHONE] + k
            while columns[node] != LEAF:
                node = children[node] + answers[node, triphones[i, columns[node]]]
            out[i, k] = children[node]
