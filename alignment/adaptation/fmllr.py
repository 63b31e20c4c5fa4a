"""fMLLR: the affine map of a speaker's frames under which a model finds them likeliest."""

from collections.abc import Sequence

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation.rows import maximise_rows, weighted_scatters
from bam.arrays import Doubles, Floats
from bam.phones import StatePath

PRIOR = 100.0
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
    transform = identity(model.dim) if start is None else start
    speech = [path.speech_frames for _, path in aligned]
    step = max(1, sum(map(len, speech)) // ENOUGH)
    picked = [(x, path, picks[::step]) for (x, path), picks in zip(aligned, speech, strict=True)]
    if not any(map(len, speech)):
        return transform
    frames = np.concatenate([x[picks] for x, _, picks in picked])
    senones = np.concatenate([model.tree.label_frames(path)[picks] for _, path, picks in picked])
    extended = np.column_stack((frames, np.ones(len(frames), np.float32)))
    for _ in range(iterations):
        means, halves = np.hsplit(model.average_rows(apply(transform, frames), senones), 2)
        quadratic = weighted_scatters(extended, -2 * halves) + PRIOR * np.eye(model.dim + 1)
        linear = means.T @ extended + PRIOR * identity(model.dim)
        transform = maximise_rows(transform, len(frames), quadratic, linear)
    return transform
