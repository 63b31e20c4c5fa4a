"""Probabilistic latent semantic analysis, at a cost that grows with the non-zeros."""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from bam.arrays import Floats, Ints

ITERATIONS = 15
LANES = 32
FLOOR = np.float32(1e-12)
"""Keeps a factor off zero, which no product can leave, and off the slow denormal numbers."""


def plsa(documents: csr_array, topics: int, rng: np.random.Generator) -> Floats:
    """(topics, M) the probability of each feature in each topic."""
    mixes, words = (rng.random((size, topics), np.float32) for size in documents.shape)
    for _ in range(ITERATIONS):
        by_document, by_word = explain(documents, mixes, words)
        mixes, words = mixes * by_document + FLOOR, words * by_word + FLOOR
        words /= words.sum(axis=0)
    return np.ascontiguousarray(words.T)


def explain(documents: csr_array, mixes: Floats, words: Floats) -> tuple[Floats, Floats]:
    """`R @ words` (N, K) and `R.T @ mixes` (M, K), where `R = documents / (mixes @ words.T)`."""
    size = mixes.shape[1]
    # A loop over whole vector registers has no slow scalar tail.
    padding = (0, 0), (0, -size % LANES if size > LANES // 2 else 0)
    factors = [np.pad(np.ascontiguousarray(factor), padding) for factor in (mixes, words)]
    by_document, by_word = map(np.zeros_like, factors)
    _explain(documents.indptr, documents.indices, documents.data, *factors, by_document, by_word)
    return by_document[:, :size], by_word[:, :size]


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True, _nrt=False)
def _explain(
    offsets: Ints,
    features: Ints,
    values: Floats,
    mixes: Floats,
    words: Floats,
    by_document: Floats,
    by_word: Floats,
) -> None:
    for n in range(len(mixes)):
        mix, of_document = mixes[n], by_document[n]
        for at in range(offsets[n], offsets[n + 1]):
            word, of_word, model = words[features[at]], by_word[features[at]], np.float32(0)
            for k in range(len(mix)):
                model += mix[k] * word[k]
            ratio = values[at] / model
            for k in range(len(mix)):
                of_document[k] += ratio * word[k]
                of_word[k] += ratio * mix[k]
