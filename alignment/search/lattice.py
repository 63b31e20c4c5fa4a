"""Lattices of phones, and the best paths through them."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from alignment.tree import PHONE, POSITION
from bam.arrays import Doubles, Flags, Ints, Longs, offsets_of
from bam.phones import StatePath
from bam.simd import kernel

NO_WORD = -1
_PIECE_FRAMES = 2000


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
    arcs: Ints | None = None
    """(L,) the graph's arc behind each link, in a lattice that comes straight from a search."""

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

    def following(self, scores: Doubles, words: Ints) -> Longs | None:
        """The links of the best path that says `words`, in a deterministic acceptor's lattice."""
        forward, last = np.full(len(self.times), -np.inf), np.empty(len(self.times), np.int64)
        said, links = np.zeros(len(self.times), np.int64), np.empty(len(self.times), np.int64)
        _follow(self.source, self.target, self.words, scores, words, forward, said, last)
        return links[_trace(self.source, last, links) :] if forward[-1] > -np.inf else None

    def sums(self, scores: Doubles) -> tuple[Doubles, Doubles]:
        """(nodes,) the log-sum of the paths from the start to each node, and from it to the end."""
        forward, backward = np.full((2, len(self.times)), -np.inf)
        forward[0] = backward[-1] = 0
        _sum_paths(self.source, self.target, scores, forward, backward)
        return forward, backward

    def posteriors(self, scores: Doubles) -> Doubles:
        """(L,) each link's share of all the paths."""
        forward, backward = self.sums(scores)
        return np.exp(forward[self.source] + scores + backward[self.target] - forward[-1])

    def pieces(self, scores: Doubles, path: Longs) -> Iterator[tuple[Lattice, Longs, Longs]]:
        """Cut a long lattice at the surest links of a path, dropping the paths that avoid them.

        Yields each piece, its links here, and its part of `path`.
        """
        ends, start = self.times[self.target[path]], 0
        if ends[-1] <= 2 * _PIECE_FRAMES:
            yield self, np.arange(len(scores)), path
            return
        sureness = self.posteriors(scores)[path]
        while start < len(path):
            low, high = ends.searchsorted(ends[start] + _PIECE_FRAMES * np.array([1, 2]))
            stop = low + sureness[low : high + 1].argmax() + 1 if high < len(path) else len(path)
            links, part = np.arange(path[start], path[stop - 1] + 1), path[start:stop]
            yield *self._between(links, self.source[part[0]], self.target[part[-1]]), part
            start = stop

    def _between(self, links: Longs, first: int, last: int) -> tuple[Lattice, Longs]:
        """Those of `links` that lie on a path from one node to another, as a lattice."""
        ends = np.concatenate((self.source[links], self.target[links]))
        nodes, numbers = np.unique(ends, return_inverse=True)
        source, target = np.split(numbers.astype(np.int32), 2)
        forward, backward = (np.where(nodes == node, 0, -np.inf) for node in (first, last))
        _sum_paths(source, target, np.zeros(len(links)), forward, backward)
        links = links[np.isfinite(forward[source] + backward[target])]
        ends = np.concatenate((self.source[links], self.target[links]))
        ranks = np.select([ends == first, ends == last], [-1, len(self.times)], ends)
        _, places, numbers = np.unique(ranks, return_index=True, return_inverse=True)
        fields: list[np.ndarray] = [self.words, self.triphones, self.durations, self.am, self.lm]
        source, target = np.split(numbers.astype(np.int32), 2)
        return Lattice(self.times[ends[places]], source, target, *(f[links] for f in fields)), links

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
def _follow(
    source: Ints,
    target: Ints,
    labels: Ints,
    scores: Doubles,
    words: Ints,
    forward: Doubles,
    said: Longs,
    last: Longs,
) -> None:
    """As `_best_paths`, along `words` only. `said` counts those behind each node."""
    forward[0] = 0
    for link in range(len(source)):
        score, count = forward[source[link]] + scores[link], said[source[link]]
        if score <= forward[target[link]]:
            continue
        if labels[link] != NO_WORD:
            if count == len(words) or labels[link] != words[count]:
                continue
            count += 1
        if target[link] < len(forward) - 1 or count == len(words):
            forward[target[link]], said[target[link]], last[target[link]] = score, count, link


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
                entry = shortfall + loss, len(tails) - 1, int(source[link]) + 0, longer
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
