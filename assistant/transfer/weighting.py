"""From counts or tf-idf to the values that are factorised.

Squared error suits noise of one size, but a count's variance grows with its mean. Roots tame a
word's bursts within a document, and scaling by rarity keeps common words from hiding the topics.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from bam.arrays import Floats

RARITY = 0.65
"""A feature is divided by its mass to this power. One half would give the χ² metric."""
SMOOTHING = 0.1
"""Added to each feature's mass, as a share of the mean mass."""


def feature_scales(domains: Sequence[csr_array]) -> Floats:
    """(M,) from each feature's mass, in which every domain counts alike."""
    mass = np.sum([weigh(x).mean(axis=0) for x in domains], axis=0)
    return ((mass + SMOOTHING * mass.mean() + 1e-12) ** -RARITY).astype(np.float32)


def weigh(documents: csr_array, scales: Floats | None = None) -> csr_array:
    """(N, M) with rows of length one, or empty."""
    roots = documents.sqrt()
    if scales is not None:
        roots.data *= scales[roots.indices]
    roots.data /= np.sqrt(roots.power(2).sum(axis=1)).repeat(np.diff(roots.indptr))
    return roots


def weigh_all(domains: Sequence[csr_array]) -> list[csr_array]:
    scales = feature_scales(domains)
    return [weigh(x, scales) for x in domains]
