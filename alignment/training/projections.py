"""Learning the matrix from spliced cepstra to frames: LDA, HLDA and MLLT."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from alignment.acoustic_model import AcousticModel, frames_by_senone
from alignment.adaptation.rows import maximise_rows, weighted_scatters
from alignment.features.projection import splice
from alignment.training.examples import TrainingSet
from alignment.training.moments import add_moments
from alignment.tree import Tree
from bam.arrays import Doubles, Floats, Ints
from bam.parallel import ordered_map
from bam.phones import FIRST_SPEECH_PHONE, STATES

_SAMPLE = 300_000
"""Frames enough for a matrix that all speech shares."""
_CHUNK = 20_000
_RIDGE = 1e-6
_HLDA_PRIOR = 100
"""The frames' worth of the pooled covariance in each senone's own."""


def lda(data: TrainingSet, tree: Tree, context: int, dim: int, *, hlda: bool) -> Doubles:
    """The `dim` directions that best tell the senones apart, scaled to unit variance within them.

    LDA takes all senones to share a covariance. HLDA goes on from there, and gives each its own.
    """
    step = 1 + len(data.frames) // _SAMPLE
    samples = list(_speech(data, tree, context, step))
    vectors, senones = (np.concatenate(part) for part in zip(*samples, strict=True))
    vectors -= vectors.mean(axis=0)
    size = vectors.shape[1]
    moments = np.zeros((tree.size, 2 * size + 1))
    add_moments(vectors, np.arange(len(vectors)), senones.astype(np.int64), moments)
    counts = np.maximum(moments[:, -1:], 1)
    means = moments[:, :size] / counts
    chunks = np.array_split(vectors, 1 + len(vectors) // _CHUNK)
    scatters = ordered_map(lambda chunk: (chunk.T @ chunk).astype(np.float64), chunks, data.jobs)
    total = sum(scatters) / len(vectors)
    between = (counts * means).T @ means / len(vectors)
    within = total - between + _RIDGE * np.trace(total) / size * np.eye(size)
    directions = scipy.linalg.eigh(between, within)[1][:, ::-1].T.copy()
    if hlda:
        residuals = (vectors - means.astype(np.float32)[senones]) @ directions.T.astype(np.float32)
        turn = _hlda(residuals, senones, directions @ (within + between) @ directions.T, dim)
        directions = turn @ directions
    return directions[:dim]


def _speech(
    data: TrainingSet, tree: Tree, context: int, step: int
) -> Iterator[tuple[Floats, Ints]]:
    for i, path in data.aligned():
        picks = path.speech_frames[::step]
        yield splice(data.examples[i].cepstra, context)[picks], tree.label_frames(path)[picks]


def _hlda(residuals: Floats, senones: Ints, total: Doubles, dim: int) -> Doubles:
    """The first `dim` rows have a variance for each senone; the rest model all frames alike.

    `residuals` are frames less their senone's mean, with the identity as pooled covariance.
    """
    size = residuals.shape[1]
    order, cuts = frames_by_senone(senones, 0)
    own = [residuals[picks] for picks in np.split(order, cuts[1:-1])]
    counts = np.diff(cuts).astype(np.float32)[:, None]
    prior = _HLDA_PRIOR * np.eye(size, dtype=np.float32)
    covariances = np.array([(r.T @ r + prior).ravel() for r in own]) / (counts + _HLDA_PRIOR)
    turn = np.eye(size)
    for _ in range(8):
        useful, rest = turn[:dim].astype(np.float32), turn[dim:]
        variances = covariances @ (useful[:, :, None] * useful[:, None, :]).reshape(dim, -1).T
        separate = ((counts / variances).T @ covariances).reshape(dim, size, size)
        shared = len(residuals) * total / np.einsum("ij,jk,ik->i", rest, total, rest)[:, None, None]
        quadratic = np.concatenate((separate, shared))
        turn = maximise_rows(turn, len(residuals), quadratic, np.zeros((size, size)), sweeps=3)
    return turn / np.linalg.norm(turn, axis=1, keepdims=True)


def mllt(data: TrainingSet, model: AcousticModel) -> Doubles:
    """The (D, D) matrix under which the model's Gaussians are nearest to diagonal.

    Row i maximises against `Σ γ/σ²_i·(x − μ)(x − μ)ᵀ`: the frames' scatter less their means'.
    """
    picks, senones = data.picks(), data.senones(model.tree)
    speech = np.flatnonzero(senones >= STATES * FIRST_SPEECH_PHONE)
    speech = speech[:: 1 + len(speech) // _SAMPLE]

    def scatter(chunk: np.ndarray) -> tuple[Doubles, Doubles]:
        frames = data.frames.take(picks[chunk], axis=0)
        precisions = -2 * model.average_rows(frames, senones[chunk])[:, model.dim :]
        return weighted_scatters(frames, precisions), model.statistics(frames, senones[chunk])[0]

    by_senone = speech[frames_by_senone(senones[speech], model.tree.size)[0]]
    quadratic, stats = np.zeros((model.dim,) * 3), np.zeros(model.rows.shape)
    chunks = np.array_split(by_senone, 1 + len(speech) // (2 * _CHUNK))
    for more_quadratic, more_stats in ordered_map(scatter, chunks, data.jobs):
        quadratic, stats = quadratic + more_quadratic, stats + more_stats
    # With sums s over n frames, Σ (x − μ)(x − μ)ᵀ = Σ x·xᵀ − s·sᵀ/n + n·(μ − s/n)(μ − s/n)ᵀ.
    counts, gaussians = stats[:, -1:] + 1e-9, model.gaussians
    centres, weights = stats[:, : model.dim] / counts, counts / gaussians.variances
    vectors = np.vstack((centres, gaussians.means - centres)).astype(np.float32)
    quadratic += weighted_scatters(vectors, np.vstack((-weights, weights)).astype(np.float32))
    return maximise_rows(np.eye(model.dim), len(speech), quadratic, np.zeros((model.dim,) * 2))
