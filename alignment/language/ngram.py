"""Back-off n-gram models as a trie in flat arrays, and the automaton that a decoder walks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from alignment.language.tags import is_class_tag
from bam.arrays import Flags, Floats, Ints, Longs, offsets_of

BEGIN, END, UNKNOWN = "<s>", "</s>", "<unk>"
"""The markers of a model's vocabulary. They are recognised in any letter case."""


@dataclass(frozen=True)
class NGrams:
    """N-grams of one length, in any order."""

    words: Ints
    """(N, length) indices into the vocabulary."""
    log_prob: Floats
    log_backoff: Floats


@dataclass(frozen=True)
class Automaton:
    """An acceptor whose states are histories. Costs are negative natural logarithms.

    Word arcs are sorted by (source, label). State 0 is the empty history, and a state backs off
    to one with a smaller number.
    """

    start: int
    source: Ints
    target: Ints
    label: Ints
    cost: Floats
    backoff: Ints
    """(S,) -1 for the empty history, and for a history that may not back off."""
    backoff_cost: Floats
    """(S,) infinite where `backoff` is -1."""
    final_cost: Floats
    """(S,) infinite where the end of the sentence has no n-gram of its own."""


@dataclass(frozen=True)
class NGramModel:
    """Node 0 is the empty n-gram, node `1 + w` is word `w`, and longer n-grams follow by length.

    Every prefix of an n-gram is a node too. Logarithms are natural; the impossible has -inf.
    """

    words: tuple[str, ...]
    offsets: Longs
    """The n-grams of length `n` are the nodes from `offsets[n]` up to `offsets[n + 1]`."""
    keys: Longs
    """`prefix node * len(words) + last word` of each node, ascending; -1 for node 0."""
    suffix: Longs
    """The node of each n-gram's longest proper suffix in the model."""
    log_prob: Floats
    log_backoff: Floats

    @classmethod
    def from_ngrams(cls, words: Sequence[str], tables: Sequence[NGrams]) -> NGramModel:
        """`tables[k]` holds the n-grams of length `k + 1`. Of two equal n-grams the last counts.

        A prefix that the tables lack is added, with the probability that backing off gives it.
        """
        keys, offsets, nodes = _build_trie(len(words), [table.words for table in tables])
        log_prob, log_backoff = np.full(len(keys), np.nan, np.float32), np.zeros(len(keys), "f")
        for table, own in zip(tables, nodes, strict=True):
            log_prob[own], log_backoff[own] = table.log_prob, table.log_backoff
        log_backoff[offsets[-2] :] = 0
        np.nan_to_num(log_prob[: offsets[2]], copy=False, nan=-np.inf, neginf=-np.inf)

        suffix = np.zeros_like(keys)
        model = cls(tuple(words), offsets, keys, suffix, log_prob, log_backoff)
        for level in model.levels[1:]:
            prefix, word = np.divmod(keys[level], len(words))
            suffix[level], lower = model.advance(suffix[prefix], word)
            np.copyto(log_prob[level], log_backoff[prefix] + lower, where=np.isnan(log_prob[level]))
        return model

    @property
    def order(self) -> int:
        return len(self.offsets) - 2

    @property
    def levels(self) -> list[slice]:
        """The nodes of the 1-grams, of the 2-grams, and so on."""
        return [slice(*bounds) for bounds in pairwise(self.offsets[1:].tolist())]

    def ngrams(self, length: int) -> Longs:
        """(N, length) the words of each n-gram of this length, in the order of its level."""
        level = self.levels[length - 1]
        nodes, columns = np.arange(level.start, level.stop), []
        for _ in range(length):
            nodes, words = np.divmod(self.keys[nodes], len(self.words))
            columns.append(words)
        return np.column_stack(columns[::-1])

    def score(self, words: Sequence[str]) -> float:
        """The log-probability of a sentence and its end.

        A word that the model lacks counts as `<unk>`, and is impossible if that is lacking too.
        """
        unknown = self._index.get(UNKNOWN)
        node, total = np.array([self._start]), 0.0
        for word in (*words, END):
            index = self._index.get(word, unknown)
            if index is None:
                return -np.inf
            node, log_prob = self.advance(node, np.array([index]))
            total += float(log_prob[0])
        return total

    def automaton(self, labels: Ints) -> Automaton:
        """The model over the caller's labels: `labels[i]` for `words[i]`, or -1 to drop that word.

        The labels given to `<s>` and `</s>` are ignored. A class tag forgets the words before it,
        so that a graph needs one copy of each class.
        """
        prefix, word = np.divmod(self.keys, len(self.words))
        ends = word == self._index.get(END, -1)
        kept = (labels[word] >= 0) & (word != self._start - 1) | ends
        kept[[0, self._start]] = True
        for level in self.levels[1:]:
            kept[level] &= kept[prefix[level]] & ~ends[prefix[level]]
        kept[[0, self._start]] = False
        kept &= np.isfinite(self.log_prob)

        is_state = np.zeros(len(kept), bool)
        is_state[prefix[kept]] = is_state[0] = True
        is_state[self._start] |= self.log_backoff[self._start] != 0
        states, numbers = np.flatnonzero(is_state), np.cumsum(is_state, dtype=np.int32) - 1
        home, toll = self._fold(is_state)
        backoff = numbers[home[self.suffix[states]]]
        backoff_cost = toll[self.suffix[states]] - self.log_backoff[states]
        backoff_cost[0] = np.inf
        start = int(numbers[home[self._start]])
        tagged = np.flatnonzero(np.array([*map(is_class_tag, self.words)])[word])
        home[tagged], toll[tagged] = home[1 + word[tagged]], toll[1 + word[tagged]]

        arcs = np.flatnonzero(kept & ~ends & np.isfinite(toll))
        arcs = arcs[np.argsort(prefix[arcs] << 32 | labels[word[arcs]], kind="stable")]
        final_cost = np.full(len(states), np.inf, np.float32)
        final_cost[numbers[prefix[kept & ends]]] = -self.log_prob[kept & ends]
        return Automaton(
            start=start,
            source=numbers[prefix[arcs]],
            target=numbers[home[arcs]],
            label=labels[word[arcs]].astype(np.int32),
            cost=toll[arcs] - self.log_prob[arcs],
            backoff=np.where(np.isfinite(backoff_cost), backoff, -1),
            backoff_cost=backoff_cost,
            final_cost=final_cost,
        )

    @cached_property
    def _index(self) -> dict[str, int]:
        index = {word: number for number, word in enumerate(self.words)}
        markers = {w.lower(): n for w, n in index.items() if w.lower() in (BEGIN, END, UNKNOWN)}
        return markers | index

    @property
    def _start(self) -> int:
        """The node of `<s>`, or the empty history in a model without it."""
        return 1 + self._index.get(BEGIN, -1)

    def advance(self, history: Longs, word: Longs) -> tuple[Longs, Floats]:
        """The longest n-gram that ends each history and word, and log p(word | history)."""
        wanted = history * len(self.words) + word
        node = np.searchsorted(self.keys[:-1], wanted)
        log_prob = self.log_prob[node]
        missing = self.keys[node] != wanted
        if missing.any():
            node[missing], lower = self.advance(self.suffix[history[missing]], word[missing])
            log_prob[missing] = self.log_backoff[history[missing]] + lower
        return node, log_prob

    def _fold(self, is_state: Flags) -> tuple[Longs, Floats]:
        """The first state on each node's back-off chain, and the cost of getting there."""
        home, toll = np.arange(len(is_state)), np.zeros(len(is_state), np.float32)
        for level in self.levels:
            folded = level.start + np.flatnonzero(~is_state[level])
            home[folded] = home[self.suffix[folded]]
            toll[folded] = toll[self.suffix[folded]] - self.log_backoff[folded]
        return home, toll


def _build_trie(size: int, tables: Sequence[Ints]) -> tuple[Longs, Longs, list[Longs]]:
    """The keys and level offsets of all prefixes of the n-grams, and the node of each n-gram."""
    levels = [np.array([-1]), np.arange(size)]
    nodes = [table[:, 0].astype(np.int64) + 1 for table in tables]
    for k in range(1, len(tables)):
        wanted = [own * size + rows[:, k] for own, rows in zip(nodes[k:], tables[k:], strict=True)]
        keys, rank = np.unique(np.concatenate(wanted), return_inverse=True)
        nodes[k:] = np.split(sum(map(len, levels)) + rank, np.cumsum(list(map(len, wanted)))[:-1])
        levels.append(keys)
    return np.concatenate(levels), offsets_of(list(map(len, levels))), nodes
