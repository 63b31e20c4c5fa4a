"""From cepstra to frames: a speaker's normalisation, then one matrix on a window of neighbours.

Deltas, LDA and MLLT are all such matrices.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bam.arrays import Doubles, Floats

_DELTA = np.arange(-2, 3) / 10


def normalise(cepstra: Sequence[Floats]) -> None:
    """Subtract the mean of a speaker group's utterances from each, in place."""
    mean = sum(np.ones(len(one), np.float32) @ one for one in cepstra) / sum(map(len, cepstra))
    for one in cepstra:
        one -= mean


def splice(cepstra: Floats, context: int) -> Floats:
    """(T, (2·context + 1)·C): a view of each frame with its neighbours. The edges repeat."""
    padded = cepstra.take(np.arange(-context, len(cepstra) + context), axis=0, mode="clip")
    shape = len(cepstra), (2 * context + 1) * cepstra.shape[1]
    return as_strided(padded, shape, padded.strides, writeable=False)


def project(cepstra: Floats, projection: Floats) -> Floats:
    """(T, D) frames, by a (D, (2·context + 1)·C) matrix."""
    spliced = splice(cepstra, projection.shape[1] // cepstra.shape[1] // 2)
    frames = np.empty((len(cepstra), len(projection)), np.float32)
    for start in range(0, len(frames), 1024):
        span = slice(start, start + 1024)
        np.matmul(spliced[span].copy(), projection.T, out=frames[span])
    return frames


def delta_projection(cepstra: int) -> Doubles:
    """The cepstra with their first and second differences, over ±4 frames."""
    filters = [np.eye(9)[4], np.pad(_DELTA, 2), np.convolve(_DELTA, _DELTA)]
    return np.kron(filters, np.eye(cepstra))
