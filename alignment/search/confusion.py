"""Confusion networks: what else a lattice says in the place of each word of a hypothesis.

The lattice is aligned to the hypothesis by expected edit distance (Xu, Povey, Mangu and Zhu, 2011).
"""

from dataclasses import dataclass

import numpy as np

from alignment.search.lattice import NO_WORD, Lattice
from bam.arrays import Doubles, Ints
from bam.simd import kernel

_MATCH, _INSERT, _DELETE = range(3)
_TIE_BREAK = 1e-5
"""Makes a word take a slot between two words rather than none."""


@dataclass(frozen=True)
class ConfusionNetwork:
    """A slot for each word of a hypothesis, and one before, between and after the words."""

    words: Ints
    """(V,) the lattice's words in order, after `NO_WORD`."""
    posteriors: Doubles
    """(2·words + 1, V), each row summing to one."""

    def of(self, hypothesis: Ints) -> Doubles:
        """The posterior of each word of the hypothesis that the network was aligned to."""
        return self.posteriors[1::2][
            np.arange(len(hypothesis)), self.words.searchsorted(hypothesis)
        ]


def confusion_network(lattice: Lattice, scores: Doubles, hypothesis: Ints) -> ConfusionNetwork:
    """Time and memory grow with links × words, so give a long lattice in `pieces`."""
    words, numbers = np.unique(np.append(lattice.words, NO_WORD), return_inverse=True)
    slots = np.zeros(2 * len(hypothesis) + 1, np.int64)
    slots[1::2] = words.searchsorted(hypothesis)
    forward = lattice.sums(scores)[0]
    shares = np.exp(forward[lattice.source] + scores - forward[lattice.target])
    distances, flows = np.zeros((2, len(lattice.times), len(slots) + 1))
    distances[0, 1:], flows[-1, -1] = np.cumsum(slots > 0), 1
    moves = np.empty((np.count_nonzero(numbers), len(slots) + 1), np.int8)
    posteriors = np.zeros((len(slots), len(words)))
    links = lattice.source, lattice.target, numbers, shares
    _align(*links, slots, distances, moves)
    _flow_back(*links, moves, flows, posteriors)
    posteriors[:, 0] = 1 - posteriors.sum(axis=1)
    return ConfusionNetwork(words.astype(np.int32), posteriors)


@kernel
def _align(
    source: Ints,
    target: Ints,
    words: np.ndarray,
    shares: Doubles,
    slots: np.ndarray,
    distances: Doubles,
    moves: np.ndarray,
) -> None:
    """`distances[n, q]`: the mean, over the paths into node n, of their distance to q slots."""
    spoken = 0
    for link in range(len(source)):
        before, after, share = distances[source[link]], distances[target[link]], shares[link]
        if not words[link]:
            for q in range(len(after)):
                after[q] += share * before[q]
            continue
        move, distance = moves[spoken], before[0] + 1 + _TIE_BREAK
        spoken += 1
        move[0], after[0] = _INSERT, after[0] + share * distance
        for q in range(1, len(after)):
            distance, move[q] = distance + (slots[q - 1] > 0), _DELETE
            if before[q] + 1 + _TIE_BREAK <= distance:
                distance, move[q] = before[q] + 1 + _TIE_BREAK, _INSERT
            if before[q - 1] + (slots[q - 1] != words[link]) <= distance:
                distance, move[q] = before[q - 1] + (slots[q - 1] != words[link]), _MATCH
            after[q] += share * distance


@kernel
def _flow_back(
    source: Ints,
    target: Ints,
    words: np.ndarray,
    shares: Doubles,
    moves: np.ndarray,
    flows: Doubles,
    posteriors: Doubles,
) -> None:
    """Send all probability back along the moves, and count where each word is matched."""
    spoken = len(moves)
    for link in range(len(source) - 1, -1, -1):
        before, after, share = flows[source[link]], flows[target[link]], shares[link]
        if not words[link]:
            for q in range(len(after)):
                before[q] += share * after[q]
            continue
        spoken -= 1
        flow = 0.0
        for q in range(len(after) - 1, -1, -1):
            flow += share * after[q]
            if moves[spoken, q] == _MATCH:
                before[q - 1] += flow
                posteriors[q - 1, words[link]] += flow
                flow = 0.0
            elif moves[spoken, q] == _INSERT:
                before[q] += flow
                flow = 0.0
