"""Moving a model's means to a speaker: MLLR for each class of sounds, then MAP for each mean."""

from dataclasses import replace

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation.rows import weighted_scatters
from bam.arrays import Doubles, Floats
from bam.phones import FIRST_SPEECH_PHONE, STATES

SPLITS = 3
"""Speech has 2³ regression classes, and silence and noise have one more."""
MLLR_PRIOR = 500.0
"""Holds a class's means where they are until it has been heard enough, in frames' worth."""
MAP_PRIOR = 15.0
"""The frames' worth of a Gaussian's mean after MLLR, against its own frames."""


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

    def adapted(self, stats: Doubles) -> AcousticModel:
        """The model for the speaker whose (G, 2D + 1) statistics these are."""
        dim = self.model.dim
        counts = stats[:, -1:].astype(np.float32)
        residuals = stats[:, :dim].astype(np.float32) - counts * self._means
        shifts = np.empty_like(residuals)
        for members in self._classes:
            shifts[members] = (
                self._extended[members] @ self._regression(members, counts, residuals).T
            )
        shifts = (residuals + MAP_PRIOR * shifts) / (counts + MAP_PRIOR)
        # With μ' = μ + δ, a row's μ/σ² gains δ/σ², and its constant loses (μ + δ/2)·δ/σ².
        rows, gains = self.model.rows.copy(), shifts * self._precisions
        rows[:, :dim] += gains
        rows[:, -1] -= np.einsum("gd,gd->g", self._means + shifts / 2, gains)
        return replace(self.model, rows=rows)

    def _regression(self, members: np.ndarray, counts: Floats, residuals: Floats) -> Floats:
        """The (D, D + 1) matrix from `[μ, 1]` to the shift of μ, by weighted least squares."""
        heard = members[counts[members, 0] > 0.05]
        vectors, precisions = self._extended[heard], self._precisions[heard]
        quadratic = weighted_scatters(vectors, counts[heard] * precisions)
        quadratic += MLLR_PRIOR * np.eye(vectors.shape[1])
        linear = (residuals[heard] * precisions).T @ vectors
        return np.linalg.solve(quadratic, linear[..., None])[..., 0].astype(np.float32)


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
