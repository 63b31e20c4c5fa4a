"""Quadruple Transfer Learning: a tri-factorisation with four kinds of concept.

Domain r's documents X (N, M) are modelled as V·H·U, the transpose of the paper's U·H·Vᵀ. V (N, C)
holds their classes, H (C, K) the concepts of each class, and U (K, M) the words of each concept.
Only the class profiles B = H·U meet the data, so no dense (N, M) array is ever formed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from assistant.transfer.options import TransferOptions
from assistant.transfer.plsa import FLOOR, explain, plsa
from bam.arrays import Floats

SHARING = (True, True), (False, True), (False, False), (True, False)
"""Whether domains share (U, H), for identical, synonymous, different and ambiguous concepts."""
WARM_UP = 0.2
"""The share of the iterations in which V stays as it began, until the concepts have learned it."""


class Concepts(NamedTuple):
    """The concepts of one kind. The first axis counts domains, or is 1 for what they share."""

    words: Floats
    """U: (1 or R, K, M)"""
    classes: Floats
    """H: (1 or R, C, K)"""


class Slope(NamedTuple):
    """A gradient as `push − pull`, both non-negative."""

    pull: Floats
    push: Floats


class Squares:
    """‖X − V·B‖²"""

    @staticmethod
    def by_profiles(x: csr_array, v: Floats, b: Floats) -> Slope:
        return Slope((x.T @ v).T, (v.T @ v) @ b)

    @staticmethod
    def step_memberships(x: csr_array, v: Floats, b: Floats) -> None:
        """Rows sum to one, or a class could shrink to a small, tight clump of documents.

        Normalising them can undo the step's gain, and then the step is not taken.
        """
        pull, gram = x @ b.T, b @ b.T
        moved = np.maximum(v * pull / (v @ gram + FLOOR), FLOOR)
        moved /= moved.sum(axis=1, keepdims=True)
        if ((moved - v) * ((moved + v) @ gram - 2 * pull)).sum(dtype=np.float64) <= 0:
            v[:] = moved


class Divergence:
    """Σ X·log(X / V·B) − X + V·B"""

    @staticmethod
    def by_profiles(x: csr_array, v: Floats, b: Floats) -> Slope:
        return Slope(explain(x, v, b.T)[1].T, np.broadcast_to(v.sum(axis=0)[:, None], b.shape))

    @staticmethod
    def step_memberships(x: csr_array, v: Floats, b: Floats) -> None:
        """As in PLSA, a row's sum is left to follow its document's length."""
        _step(v, explain(x, v, b.T)[0], b.sum(axis=1))


@dataclass(frozen=True)
class Factors:
    kinds: list[Concepts]
    memberships: list[Floats]
    """V of each domain, the sources first."""

    def profiles(self) -> Floats:
        """B: (R, C, M)"""
        total = np.sum(np.broadcast_arrays(*(h @ u for u, h in self.kinds)), axis=0)
        return np.broadcast_to(total, (len(self.memberships), *total.shape[1:]))


def start(
    domains: Sequence[csr_array], memberships: Sequence[Floats], options: TransferOptions
) -> Factors:
    """Concepts begin as the PLSA topics of all documents, with no leaning to any class."""
    documents, rng = vstack(domains, "csr"), np.random.default_rng(options.seed)
    topics = np.split(plsa(documents, sum(options.concepts), rng), np.cumsum(options.concepts)[:-1])
    weight = documents.sum() / documents.shape[0] / sum(options.concepts)
    kinds = []
    for words, sharing in zip(topics, SHARING, strict=True):
        classes = np.full((memberships[0].shape[1], len(words)), weight, np.float32)
        u, h = (1 if shared else len(domains) for shared in sharing)
        kinds.append(Concepts(np.tile(words, (u, 1, 1)), np.tile(classes, (h, 1, 1))))
    return Factors(kinds, [np.maximum(v, FLOOR, dtype=np.float32) for v in memberships])


def descend(
    factors: Factors, domains: Sequence[csr_array], sources: int, options: TransferOptions
) -> Iterator[int]:
    """Improve `factors` in place, and yield the number of each iteration that ends.

    U, H and the targets' V take turns. The model is linear in each, so no step raises the loss
    (Lee and Seung, 2001).
    """
    loss = Squares if options.loss == "squares" else Divergence

    def by_profiles() -> Slope:
        slopes = map(
            loss.by_profiles, domains, factors.memberships, factors.profiles(), strict=True
        )
        pull, push = map(np.stack, zip(*slopes, strict=True))
        return Slope(pull, push + FLOOR)

    for iteration in range(1, options.iterations + 1):
        pull, push = by_profiles()
        for u, h in factors.kinds:
            _step(u, h.mT @ pull, h.mT @ push)
        pull, push = by_profiles()
        for u, h in factors.kinds:
            _step(h, pull @ u.mT, push @ u.mT)
        if iteration > WARM_UP * options.iterations:
            every = zip(domains, factors.memberships, factors.profiles(), strict=True)
            for x, v, b in islice(every, sources, None):
                loss.step_memberships(x, v, b)
        yield iteration


def _step(factor: Floats, pull: Floats, push: Floats) -> None:
    """factor ← factor·pull / push, where a shared factor hears every domain."""
    if len(factor) < len(pull):
        pull, push = pull.sum(axis=0), push.sum(axis=0)
    pull /= push
    factor *= pull
    np.maximum(factor, FLOOR, out=factor)
