"""Mixing n-gram models into one.

Linear:  p(w | h) = Σ λ_i·p_i(w | h)
MAP:     p(w | h) = Σ λ_i·p_i(h)·p_i(w | h) / Σ λ_i·p_i(h), which trusts the model that knows h.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from alignment.language.ngram import BEGIN, END, NGramModel, NGrams
from alignment.language.spelling import fold
from bam.arrays import Doubles, Ints
from bam.errors import InputError

Interpolation = Literal["linear", "map"]
_UNHEARD = -25.0
"""The log-probability, within a history, of a word that a model lacks."""


def fit_weights(
    models: Sequence[NGramModel], held_out: Iterable[Sequence[str]], kind: Interpolation = "linear"
) -> tuple[Doubles, float]:
    """The weights under which the sentences are likeliest, and their perplexity under them.

    Words that no model has are left out.
    """
    mix, order = _Mix(models, kind), max(model.order for model in models)
    padding = [""] * max(order - 2, 0)
    tokens = chain.from_iterable((*padding, BEGIN, *words, END) for words in held_out)
    ids = np.array([mix.numbers.get(fold(token), -1) for token in tokens], np.int32)
    rows = sliding_window_view(ids, order) if len(ids) >= order else np.zeros((0, order), np.int32)
    histories, words = mix.parts(rows[rows[:, -1] >= 0])
    known = np.isfinite(words).any(axis=1)
    if not known.any():
        raise InputError("The held-out text has no word of the models", "Give text of their domain")
    histories, words = histories[known], words[known]

    def loss(point: Doubles) -> tuple[float, Doubles]:
        priors = log_softmax(point + histories, axis=1)
        totals = logsumexp(priors + words, axis=1, keepdims=True)
        return -totals.mean(), (np.exp(priors) - np.exp(priors + words - totals)).mean(axis=0)

    best = minimize(loss, np.zeros(len(models)), jac=True, bounds=[(-5, 5)] * len(models))
    return softmax(best.x), float(np.exp(best.fun))


def interpolate(
    models: Sequence[NGramModel], weights: Sequence[float], kind: Interpolation = "linear"
) -> NGramModel:
    """A back-off model that is exact on every n-gram of any of the models."""
    if len(weights) != len(models) or not all(0 < weight < np.inf for weight in weights):
        raise InputError("The weights do not match the models", "Give a positive one for each")
    mix, tables = _Mix(models, kind), []
    for length in range(1, max(model.order for model in models) + 1):
        own = [
            ids[m.ngrams(length)]
            for m, ids in zip(models, mix.ids, strict=True)
            if length <= m.order
        ]
        histories, words = mix.parts(rows := np.concatenate(own))
        log_prob = logsumexp(log_softmax(np.log(weights) + histories, axis=1) + words, axis=1)
        tables.append(NGrams(rows, log_prob.astype(np.float32), np.zeros(len(rows), np.float32)))
    return _normalised(NGramModel.from_ngrams(mix.words, tables))


class _Mix:
    """The models over one vocabulary, in which spellings that differ by `fold` are one word."""

    def __init__(self, models: Sequence[NGramModel], kind: Interpolation) -> None:
        self.models, self.kind = models, kind
        spellings = {fold(word): word for model in reversed(models) for word in model.words}
        self.words = list(spellings.values())
        self.numbers = {word: number for number, word in enumerate(spellings)}
        self.ids = [np.array([self.numbers[fold(w)] for w in m.words], np.int32) for m in models]

    def parts(self, rows: Ints) -> tuple[Doubles, Doubles]:
        """(n-grams, models) `log p_i(h)`, or zeros for a linear mix, and `log p_i(w | h)`."""
        histories, words = np.zeros((2, len(rows), len(self.models)))
        for i, (model, ids) in enumerate(zip(self.models, self.ids, strict=True)):
            own = np.full(len(self.words) + 1, -1)
            own[ids] = np.arange(len(ids))
            node = np.zeros(len(rows), np.int64)
            for column in own[rows].T:
                histories[:, i] += np.maximum(words[:, i], _UNHEARD) * (self.kind == "map")
                node, words[:, i] = model.advance(node, np.maximum(column, 0))
                node[column < 0], words[column < 0, i] = 0, -np.inf
        return histories, words


def _normalised(model: NGramModel) -> NGramModel:
    """`backoff(h) = (1 − Σ p(w | h)) / (1 − Σ p(w | h'))`, over the words that follow h."""
    model = replace(model, log_backoff=np.zeros_like(model.log_backoff))
    for level in model.levels[1:]:
        history, word = np.divmod(model.keys[level], len(model.words))
        lower = model.advance(model.suffix[history], word)[1]
        left, below = (
            np.maximum(1 - np.bincount(history, np.exp(logs, dtype=float)), 1e-7)[history]
            for logs in (model.log_prob[level], lower)
        )
        model.log_backoff[history] = np.log(left / below)
    return model
