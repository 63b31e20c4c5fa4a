"""Which reducer gets which M-phones. Partition `p` goes to reducer `p % reducers`."""

import heapq
from collections.abc import Sequence

import numpy as np

from bam.arrays import Longs
from bam.mphone import CONTEXT, STATE, Keys, orders_of
from mr.sampling import scramble

_BASE, _DIGITS = 31, 5
PARTITIONS = _BASE**_DIGITS


def partitions_of(keys: Keys, bare_partitions: Sequence[int]) -> Longs:
    """A hash of the state and its central triphone, which all of a chain but order 0 shares."""
    triphones = np.ascontiguousarray(keys[:, : CONTEXT + 2]).view(np.uint64).ravel()
    hashed = (scramble(triphones) % PARTITIONS).astype(np.int64)
    return np.where(orders_of(keys) > 0, hashed, np.take(bare_partitions, keys[:, STATE]))


def deal_states(loads: Sequence[float], reducers: int) -> list[int]:
    """A partition for each bare state. They are few and heavy, so a hash would spread them badly:
    each in turn, heaviest first, goes to the reducer that has least."""
    queue = [(0.0, reducer) for reducer in range(reducers)]
    partitions = [0] * len(loads)
    for state in sorted(range(len(loads)), key=lambda state: -loads[state]):
        load, reducer = queue[0]
        heapq.heapreplace(queue, (load + loads[state], reducer))
        partitions[state] = reducer + reducers * (state % (PARTITIONS // reducers))
    return partitions


def labels_of(partitions: Longs) -> list[bytes]:
    """Partitions as text that Hadoop deals out as `p % reducers` does, up to a rotation.

    Its partitioner hashes bytes as `h = 31·h + byte`, so a number in base 31 hashes to itself
    plus a constant.
    """
    digits = partitions[:, None] // _BASE ** np.arange(_DIGITS)[::-1] % _BASE + ord("A")
    return digits.astype(np.uint8).view(f"S{_DIGITS}").ravel().tolist()
