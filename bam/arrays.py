"""Array types, and the offsets that cut a flat array into runs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]


def offsets_of(lengths: ArrayLike) -> Longs:
    """Run `i` of a flat array is `flat[offsets[i] : offsets[i + 1]]`."""
    return np.concatenate(([0], np.cumsum(np.asarray(lengths), dtype=np.int64)))


def ranges(starts: ArrayLike, lengths: ArrayLike) -> Longs:
    """The concatenation of `arange(start, start + length)` over the pairs."""
    offsets = offsets_of(lengths)
    return np.repeat(np.asarray(starts) - offsets[:-1], np.diff(offsets)) + np.arange(offsets[-1])
