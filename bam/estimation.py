"""Sizing a mixture and fitting it to frames with EM."""

from dataclasses import dataclass

import numpy as np

from bam.arrays import Doubles, Floats, Longs
from bam.errors import InputError
from bam.kernels import Workspace, accumulate, to_blocks, workspace
from bam.mixture import Mixture, fill_rows
from bam.simd import kernel

FRAMES_A_COMPONENT = 20
VARIANCE_FLOOR = 0.01
"""The first pass scales its features to a variance near one."""
_IDLE_COUNT = 1e-6
"""Frames lent to every component, so that one without any stays finite."""


@dataclass(frozen=True)
class EstimationOptions:
    alpha: float = 0.3
    """An M-phone with n frames gets β·n^α components."""
    beta: float = 2.2
    """An M-phone with n frames gets β·n^α components."""
    min_frames: int = 20
    """N_min: an M-phone with fewer frames backs off."""
    max_frames: int = 64_000
    """N_max: an M-phone is estimated from a sample of at most this many frames."""
    smoothing: float = 20.0
    """The frames' worth of the M-phone's own variance in each component's."""
    iterations: int = 6
    """Rounds of EM."""

    def __post_init__(self) -> None:
        if not (0 <= self.alpha <= 1 and self.beta > 0 and self.smoothing >= 0):
            raise InputError(
                "alpha, beta or smoothing is out of range",
                "Use 0 ≤ alpha ≤ 1, beta > 0 and smoothing ≥ 0",
            )
        if not (1 <= self.min_frames <= self.max_frames and self.iterations >= 1):
            raise InputError(
                "min-frames, max-frames or iterations is out of range",
                "Use 1 ≤ min-frames ≤ max-frames, and at least one iteration",
            )

    def components(self, count: int) -> int:
        """The size of the mixture for an M-phone with `count` frames."""
        sample = min(count, self.max_frames)
        return max(1, min(round(self.beta * count**self.alpha), sample // FRAMES_A_COMPONENT))


def estimate_mixture(frames: Floats, count: int, seed: int, options: EstimationOptions) -> Mixture:
    """Fit a mixture to `frames` (T, D), a sample in random order of an M-phone's `count` frames."""
    size = min(options.components(count), max(1, len(frames) // FRAMES_A_COMPONENT))
    iterations = options.iterations if size > 1 else 1
    return run_em(seeded_mixture(frames, size, seed), frames, iterations, options.smoothing)


def seeded_mixture(frames: Floats, size: int, seed: int) -> Mixture:
    """Copies of the frames' one Gaussian, each moved half way to a frame of its own."""
    some = frames[:: 1 + len(frames) // 500].astype(np.float64)
    centre = some.sum(axis=0) / len(some)
    variance = np.maximum(np.square(some - centre).sum(axis=0) / len(some), VARIANCE_FLOOR)
    anchors = frames[(seed % len(frames) + np.arange(size) * len(frames) // size) % len(frames)]
    return Mixture(np.full(size, 1 / size), (centre + anchors) / 2, variance[None].repeat(size, 0))


def run_em(start: Mixture, frames: Floats, iterations: int, smoothing: float) -> Mixture:
    """The mixture that rounds of EM on `frames` (T, D) make of `start`."""
    (size, dim), count = start.means.shape, len(frames)
    weights, means, variances = start.weights.copy(), start.means.copy(), start.variances.copy()
    stats, rows = np.empty((size, 2 * dim + 1)), np.empty((size, 2 * dim + 1), np.float32)
    _iterate(
        np.ascontiguousarray(frames, np.float32), np.arange(count), np.ones(count, np.float32),
        to_blocks(frames), iterations, float(smoothing), workspace(dim, size), stats, rows,
        weights, means, variances,
    )  # fmt: skip
    return Mixture(weights, means, variances)


def maximise(stats: Doubles, smoothing: float) -> Mixture:
    """The M-step: the mixture that (G, 2D + 1) statistics describe."""
    size, dim = len(stats), stats.shape[1] // 2
    weights, means, variances = np.empty(size), np.empty((size, dim)), np.empty((size, dim))
    _fill_parameters(stats, float(smoothing), weights, means, variances)
    return Mixture(weights, means, variances)


@kernel
def _fill_parameters(
    stats: Doubles, smoothing: float, weights: Doubles, means: Doubles, variances: Doubles
) -> None:
    """`σ² = (n·s² + τ·S²) / (n + τ)`, where S² is the variance of all the mixture's frames."""
    size, dim = means.shape
    count = 0.0
    for g in range(size):
        count += stats[g, 2 * dim]
    for g in range(size):
        weights[g] = (stats[g, 2 * dim] + _IDLE_COUNT) / (count + size * _IDLE_COUNT)
    for d in range(dim):
        centre = square = 0.0
        for g in range(size):
            centre, square = centre + stats[g, d], square + stats[g, dim + d]
        centre, square = centre / count, square / count
        for g in range(size):
            n = stats[g, 2 * dim] + _IDLE_COUNT
            means[g, d] = (stats[g, d] + _IDLE_COUNT * centre) / n
            scatter = stats[g, dim + d] + _IDLE_COUNT * square - n * means[g, d] ** 2
            variance = (scatter + smoothing * (square - centre**2)) / (n + smoothing)
            variances[g, d] = max(variance, VARIANCE_FLOOR)


@kernel
def _iterate(
    frames: Floats,
    everything: Longs,
    ones: Floats,
    blocks: Floats,
    iterations: int,
    smoothing: float,
    room: Workspace,
    stats: Doubles,
    rows: Floats,
    weights: Doubles,
    means: Doubles,
    variances: Doubles,
) -> None:
    for _ in range(iterations):
        fill_rows(weights, means, variances, rows)
        stats[:] = 0
        accumulate(rows, frames, everything, ones, blocks, room, stats)
        _fill_parameters(stats, smoothing, weights, means, variances)
