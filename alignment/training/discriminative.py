"""Boosted maximum mutual information (Povey and others, 2008).

It raises the likelihood of each transcript against that of its rivals in a lattice, and a rival
counts for more the more of its frames have the wrong phone.
"""

from dataclasses import dataclass, replace

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import Lexicon
from alignment.search.beam import Search, SearchOptions
from alignment.search.emissions import Emissions
from alignment.search.graph import decoding_graph
from alignment.search.lattice import Lattice
from alignment.training.examples import TrainingSet
from alignment.tree import PHONE
from bam.arrays import Doubles, Flags, Floats, Longs, ranges
from bam.estimation import VARIANCE_FLOOR
from bam.mixture import Mixture
from bam.parallel import ordered_map
from bam.phones import FIRST_SPEECH_PHONE, StatePath

ITERATIONS = 4
BOOST = 0.1
"""What a rival gains for each wrong frame."""
SMOOTHING = 100.0
"""The frames' worth of its previous self in each Gaussian."""
DAMPING = 2.0
"""And as much again for each frame that rivals gave it, times this."""
RIVALS = SearchOptions(beam=6.0, lattice_beam=6.0, max_active=1500, lm_weight=30.0)
"""Half of decoding's acoustic scale, since a model is too sure of its own training speech."""
_CHUNK_FRAMES = 40_000


@dataclass(frozen=True)
class _Contest:
    """Some utterances' rivals, and what the transcripts' alignments say of each emission."""

    emissions: Emissions
    true: Flags
    judged: Flags
    """Where a lattice lacks the truth altogether, the transcript is as likely to be at fault."""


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


def _contest(data: TrainingSet, chunk: Longs, search: Search) -> _Contest:
    lattices, starts = [], []
    truth = np.full(data.offsets[chunk[-1] + 1] - data.offsets[chunk[0]], -1)
    for i in chunk:
        lattice, path = search.lattice(data.frames_of(i), partial=True), data.paths[i]
        assert lattice and path
        lattices.append(replace(lattice, lm=lattice.lm + BOOST * _wrong_frames(lattice, path)))
        starts.append(data.offsets[i])
        truth[starts[-1] - starts[0] :][: lattice.times[-1]] = search.model.tree.label_frames(path)
    emissions = Emissions(search.model, lattices, starts)
    true = truth[emissions.picks - starts[0]] == emissions.senones
    return _Contest(emissions, true, np.isin(emissions.picks, emissions.picks[true], kind="table"))


def _wrong_frames(lattice: Lattice, path: StatePath) -> np.ndarray:
    """(L,) how many frames of each link of speech have another phone in the transcript's path."""
    lengths, phones = lattice.durations.sum(axis=1), lattice.triphones[:, PHONE]
    links = np.repeat(np.arange(len(lengths)), lengths)
    truth = np.repeat(path.phones, path.durations.sum(axis=1))
    wrong = phones[links] != truth[ranges(lattice.times[lattice.source], lengths)]
    return np.bincount(links, wrong, len(lengths)) * (phones >= FIRST_SPEECH_PHONE)


def _statistics(frames: Floats, model: AcousticModel, contest: _Contest) -> Doubles:
    """(2, G, 2D + 1) for the transcripts and for their rivals, less what the two share."""
    emissions = contest.emissions
    senones, picks = emissions.senones, emissions.picks
    rivals = emissions.rescored(model.log_likelihoods(frames, senones, picks))
    weights = (contest.true - emissions.occupancy(rivals, RIVALS.lm_weight)) * contest.judged
    sides = weights > 1e-3, weights < -1e-3
    return np.array(
        [model.statistics(frames, senones[s], picks[s], abs(weights[s]))[0] for s in sides]
    )


def _improve(data: TrainingSet, model: AcousticModel, contests: list[_Contest]) -> AcousticModel:
    """The extended Baum-Welch update: the statistics' difference, plus D frames of the model."""
    parts = ordered_map(lambda c: _statistics(data.frames, model, c), contests, data.jobs)
    right, rival = sum(parts, np.zeros((2, *model.rows.shape)))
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
