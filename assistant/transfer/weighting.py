"""From counts or tf-idf to the values that are factorised.

Squared error suits noise of one size, but a count's variance grows with its mean. Roots tame a
word's bursts within a document, and the χ² metric keeps common words from hiding the topics.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from bam.arrays import Floats

SMOOTHING = 0.1
"""Added to each feature's mass, as a share of the mean mass."""


def feature_scales(domains: Sequence[csr_array]) -> Floats:
    """(M,) one over the root of each feature's mass, where every domain counts alike."""
    mass = np.sum([_unit_rows(x.sqrt()).mean(axis=0) for x in domains], axis=0)
    return ((mass + SMOOTHING * mass.mean()) ** -0.5).astype(np.float32)


def weigh(documents: csr_array, scales: Floats) -> csr_array:
    """(N, M) with rows of length one, or empty."""
    roots = documents.sqrt()
    roots.data *= scales[roots.indices]
    return _unit_rows(roots)


def _unit_rows(x: csr_array) -> csr_array:
    x.data /= np.sqrt(x.power(2).sum(axis=1)).repeat(np.diff(x.indptr))
    return x
