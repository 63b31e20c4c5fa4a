"""Which reducer gets which M-phones. Partition `p` goes to reducer `p % reducers`."""

import heapq
from collections.abc import Sequence

import numpy as np

from bam.arrays import Longs
from bam.mphone import CONTEXT, STATE, Keys, orders_of
from mr.sampling import scramble

_BASE, _DIGITS = 31, 5
_LOTS = 32
"""Of triphones, for each reducer."""
PARTITIONS = _BASE**_DIGITS
LINE_BYTES = _DIGITS + len(b"\t\n")
"""What a line of the shuffle holds besides its record."""


def deal(bare_frames: Sequence[float], context_frames: float, reducers: int) -> list[int]:
    """The reducer of each bare state, and then of each of some equal lots of central triphones.

    Bare states are few and heavy, silence above all, so a hash would spread them badly. Heaviest
    first, each goes to the reducer that has least, and the lots fill up the others.
    """
    lots = _LOTS * reducers
    loads = [*bare_frames, *[context_frames / lots] * lots]
    queue, owners = [(0.0, reducer) for reducer in range(reducers)], [0] * len(loads)
    for item in sorted(range(len(loads)), key=lambda item: -loads[item]):
        load, owners[item] = queue[0]
        heapq.heapreplace(queue, (load + loads[item], owners[item]))
    return owners


def partitions_of(keys: Keys, owners: Sequence[int], reducers: int) -> Longs:
    """A hash of the state and its central triphone, which all of a chain but order 0 shares,
    adjusted to fall to the reducer that `deal` chose."""
    triphones = np.ascontiguousarray(keys[:, : CONTEXT + 2]).view(np.uint64).ravel()
    rest, lot = np.divmod((scramble(triphones) >> 1).astype(np.int64), _LOTS * reducers)
    owner = np.take(owners, np.where(orders_of(keys) > 0, -1 - lot, keys[:, STATE]))
    return owner + reducers * (rest % (PARTITIONS // reducers))


def labels_of(partitions: Longs) -> list[bytes]:
    """Partitions as text that Hadoop deals out as `p % reducers` does, up to a rotation.

    Its partitioner hashes bytes as `h = 31·h + byte`, so a number in base 31 hashes to itself
    plus a constant.
    """
    digits = partitions[:, None] // _BASE ** np.arange(_DIGITS)[::-1] % _BASE + ord("A")
    return digits.astype(np.uint8).view(f"S{_DIGITS}").ravel().tolist()
