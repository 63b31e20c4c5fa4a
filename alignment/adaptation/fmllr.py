"""fMLLR: the affine map of a speaker's frames under which a model finds them likeliest."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation.rows import maximise_rows, weighted_scatters
from bam.arrays import Doubles, Floats, Ints
from bam.phones import StatePath

PRIOR = 1500.0
"""Holds a transform near the identity until a speaker has said enough, in frames' worth."""
ENOUGH = 12_000
"""Neighbouring frames say much the same, so past twice this many, only every n-th is used."""
_FIXED = 1e12
Shape = Literal["offset", "diagonal", "full"]
"""Which entries of `[A b]` may move: b, also the diagonal of A, or all."""


def identity(dim: int) -> Doubles:
    return np.eye(dim, dim + 1)


def apply(transform: Doubles | Floats, frames: Floats) -> Floats:
    """`A·x + b` of (T, D) frames, for a (D, D + 1) transform `[A b]`."""
    single = transform.astype(np.float32)
    mapped = frames @ single[:, :-1].T
    mapped += single[:, -1]
    return mapped


def estimate(
    model: AcousticModel,
    aligned: Sequence[tuple[Floats, StatePath]],
    start: Doubles | None = None,
    iterations: int = 2,
) -> Doubles:
    """The transform for one speaker's unadapted frames and their paths, by EM from `start`."""
    speech = [path.speech_frames for _, path in aligned]
    step = max(1, sum(map(len, speech)) // ENOUGH)
    picked = [(x, path, picks[::step]) for (x, path), picks in zip(aligned, speech, strict=True)]
    frames = np.concatenate([x[picks] for x, _, picks in picked])
    senones = np.concatenate([model.tree.label_frames(path)[picks] for _, path, picks in picked])
    return fit(model, frames, senones, np.full(len(frames), step, np.float32), start, iterations)


def fit(
    model: AcousticModel,
    frames: Floats,
    senones: Ints,
    weights: Floats,
    start: Doubles | None = None,
    iterations: int = 2,
    shape: Shape = "full",
) -> Doubles:
    """The transform for frames that each belong to a senone with some weight."""
    dim = model.dim
    transform = identity(dim) if start is None else start
    priors = np.full((dim, dim + 1), PRIOR if shape == "full" else _FIXED)
    priors[:, -1] = PRIOR
    if shape == "diagonal":
        np.fill_diagonal(priors, PRIOR)
    extended = np.column_stack((frames, np.ones(len(frames), np.float32)))
    for _ in range(iterations if len(frames) else 0):
        averages = model.average_rows(apply(transform, frames), senones) * weights[:, None]
        means, halves = np.hsplit(averages, 2)
        quadratic = (weighted_scatters if shape == "full" else _own_scatters)(extended, -2 * halves)
        np.einsum("ijj->ij", quadratic)[:] += priors
        linear = means.T @ extended + priors * identity(dim)
        transform = maximise_rows(transform, float(weights.sum()), quadratic, linear)
    return transform


def _own_scatters(extended: Floats, weights: Floats) -> Doubles:
    """As `weighted_scatters`, where row i of the transform weighs only x_i and the constant."""
    dim, frames = weights.shape[1], extended[:, :-1]
    scatters, own, weighted = np.zeros((dim, dim + 1, dim + 1)), np.arange(dim), weights * frames
    scatters[:, -1, -1] = weights.sum(axis=0, dtype=np.float64)
    scatters[own, own, -1] = scatters[own, -1, own] = weighted.sum(axis=0, dtype=np.float64)
    scatters[own, own, own] = (weighted * frames).sum(axis=0, dtype=np.float64)
    return scatters
