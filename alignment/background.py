"""A model of any sound at all, against which an alignment's fit is measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alignment.search.lattice import Route
from bam.arrays import Doubles, Floats
from bam.errors import Skip
from bam.estimation import EstimationOptions, estimate_mixture
from bam.mixture import Mixture

UNALIGNED = "The transcript cannot be aligned with the audio. Correct it."
MISMATCH = "The transcript does not match the audio (score {score:.2f}). Correct it."
_SAMPLE = 30_000
_DEVIATIONS = 4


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

    def fit(self, frames: Floats, route: Route) -> float:
        """The gain a frame. Speech gains several units, and the wrong words lose."""
        return float(self.gains(frames, route).sum()) / len(frames)

    def judge(self, name: str, frames: Floats, route: Route | None) -> Skip | None:
        """The reason, if there is one, not to trust an utterance's alignment."""
        if route is None:
            return Skip(name, UNALIGNED)
        if (fit := self.fit(frames, route)) < self.least_fit:
            return Skip(name, MISMATCH.format(score=fit))
        return None


def learn_background(frames: Floats, aligned: Sequence[tuple[Floats, Route]]) -> Background:
    """From training frames, with a threshold well below the fit of most of these utterances."""
    sample = frames[:: 1 + len(frames) // _SAMPLE]
    rows = estimate_mixture(sample, len(sample), 0, EstimationOptions(beta=1.45)).rows
    background = Background(rows, -np.inf)
    fits = np.array([background.fit(*pair) for pair in aligned[:: 1 + len(aligned) // 500]])
    median, deviation = median_and_deviation(fits)
    return Background(rows, min(median - _DEVIATIONS * deviation, 0.0))


def median_and_deviation(values: Doubles) -> tuple[float, float]:
    """The mean and standard deviation of normal values, however far off a minority lies."""
    median = float(np.median(values))
    return median, 1.4826 * float(np.median(abs(values - median)))
