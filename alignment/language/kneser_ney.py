"""N-gram models from text, by interpolated modified Kneser-Ney (Chen and Goodman, 1998)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from alignment.language.ngram import BEGIN, END, UNKNOWN, NGramModel
from alignment.language.spelling import fold
from bam.arrays import Doubles, Ints, Longs, offsets_of
from bam.errors import InputError

_BEGIN, _END, _UNKNOWN = range(3)
"""The markers' places in the vocabulary."""
_PLAIN_DISCOUNTS = (0, 0.5, 1, 1.5)
"""Half of each count: for a text too small or too regular to estimate discounts from."""


@dataclass(frozen=True)
class KneserNeyOptions:
    order: int = 3
    """The length of the longest n-grams, from 1 to 5."""
    vocabulary_size: int | None = None
    """Keep only this many of the commonest words, and count the others as `<unk>`."""
    min_counts: tuple[int, ...] = (1,)
    """How often a 2-gram, a 3-gram and so on must occur to be kept. The last holds for the rest."""

    def __post_init__(self) -> None:
        if not 1 <= self.order <= 5:
            raise InputError(f"The n-gram order is {self.order}", "Choose one from 1 to 5")
        if self.vocabulary_size is not None and self.vocabulary_size < 1:
            raise InputError(f"The vocabulary size is {self.vocabulary_size}", "Give 1 or more")
        if not self.min_counts or list(self.min_counts) != sorted(self.min_counts):
            raise InputError("The minimum counts fall or are missing", "Give them in rising order")


def estimate(sentences: Iterable[Sequence[str]], options: KneserNeyOptions) -> NGramModel:
    """Spellings that differ only by `fold` are one word, spelled the commonest way."""
    words, tokens = _number_words(sentences, options.vocabulary_size)
    offsets, keys, suffix, counts = _count_ngrams(tokens, len(words), options.order)
    prefix = keys // len(words)

    # Below the top order an n-gram counts once for each word that precedes it, unless none can.
    continuations = np.bincount(suffix, minlength=len(keys))
    adjusted = np.where(continuations > 0, continuations, counts)
    adjusted[1 + _BEGIN] = 0

    # p(w | h) = (c(hw) − D(c(hw))) / c(h·) + γ(h)·p(w | h'), where γ(h) is all that was taken off.
    # The empty n-gram stands for the uniform distribution over every word but <s>.
    probability, weight = np.full(len(keys), 1 / (len(words) - 1)), np.ones(len(keys))
    kept = np.ones(len(keys), bool)
    for length in range(1, options.order + 1):
        level = slice(offsets[length], offsets[length + 1])
        if length > 1:
            kept[level] = counts[level] >= options.min_counts[: length - 1][-1]
        own, history = adjusted[level], prefix[level]
        discounted = (own - _discounts(own)[np.minimum(own, 3)]) * kept[level]
        share = discounted / np.bincount(history, own)[history]
        weight[history] -= np.bincount(history, share)[history]
        probability[level] = share + weight[history] * probability[suffix[level]]

    log_prob, log_backoff = np.log([probability[kept], weight[kept]]).astype(np.float32)
    log_prob[1 + _BEGIN] = -np.inf
    before = offsets_of(kept)
    keys[1:] += (before[prefix[1:]] - prefix[1:]) * len(words)
    return NGramModel(
        words, before[offsets], keys[kept], before[suffix[kept]], log_prob, log_backoff
    )


def _number_words(
    sentences: Iterable[Sequence[str]], limit: int | None
) -> tuple[tuple[str, ...], Ints]:
    """The vocabulary, and the text as indices into it with each sentence between its markers."""
    numbers: dict[str, int] = defaultdict(count(2).__next__, {BEGIN: _BEGIN, END: _END})
    text = chain.from_iterable((BEGIN, *sentence, END) for sentence in sentences)
    tokens = np.fromiter(map(numbers.__getitem__, text), np.int32)
    if len(numbers) == 2:
        raise InputError("The text has no words", "Give a text with one sentence a line")

    spellings: dict[str, str] = {}
    totals: Counter[str] = Counter()
    for negated, word in sorted(zip((-np.bincount(tokens)).tolist(), numbers, strict=True)):
        spellings.setdefault(fold(word), word)
        totals[fold(word)] -= negated
    markers = [BEGIN, END, UNKNOWN]
    common = [word for word, _ in totals.most_common() if word not in markers][:limit]
    places = {word: place for place, word in enumerate(markers + common)}
    renumbered = np.array([places.get(fold(word), _UNKNOWN) for word in numbers], np.int32)
    return (*markers, *(spellings[word] for word in common)), renumbered[tokens]


def _count_ngrams(tokens: Ints, size: int, order: int) -> tuple[Longs, Longs, Longs, Longs]:
    """The offsets, keys and suffixes of the text's trie, as in `NGramModel`, and its counts."""
    keys = [np.array([-1]), np.arange(size)]
    suffixes = [np.zeros(1 + size, np.int64)]
    counts = [np.array([len(tokens)]), np.bincount(tokens, minlength=size)]
    nodes = tokens.astype(np.int64) + 1  # of the n-gram that starts at each token
    starts = np.arange(len(tokens))
    for length in range(1, order):
        starts = starts[tokens[starts + length - 1] != _END]
        wanted = nodes[starts] * size + tokens[starts + length]
        level, rank, occurrences = np.unique(wanted, return_inverse=True, return_counts=True)
        suffix = np.empty_like(level)
        suffix[rank] = nodes[starts + 1]
        nodes[starts] = sum(map(len, keys)) + rank
        keys.append(level)
        suffixes.append(suffix)
        counts.append(occurrences)
    offsets = offsets_of(list(map(len, keys)))
    return offsets, np.concatenate(keys), np.concatenate(suffixes), np.concatenate(counts)


def _discounts(counts: Longs) -> Doubles:
    """What to take off a count of 0, 1, 2, and 3 or more."""
    n, k = np.bincount(np.minimum(counts, 5), minlength=6), np.arange(1, 4)
    if n[1:5].all():
        discounts = k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]
        if (discounts > 0).all():
            return np.concatenate(([0], discounts))
    return np.array(_PLAIN_DISCOUNTS)
