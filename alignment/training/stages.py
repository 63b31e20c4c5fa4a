"""The maximum-likelihood stages. Each alternates alignment with EM, while its mixtures grow."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.language.lexicon import Lexicon
from alignment.language.transducers import positions_in
from alignment.training.examples import Example, TrainingSet
from alignment.training.projections import lda, mllt
from alignment.training.reestimation import reestimate
from alignment.tree import Tree
from bam.arrays import ranges
from bam.estimation import EstimationOptions
from bam.mixture import Mixture
from bam.phones import SILENCE, STATES, Position, StatePath

CONTEXT, DIM = 4, 48
"""LDA sees this many frames on each side, and keeps this many dimensions."""
Between = Callable[[TrainingSet, AcousticModel], AcousticModel]


def sizing(beta: float, iterations: int = 5) -> EstimationOptions:
    """A senone of n frames gets `beta·n^0.3` Gaussians, as an M-phone does."""
    return EstimationOptions(beta=beta, iterations=iterations, max_frames=20_000, smoothing=15.0)


def train_monophones(data: TrainingSet, lexicon: Lexicon) -> AcousticModel:
    """From a flat start: every state of a transcript begins with an equal share of the frames."""
    data.set_paths([_even_path(example, lexicon) for example in data.examples])
    model = reestimate(data, Tree.of_monophones(len(lexicon.phones)), sizing(0.01, 1))
    for beta in [0.01] * 4 + np.geomspace(0.15, 0.9, 12).tolist():
        data.align(model)
        model = reestimate(data, model, sizing(beta, 3))
    return model


def _even_path(example: Example, lexicon: Lexicon) -> StatePath | None:
    firsts = lexicon.word_offsets[example.words]
    lengths = lexicon.phone_offsets[firsts + 1] - lexicon.phone_offsets[firsts]
    phones = lexicon.phone_ids[ranges(lexicon.phone_offsets[firsts], lengths)]
    phones = np.pad(phones, 1, constant_values=SILENCE)
    positions = np.pad(positions_in(lengths), 1, constant_values=Position.SINGLE)
    states, frames = STATES * len(phones), len(example.cepstra)
    durations = np.diff(np.arange(states + 1) * frames // states).astype(np.int32)
    return StatePath(phones, positions, durations.reshape(-1, STATES)) if states <= frames else None


def grow(
    data: TrainingSet,
    start: Tree | AcousticModel,
    beta: float,
    rounds: int,
    between: Between | None = None,
) -> AcousticModel:
    """Grow mixtures to their full size, with `rounds` new alignments and `between` after each."""
    sizes = np.minimum(np.geomspace(beta / 4, beta * 1.3, 3 * rounds + 2), beta).tolist()
    model = reestimate(data, start, sizing(sizes[0]))
    for step, size in enumerate(sizes[1:]):
        model = reestimate(data, model, sizing(size))
        if step % 3 == 0 and step < 3 * rounds:
            data.align(model)
            model = between(data, model) if between else model
    return model


def learn_projection(data: TrainingSet, tree: Tree, *, hlda: bool) -> AcousticModel:
    """Move aligned data to LDA+MLLT features, and return a small model of them."""
    data.project(lda(data, tree, CONTEXT, DIM, hlda=hlda))
    model = rotate(data, reestimate(data, tree, sizing(0.3, 3)))
    for beta in (0.5, 0.7):
        model = rotate(data, reestimate(data, model, sizing(beta, 3)))
    return model


def rotate(data: TrainingSet, model: AcousticModel) -> AcousticModel:
    """One step of MLLT, applied to the data and to the model's means."""
    turn, old = mllt(data, model), model.gaussians
    data.project(turn @ data.projection)
    return replace(model, rows=Mixture(old.weights, old.means @ turn.T, old.variances).rows)


def adapt(data: TrainingSet, model: AcousticModel) -> AcousticModel:
    """One step of fMLLR for every speaker group."""
    data.adapt(model)
    return model
