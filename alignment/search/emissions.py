"""Lattices as sums of emissions, so that another model or other frames can score them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.search.lattice import Lattice
from bam.arrays import Doubles, Floats, offsets_of, ranges


class Emissions:
    """The distinct (senone, frame) pairs in some lattices, in that order.

    `starts` says where each lattice's frames begin in one array of frames. Arrays over links have
    the lattices' links end to end.
    """

    def __init__(
        self, model: AcousticModel, lattices: Sequence[Lattice], starts: Sequence[int]
    ) -> None:
        self.lattices = lattices
        triphones = np.concatenate([lattice.triphones for lattice in lattices])
        durations = np.concatenate([lattice.durations for lattice in lattices])
        begins = [
            one.times[one.source] + np.int64(start)
            for one, start in zip(lattices, starts, strict=True)
        ]
        self._lengths = durations.sum(axis=1)
        self._transitions = model.transition_scores(triphones, durations) * (self._lengths > 0)
        self._cuts = offsets_of([len(lattice.lm) for lattice in lattices])[1:-1]
        senones = np.repeat(model.tree.senones(triphones), durations.ravel()).astype(np.int64)
        codes = senones << 40 | ranges(np.concatenate(begins), self._lengths)
        codes, pairs = np.unique(codes, return_inverse=True)
        self.senones, self.picks = (codes >> 40).astype(np.int32), codes & ((1 << 40) - 1)
        self._pairs = pairs.astype(np.int32)

    def rescored(self, scores: Floats | Doubles) -> list[Lattice]:
        """The lattices, with a new score for each pair."""
        totals = np.append(0, np.cumsum(scores[self._pairs], dtype=np.float64))
        am = np.diff(totals[offsets_of(self._lengths)]) + self._transitions
        each = zip(self.lattices, np.split(am, self._cuts), strict=True)
        return [replace(lattice, am=own) for lattice, own in each]

    def occupancy(
        self, lattices: Sequence[Lattice], lm_weight: float, word_bonus: float = 0.0
    ) -> Floats:
        """Each pair's share of the paths, by the scores of these versions of the lattices."""
        posteriors = [one.posteriors(one.scores(lm_weight, word_bonus)) for one in lattices]
        shares = np.repeat(np.concatenate(posteriors), self._lengths)
        return np.bincount(self._pairs, shares).astype(np.float32)
