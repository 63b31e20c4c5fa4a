"""Lattices of phones, and the best paths through them."""

import heapq
from dataclasses import dataclass

import numpy as np
from numba import njit

from alignment.tree import PHONE, POSITION
from bam.arrays import Doubles, Flags, Ints, Longs, offsets_of
from bam.phones import StatePath
from bam.simd import kernel

NO_WORD = -1


@dataclass(frozen=True)
class Route:
    """One path through a lattice, with its unscaled scores."""

    words: Ints
    path: StatePath
    phone_scores: Doubles
    """(P,) each phone's part of `am`."""
    am: float
    lm: float


@dataclass(frozen=True)
class Lattice:
    """L links in topological order, from node 0 to the last node.

    A link is one phone with its state alignment, or takes no time. A word's label stands on some
    link near its phones; the positions of the phones tell where it begins and ends.
    """

    times: Ints
    """(nodes,)"""
    source: Ints
    target: Ints
    words: Ints
    """(L,) a word id, or `NO_WORD`."""
    triphones: Ints
    """(L, 4)"""
    durations: Ints
    """(L, STATES), zero where a link takes no time."""
    am: Doubles
    """(L,) emissions and transitions."""
    lm: Doubles
    """(L,) words, pronunciations and pauses."""

    @property
    def sounds(self) -> Flags:
        """(L,) which links are phones."""
        return self.durations[:, 0] > 0

    def scores(self, lm_weight: float, word_bonus: float = 0.0) -> Doubles:
        """(L,) `am / lm_weight + lm + word_bonus·words`"""
        return self.am / lm_weight + self.lm + word_bonus * (self.words != NO_WORD)

    def best(self, scores: Doubles) -> Longs:
        """The links of the best path."""
        _, last = self._forward(scores)
        links = np.empty(len(self.times), np.int64)
        return links[_trace(self.source, last, links) :]

    def n_best(self, scores: Doubles, count: int) -> list[Longs]:
        """The links of the best path of each of the `count` best word sequences, best first."""
        entering = np.argsort(self.target, kind="stable")
        cuts = offsets_of(np.bincount(self.target, minlength=len(self.times)))
        forward, _ = self._forward(scores)
        links, ends = _n_best(self.source, self.words, scores, forward, entering, cuts, count)
        return np.split(links, ends[:-1])

    def route(self, links: Longs) -> Route:
        words, sounds = self.words[links], links[self.durations[links, 0] > 0]
        phones, positions = self.triphones[sounds, PHONE], self.triphones[sounds, POSITION]
        path = StatePath(phones, positions, self.durations[sounds])
        am, lm = float(self.am[links].sum()), float(self.lm[links].sum())
        return Route(words[words != NO_WORD], path, self.am[sounds], am, lm)

    def posteriors(self, scores: Doubles) -> tuple[Doubles, Doubles]:
        """(L,) each link's share of all paths, and (nodes,) the log-sum of the paths into each."""
        forward, backward = np.full((2, len(self.times)), -np.inf)
        forward[0] = backward[-1] = 0
        _sum_paths(self.source, self.target, scores, forward, backward)
        return np.exp(forward[self.source] + scores + backward[self.target] - forward[-1]), forward

    def _forward(self, scores: Doubles) -> tuple[Doubles, Longs]:
        forward, last = np.full(len(self.times), -np.inf), np.empty(len(self.times), np.int64)
        forward[0] = 0
        _best_paths(self.source, self.target, scores, forward, last)
        return forward, last


@kernel
def _best_paths(source: Ints, target: Ints, scores: Doubles, forward: Doubles, last: Longs) -> None:
    for link in range(len(source)):
        score = forward[source[link]] + scores[link]
        if score > forward[target[link]]:
            forward[target[link]], last[target[link]] = score, link


@kernel
def _trace(source: Ints, last: Longs, links: Longs) -> int:
    """Fill the end of `links` with the best path, and return where it starts."""
    node, start = len(last) - 1, len(links)
    while node:
        start -= 1
        links[start] = last[node]
        node = source[last[node]]
    return start


@kernel
def _sum_paths(
    source: Ints, target: Ints, scores: Doubles, forward: Doubles, backward: Doubles
) -> None:
    for i in range(len(source)):
        j = len(source) - 1 - i
        forward[target[i]] = np.logaddexp(forward[target[i]], forward[source[i]] + scores[i])
        backward[source[j]] = np.logaddexp(backward[source[j]], backward[target[j]] + scores[j])


@njit(cache=True, nogil=True)
def _n_best(
    source: Ints,
    words: Ints,
    scores: Doubles,
    forward: Doubles,
    entering: Longs,
    cuts: Longs,
    count: int,
) -> tuple[Longs, Longs]:
    """A* from the end, with the exact heuristic `forward`.

    A tail is a path to the end. It is extended only if no better tail has brought the same words
    to the same node, so every one that reaches the start is a new word sequence. A popped tail
    follows its best links straight back, and queues the other turnings.
    """
    tails = [(-1, -1)]  # (first link, the rest)
    queue = [(0.0, 0, len(forward) - 1, 0)]  # (shortfall, tail, node, hash of the words)
    seen, links, ends = {-1}, [0][:0], [0][:0]
    while queue and len(ends) < count:
        shortfall, tail, node, said = heapq.heappop(queue)
        while said + node not in seen:
            seen.add(said + node)
            if node == 0:
                while tail:
                    links.append(tails[tail][0])
                    tail = tails[tail][1]
                ends.append(len(links))
                break
            straight, chosen = (0.0, 0, 0, 0), False
            for link in entering[cuts[node] : cuts[node + 1]]:
                loss = forward[node] - (forward[source[link]] + scores[link])
                longer = said if words[link] == NO_WORD else _mix(said + words[link] + 1)
                tails.append((link, tail))
                entry = shortfall + loss, len(tails) - 1, np.int64(source[link]), longer
                if loss == 0 and not chosen:
                    straight, chosen = entry, True
                else:
                    heapq.heappush(queue, entry)
            _, tail, node, said = straight
    return np.array(links), np.array(ends)


@kernel
def _mix(value: int) -> int:
    bits = np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64((bits ^ (bits >> np.uint64(29))) >> np.uint64(2))  # type: ignore[return-value]
