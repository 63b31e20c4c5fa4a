"""fMLLR: the affine map of a speaker's frames under which a model finds them likeliest."""

from collections.abc import Sequence

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation.rows import maximise_rows, weighted_scatters
from bam.arrays import Doubles, Floats, Ints
from bam.phones import StatePath

PRIOR = 1500.0
"""Holds a transform near the identity until a speaker has said enough, in frames' worth."""
ENOUGH = 12_000
"""Neighbouring frames say much the same, so past twice this many, only every n-th is used."""


def identity(dim: int) -> Doubles:
    return np.eye(dim, dim + 1)


def apply(transform: Doubles, frames: Floats) -> Floats:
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
) -> Doubles:
    """The transform for frames that each belong to a senone with some weight."""
    transform = identity(model.dim) if start is None else start
    extended = np.column_stack((frames, np.ones(len(frames), np.float32)))
    for _ in range(iterations if len(frames) else 0):
        averages = model.average_rows(apply(transform, frames), senones) * weights[:, None]
        means, halves = np.hsplit(averages, 2)
        quadratic = weighted_scatters(extended, -2 * halves) + PRIOR * np.eye(model.dim + 1)
        linear = means.T @ extended + PRIOR * identity(model.dim)
        transform = maximise_rows(transform, weights.sum(), quadratic, linear)
    return transform
