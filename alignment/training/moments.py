"""Sums of vectors by class."""

from bam.arrays import Doubles, Floats, Longs
from bam.simd import kernel


@kernel
def add_moments(vectors: Floats, picks: Longs, classes: Longs, moments: Doubles) -> None:
    """Add `[x, x², 1]` of each picked vector to the row of its class."""
    dim = vectors.shape[1]
    for i in range(len(picks)):
        vector, linear, square = vectors[picks[i]], moments[classes[i]], moments[classes[i], dim:]
        for d in range(dim):
            linear[d] += vector[d]
        for d in range(dim):
            square[d] += vector[d] * vector[d]
        square[dim] += 1
