"""Latent Dirichlet allocation by variational EM (Blei, Ng and Jordan, 2003).

It is PLSA with a prior, and with `exp E[log p]` in place of each probability p.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma

from assistant.transfer.plsa import FLOOR, explain
from bam.arrays import Doubles, Floats

ITERATIONS, STEPS = 30, 10
"""Of the topics, and within each, of the documents' mixes."""


def lda(counts: csr_array, topics: int, rng: np.random.Generator) -> tuple[Doubles, Doubles]:
    """The posterior Dirichlets of (N, M) counts: (N, topics) mixes and (topics, M) topics."""
    counts, prior = counts.astype(np.float32), np.float32(1 / topics)

    def infer(words: Floats) -> tuple[Floats, Floats]:
        """Starts afresh: mixes that fit earlier topics would hold the topics where they are."""
        mixes = np.ones((counts.shape[0], topics), np.float32)
        for _ in range(STEPS):
            likely = _geometric_means(mixes, axis=1)
            by_document, by_word = explain(counts, likely, words)
            mixes = prior + likely * by_document
        return mixes, prior + words * by_word

    words = rng.gamma(100, 0.01, (counts.shape[1], topics)).astype(np.float32)
    for _ in range(ITERATIONS):
        mixes, words = infer(_geometric_means(words, axis=0))
    return mixes.astype(np.float64), words.T.astype(np.float64)


def _geometric_means(dirichlets: Floats, axis: int) -> Floats:
    return np.exp(digamma(dirichlets) - digamma(dirichlets.sum(axis, keepdims=True))) + FLOOR
