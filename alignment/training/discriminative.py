"""Boosted maximum mutual information (Povey and others, 2008).

It raises the likelihood of each transcript against that of its rivals in a lattice, and a rival
counts for more the more of its frames have the wrong phone.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import Lexicon
from alignment.search.beam import Search, SearchOptions
from alignment.search.graph import decoding_graph
from alignment.search.lattice import Lattice
from alignment.training.examples import TrainingSet
from alignment.tree import PHONE
from bam.arrays import Doubles, Floats, Ints, Longs, offsets_of, ranges
from bam.estimation import VARIANCE_FLOOR
from bam.mixture import Mixture
from bam.parallel import ordered_map
from bam.phones import FIRST_SPEECH_PHONE

def X(n,d): return type(d)(os.environ.get(n,d))
ITERATIONS = X('MI',4)
BOOST = X('BOOST',0.1)
"""What a rival gains for each wrong frame."""
SMOOTHING = X('TAU',100.0)
"""The frames' worth of its previous self in each Gaussian."""
DAMPING = X('EE',2.0)
"""And as much again for each frame that rivals gave it, times this."""
RIVALS = SearchOptions(beam=X('MB',9.0), lattice_beam=X('MLB',6.0), max_active=1500, lm_weight=X('MW',15.0))
_CHUNK_FRAMES = 40_000


@dataclass(frozen=True)
class _Contest:
    """Some utterances' lattices, and the distinct (senone, frame) pairs that they score."""

    lattices: list[Lattice]
    fixed: Doubles
    """Each link's score apart from its emissions."""
    senones: Ints
    """(pairs,) in order."""
    picks: Longs
    """(pairs,)"""
    truth: np.ndarray
    """(pairs,) whether the transcript's alignment has that pair."""
    pairs: Ints
    """The pair for each frame of each link."""


def train_bmmi(data: TrainingSet, model: AcousticModel, lexicon: Lexicon) -> AcousticModel:
    """Sharpen a maximum-likelihood model that `data` is aligned with."""
    # A unigram lets in the rivals that a strong language model would hide.
    sentences = ([lexicon.words[word] for word in example.words] for example in data.examples)
    graph = decoding_graph(lexicon, estimate(sentences, KneserNeyOptions(order=1)))
    search = Search(graph, model, RIVALS)
    aligned = np.array([i for i, _ in data.aligned()])
    chunks = np.split(aligned, np.flatnonzero(np.diff(data.offsets[aligned] // _CHUNK_FRAMES)) + 1)
    contests = list(ordered_map(lambda chunk: _contest(data, chunk, search), chunks, data.jobs))
    for _ in range(ITERATIONS):
        model = _improve(data, model, contests)
    return model


def _contest(data: TrainingSet, chunk: Sequence[int], search: Search) -> _Contest:
    model, span = search.model, len(data.frames)
    lattices, fixed, codes, truths = [], [], [], []
    for i in chunk:
        lattice, path = search.lattice(data.frames_of(i), partial=True), data.paths[i]
        assert lattice and path
        lengths = lattice.durations.sum(axis=1)
        times = ranges(lattice.times[lattice.source], lengths)
        senones = np.repeat(model.tree.senones(lattice.triphones), lattice.durations.ravel())
        phones = np.repeat(lattice.triphones[:, PHONE], lengths)
        true_phones = np.repeat(path.phones, path.durations.sum(axis=1))
        wrong = (phones != true_phones[times]) & (phones >= FIRST_SPEECH_PHONE)
        transitions = model.transition_scores(lattice.triphones, lattice.durations) * lattice.sounds
        lattices.append(lattice)
        fixed.append(lattice.lm + transitions / RIVALS.lm_weight + BOOST * _sums(wrong, lengths))
        codes.append(senones * np.int64(span) + data.offsets[i] + times)
        own = np.arange(data.offsets[i], data.offsets[i + 1])
        truths.append(model.tree.label_frames(path) * np.int64(span) + own)
    distinct, pairs = np.unique(np.concatenate(codes), return_inverse=True)
    senones, picks = np.divmod(distinct, span)
    truth = np.isin(distinct, np.concatenate(truths), assume_unique=True)
    return _Contest(
        lattices, np.concatenate(fixed), senones.astype(np.int32), picks, truth, pairs.astype(np.int32)
    )


def _sums(values: np.ndarray, lengths: Longs) -> Doubles:
    """Of consecutive runs, which may be empty."""
    return np.diff(np.append(0, np.cumsum(values, dtype=np.float64))[offsets_of(lengths)])


def _statistics(frames: Floats, model: AcousticModel, contest: _Contest) -> Doubles:
    """(2, G, 2D + 1) for the transcripts and for their rivals, less what the two share."""
    c = contest
    lengths = np.concatenate([lattice.durations.sum(axis=1) for lattice in c.lattices])
    emissions = model.log_likelihoods(frames, c.senones, c.picks)
    scores = c.fixed + _sums(emissions[c.pairs], lengths) / RIVALS.lm_weight
    each = np.split(scores, np.cumsum([len(lattice.lm) for lattice in c.lattices])[:-1])
    posteriors = np.concatenate(list(map(Lattice.posteriors, c.lattices, each)))
    weights = c.truth - np.bincount(c.pairs, np.repeat(posteriors, lengths))
    # Where the lattice lacks the truth altogether, the transcript is as likely to be at fault.
    weights *= np.isin(c.picks, c.picks[c.truth], kind="table")
    sides = np.flatnonzero(weights > 1e-3), np.flatnonzero(weights < -1e-3)
    strength = abs(weights).astype(np.float32)
    return np.array(
        [model.statistics(frames, c.senones[s], c.picks[s], strength[s])[0] for s in sides]
    )


def _improve(data: TrainingSet, model: AcousticModel, contests: list[_Contest]) -> AcousticModel:
    """The extended Baum-Welch update: the statistics' difference, plus D frames of the old model."""
    right, rival = sum(ordered_map(lambda c: _statistics(data.frames, model, c), contests, data.jobs))
    old, dim, stats = model.gaussians, model.dim, right - rival
    count, first, second = stats[:, -1:], stats[:, :dim], stats[:, dim:-1]
    # About the old mean, with m and s the moments there, the new variance is positive if
    # σ²·D² + (s + count·σ²)·D + count·s − m² > 0.
    m, s = first - count * old.means, second - 2 * first * old.means + count * old.means**2
    a, b, c = old.variances, s + count * old.variances, count * s - m**2
    least = ((np.sqrt(np.maximum(b * b - 4 * a * c, 0)) - b) / (2 * a)).max(axis=1, keepdims=True)
    inertia = np.maximum(2 * least, DAMPING * rival[:, -1:] + SMOOTHING)
    step = m / (count + inertia)
    variances = np.maximum((s + inertia * a) / (count + inertia) - step**2, VARIANCE_FLOOR)
    return replace(model, rows=Mixture(old.weights, old.means + step, variances).rows)
