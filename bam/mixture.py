"""Mixtures of Gaussians with diagonal covariances."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bam.arrays import Doubles, Floats
from bam.kernels import BLOCK, NO_BLOCKS, accumulate, score_block, to_blocks, workspace
from bam.simd import kernel

_LOG_2PI = math.log(2 * math.pi)


@dataclass(frozen=True)
class Mixture:
    """G Gaussians in D dimensions. Several mixtures, end to end, have the same form."""

    weights: Doubles
    """(G,)"""
    means: Doubles
    """(G, D)"""
    variances: Doubles
    """(G, D)"""

    @property
    def rows(self) -> Floats:
        """(G, 2D + 1), the form that `bam.kernels` scores and that files hold."""
        rows = np.empty((len(self.weights), 2 * self.means.shape[1] + 1), np.float32)
        fields = (self.weights, self.means, self.variances)
        weights, means, variances = (np.ascontiguousarray(field, np.float64) for field in fields)
        fill_rows(weights, means, variances, rows)
        return rows

    @classmethod
    def from_rows(cls, rows: Floats) -> Self:
        linear, square = np.split(rows[:, :-1].astype(np.float64), 2, axis=1)
        variances = -0.5 / square
        means = linear * variances
        normaliser = (_LOG_2PI + np.log(variances) + means * linear).sum(axis=1)
        return cls(np.exp(rows[:, -1] + normaliser / 2), means, variances)

    def log_likelihoods(self, frames: Floats) -> Floats:
        """(T,) for (T, D) frames."""
        blocks, rows = to_blocks(frames), self.rows
        scores = np.empty((len(blocks), BLOCK), np.float32)
        for block, out in zip(blocks, scores, strict=True):
            score_block(rows, 0, len(rows), block, 4, out)
        return scores.ravel()[: len(frames)]

    def statistics(self, frames: Floats) -> tuple[Doubles, float]:
        """The (G, 2D + 1) sums `Σ γ·[x, x², 1]`, and the log-likelihood of all the frames."""
        rows, (count, dim) = self.rows, frames.shape
        stats, room = np.zeros(rows.shape), workspace(dim, len(rows))
        frames = np.ascontiguousarray(frames, np.float32)
        everything, weights = np.arange(count), np.ones(count, np.float32)
        return stats, accumulate(rows, frames, everything, weights, NO_BLOCKS, room, stats)


@kernel
def fill_rows(weights: Doubles, means: Doubles, variances: Doubles, rows: Floats) -> None:
    """`row = [μ/σ², −1/(2σ²), log w − (log |2πΣ| + μᵀΣ⁻¹μ) / 2]`"""
    dim = means.shape[1]
    for g in range(len(rows)):
        exponent, determinant = dim * _LOG_2PI, 1.0
        for d in range(dim):
            precision = 1 / variances[g, d]
            rows[g, d], rows[g, dim + d] = means[g, d] * precision, -0.5 * precision
            exponent += means[g, d] ** 2 * precision
            determinant *= variances[g, d]
            if d % 16 == 15:  # one logarithm serves sixteen factors, which cannot overflow
                exponent, determinant = exponent + math.log(determinant), 1.0
        rows[g, 2 * dim] = math.log(weights[g]) - (exponent + math.log(determinant)) / 2
