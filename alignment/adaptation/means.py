"""Moving a model's means to a speaker: MLLR for each class of sounds, then MAP for each mean."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation.rows import weighted_scatters
from bam.arrays import Doubles, Floats, Ints
from bam.phones import FIRST_SPEECH_PHONE, STATES
from bam.simd import kernel

SPLITS = 3
"""Speech has 2³ regression classes, and silence and noise have one more."""
MLLR_PRIOR = 500.0
"""Holds a class's means where they are until it has been heard enough, in frames' worth."""
MAP_PRIOR = 15.0
"""The frames' worth of a Gaussian's mean after MLLR, against its own frames."""
STORED_MEANS = 2000


class MeanShifts(NamedTuple):
    regressions: np.ndarray  # (classes, D, D + 1) from [μ, 1] to the shift of μ
    gaussians: Ints  # those that move further
    steps: np.ndarray  # (as `gaussians`, D)

    def regressed_only(self) -> MeanShifts:
        return MeanShifts(self.regressions, self.gaussians[:0], self.steps[:0])


class MeanAdapter:
    """Adapts one model to any number of speakers."""

    def __init__(self, model: AcousticModel) -> None:
        self.model, gaussians = model, model.gaussians
        self._means = gaussians.means.astype(np.float32)
        self._precisions = (1 / gaussians.variances).astype(np.float32)
        self._extended = np.column_stack((self._means, np.ones(len(self._means), np.float32)))
        centres = np.add.reduceat(gaussians.weights[:, None] * gaussians.means, model.offsets[:-1])
        classes = np.repeat(_regression_classes(centres), np.diff(model.offsets))
        self._classes = [np.flatnonzero(classes == number) for number in np.unique(classes)]
        self._vectors = [self._extended[members] for members in self._classes]

    def adapted(self, stats: Doubles) -> AcousticModel:
        """The model for the speaker whose (G, 2D + 1) statistics these are."""
        _, regressed, own = self._estimate(stats)
        return self._moved(regressed + own)

    def shifts(self, stats: Doubles) -> MeanShifts:
        """What `adapted` does, small enough to store: MLLR, and MAP for the most heard means."""
        regressions, _, own = self._estimate(stats)
        most = np.argsort(-stats[:, -1], kind="stable")[:STORED_MEANS]
        heard = np.sort(most[stats[most, -1] >= 1]).astype(np.int32)
        return MeanShifts(regressions.astype(np.float16), heard, own[heard].astype(np.float16))

    def shifted(self, stored: MeanShifts) -> AcousticModel:
        shifts = self._regressed(stored.regressions.astype(np.float32))
        shifts[stored.gaussians] += stored.steps
        return self._moved(shifts)

    def _estimate(self, stats: Doubles) -> tuple[Floats, Floats, Floats]:
        """The regressions, the shift that they give each mean, and MAP's further shift."""
        counts = stats[:, -1:].astype(np.float32)
        residuals = stats[:, : self.model.dim].astype(np.float32) - counts * self._means
        regressions = np.array([self._regression(own, counts, residuals) for own in self._classes])
        shifts = self._regressed(regressions)
        return regressions, shifts, (residuals - counts * shifts) / (counts + MAP_PRIOR)

    def _regressed(self, regressions: Floats) -> Floats:
        shifts = np.empty_like(self._means)
        for members, vectors, matrix in zip(self._classes, self._vectors, regressions, strict=True):
            shifts[members] = vectors @ matrix.T
        return shifts

    def _moved(self, shifts: Floats) -> AcousticModel:
        rows = np.empty_like(self.model.rows)
        _move(self.model.rows, self._means, shifts, rows)
        return replace(self.model, rows=rows)

    def _regression(self, members: np.ndarray, counts: Floats, residuals: Floats) -> Floats:
        """The (D, D + 1) matrix from `[μ, 1]` to the shift of μ, by weighted least squares."""
        heard = members[counts[members, 0] > 0.05]
        vectors, precisions = self._extended[heard], self._precisions[heard]
        quadratic = weighted_scatters(vectors, counts[heard] * precisions)
        quadratic += MLLR_PRIOR * np.eye(vectors.shape[1])
        linear = (residuals[heard] * precisions).T @ vectors
        return np.linalg.solve(quadratic, linear[..., None])[..., 0].astype(np.float32)


@kernel
def _move(rows: Floats, means: Floats, shifts: Floats, out: Floats) -> None:
    """With μ' = μ + δ, a row's μ/σ² gains δ/σ², and its constant loses (μ + δ/2)·δ/σ²."""
    dim, half = means.shape[1], np.float32(0.5)
    for g in range(len(rows)):
        old, new, loss = rows[g], out[g], np.float32(0)
        for d in range(dim):
            gain = -shifts[g, d] * old[dim + d] / half
            new[d], new[dim + d] = old[d] + gain, old[dim + d]
            loss += (means[g, d] + half * shifts[g, d]) * gain
        new[-1] = old[-1] - loss


def _regression_classes(centres: Doubles) -> np.ndarray:
    """Halve the senones of speech again and again, across their direction of greatest spread."""
    classes = np.zeros(len(centres), int)
    classes[: STATES * FIRST_SPEECH_PHONE] = -1
    for level in range(SPLITS):
        for members in [np.flatnonzero(classes == number) for number in range(2**level)]:
            if len(members):
                spread = centres[members] - centres[members].mean(axis=0)
                classes[members] += 2**level * (
                    spread @ np.linalg.eigh(spread.T @ spread)[1][:, -1] > 0
                )
    return classes
