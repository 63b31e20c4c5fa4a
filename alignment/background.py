"""A model of any sound at all, against which an alignment's fit is measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alignment.search.lattice import Route
from bam.arrays import Doubles, Floats
from bam.mixture import Mixture


@dataclass(frozen=True)
class Background:
    rows: Floats
    """One mixture of all the training frames."""
    least_fit: float
    """An utterance that fits its transcript worse than this, a frame, says something else."""

    @cached_property
    def _mixture(self) -> Mixture:
        return Mixture.from_rows(self.rows)

    def gains(self, frames: Floats, route: Route) -> Doubles:
        """(P,) how much likelier each phone's frames are as that phone than as any sound."""
        anything = self._mixture.log_likelihoods(frames).astype(np.float64)
        return route.phone_scores - np.add.reduceat(anything, route.path.boundaries[:-1])
