"""Samples of frames that are the same however the corpus is split.

Every frame has a rank, a hash of its utterance and its number. A sample is the frames of smallest
rank, so samples merge, and whoever drops a frame knows that nobody will miss it.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bam.arrays import Floats
from bam.keytable import GOLDEN

Ranks = NDArray[np.uint64]


def scramble(values: Ranks) -> Ranks:
    """The finaliser of SplitMix64: a one-to-one map in which each bit affects all others."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def frame_ranks(utterances: Sequence[str], lengths: Sequence[int]) -> Ranks:
    """The ranks of all frames of the utterances, end to end."""
    seeds = [
        hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:8] for name in utterances
    ]
    numbers = np.concatenate([np.arange(length, dtype=np.uint64) for length in lengths])
    return scramble(np.repeat(np.frombuffer(b"".join(seeds), "<u8"), lengths) + numbers * GOLDEN)


def rank_limit(rate: float) -> int:
    """The largest rank in a sample of this share of the frames."""
    return min(int(rate * 2**64), 2**64 - 1)


class FrameCache:
    """Counts frames, and keeps the `capacity` of smallest rank in bounded memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.clear()

    def clear(self) -> None:
        self.count = self._held = 0
        self._ranks: list[Ranks] = []
        self._frames: list[Floats] = []

    def add(self, count: int, ranks: Ranks, frames: Floats) -> None:
        """Add `count` frames, of which these may belong to the sample."""
        self.count += count
        if len(ranks):
            self._ranks.append(ranks)
            self._frames.append(frames)
            self._held += len(ranks)
            self._trim()

    def absorb(self, other: FrameCache) -> None:
        self.count += other.count
        self._ranks += other._ranks
        self._frames += other._frames
        self._held += other._held
        self._trim()

    def sample(self) -> tuple[Ranks, Floats]:
        """The frames of smallest rank, in order of rank."""
        ranks, frames = np.concatenate(self._ranks), np.concatenate(self._frames)
        kept = ranks.argsort()[: self._capacity]
        return ranks.take(kept), frames.take(kept, axis=0)

    def _trim(self) -> None:
        if self._held > 2 * self._capacity:
            ranks, frames = self.sample()
            self._ranks, self._frames, self._held = [ranks], [frames], len(ranks)
