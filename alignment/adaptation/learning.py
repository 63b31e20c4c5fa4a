"""Learning a voice profile: each method is tried, and the best on held-out speech is kept."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, get_args

import numpy as np

from alignment.acoustic_model import AcousticModel, frames_by_senone
from alignment.adaptation import fmllr
from alignment.adaptation.means import MeanShifts
from alignment.adaptation.profile import Method, Profile
from alignment.first_pass import FirstPass
from alignment.language.lexicon import UNKNOWN
from alignment.search.forced import align
from alignment.search.graph import Graph, transcript_graphs
from bam.arrays import Flags, Floats, Ints, offsets_of, ranges

MARGIN = 0.02
"""The held-out log-likelihood a frame that a method must gain over each simpler one."""
MAX_FRAMES = 180_000
"""Only the last half hour is used."""
_FEWEST_FRAMES = 25


@dataclass(frozen=True)
class Sample:
    """An utterance to learn from."""

    id: str
    cepstra: Floats
    """Not normalised."""
    text: str
    confidences: Sequence[float] | None = None
    """Of each word, where the text is the recogniser's own."""

    @property
    def key(self) -> int:
        return zlib.crc32(f"{self.id} {self.text if self.confidences is None else ''}".encode())


@dataclass(frozen=True)
class Verdict:
    profile: Profile | None
    """None if nothing beat the present state of things."""
    gains: dict[Method, float]
    """Each method's held-out log-likelihood a frame, less the present one. Empty without enough
    new speech to test on."""


class _Labels(NamedTuple):
    """The senone of each frame of the samples, and how far it can be trusted."""

    senones: Ints
    weights: Floats

    def only(self, kept: Flags) -> _Labels:
        return _Labels(self.senones, self.weights * kept)


def learn_profile(
    first_pass: FirstPass,
    samples: Sequence[Sample],
    present: Profile | None = None,
    method: Method | None = None,
) -> Verdict:
    """A profile from one voice's samples, oldest first, if it beats the `present` one or none.

    By default the method is the most elaborate that the speech can bear.
    """
    if present is None or present.first_pass_digest != first_pass.digest:
        present = Profile.of_nobody(first_pass)
    later = np.cumsum([0, *(len(sample.cepstra) for sample in samples[:0:-1])])[::-1]
    samples = [sample for sample, after in zip(samples, later, strict=False) if after < MAX_FRAMES]
    if not samples:
        return Verdict(None, {})
    learner, lengths = _Learner(first_pass, samples), [len(s.cepstra) for s in samples]
    held = _hold_out(~np.isin([sample.key for sample in samples], present.heard), lengths)

    labels = learner.label(learner.blank, first_pass.unadapted or first_pass.model)
    first = learner.transformed(labels.only(~held), "cma")
    labels = learner.label(first, first_pass.model)
    if np.count_nonzero(labels.weights * held) < _FEWEST_FRAMES:
        return Verdict(None, {})
    baseline = learner.score(present, labels.only(held))
    gains = {
        trial.method: learner.score(trial, labels.only(held)) - baseline
        for trial in learner.trials(labels.only(~held), [method] if method else get_args(Method))
    }
    best, bar = None, MARGIN
    for name, gain in gains.items():
        if gain > bar:
            best, bar = name, gain + MARGIN
    return Verdict(next(learner.trials(labels, [best])) if best else None, gains)


def _hold_out(fresh: Flags, lengths: Sequence[int]) -> Flags:
    """The frames of every fourth fresh sample, or of too few samples their third quarter."""
    if fresh.sum() >= 4:
        return np.repeat(fresh & (fresh.cumsum() % 4 == 0), lengths)
    frames = np.repeat(fresh, lengths)
    return frames & (4 * frames.cumsum() // max(int(frames.sum()), 1) == 2)


class _Learner:
    def __init__(self, first_pass: FirstPass, samples: Sequence[Sample]) -> None:
        self.first_pass, self.samples = first_pass, samples
        cepstra = np.concatenate([sample.cepstra for sample in samples])
        heard, nobody = np.array([sample.key for sample in samples]), Profile.of_nobody(first_pass)
        self.blank = replace(nobody, frames=len(cepstra), mean=cepstra.mean(axis=0), heard=heard)
        self._plain = self._untransformed(self.blank)
        self._cuts = offsets_of([len(sample.cepstra) for sample in samples])[1:-1]
        lexicon = first_pass.guessing_vocabulary.covering(sample.text for sample in samples)
        self._words = [lexicon.encode(sample.text)[1] for sample in samples]
        self._graphs = list(transcript_graphs(lexicon, self._words))

    def label(self, profile: Profile, aligner: AcousticModel) -> _Labels:
        """By aligning the frames of a profile that was made from `blank`."""
        frames = np.split(fmllr.apply(profile.transform, self._plain), self._cuts)
        each = zip(self.samples, self._words, self._graphs, frames, strict=True)
        # A voice that the model does not know yet fits badly, so only an adapted pass judges.
        parts = [self._label(*one, aligner, judge=profile is not self.blank) for one in each]
        return _Labels(*map(np.concatenate, zip(*parts, strict=True)))

    def transformed(self, labels: _Labels, method: Method) -> Profile:
        used = labels.weights > 0
        data = self._plain[used], labels.senones[used], labels.weights[used]
        shape: fmllr.Shape = method if method in ("offset", "diagonal") else "full"
        transform = fmllr.fit(self.first_pass.model, *data, shape=shape)
        return replace(self.blank, method=method, transform=transform.astype(np.float32))

    def trials(self, labels: _Labels, methods: Sequence[Method]) -> Iterator[Profile]:
        """A profile for each method. Those that move means build on one full transform."""
        full = cache(lambda: self.transformed(labels, "cma"))
        shifts = cache(lambda: self._shifts(full(), labels))
        for method in methods:
            match method:
                case "offset" | "diagonal":
                    yield self.transformed(labels, method)
                case "cma":
                    yield full()
                case "mllr":
                    yield replace(full(), method=method, shifts=shifts().regressed_only())
                case "map":
                    yield replace(full(), method=method, shifts=shifts())

    def score(self, profile: Profile, labels: _Labels) -> float:
        """The weighted mean of `log p(A·x + b | senone) + log |A|`."""
        picks, model = np.flatnonzero(labels.weights), profile.model_of(self.first_pass)
        picks = picks[frames_by_senone(labels.senones[picks], len(model.loops))[0]]
        plain = self._plain if profile.mean is self.blank.mean else self._untransformed(profile)
        frames = fmllr.apply(profile.transform, plain[picks])
        scores = model.log_likelihoods(frames, labels.senones[picks], np.arange(len(picks)))
        jacobian = np.linalg.slogdet(profile.transform[:, :-1])[1]
        return float(np.average(scores, weights=labels.weights[picks]) + jacobian)

    def _shifts(self, profile: Profile, labels: _Labels) -> MeanShifts:
        picks, frames = np.flatnonzero(labels.weights), fmllr.apply(profile.transform, self._plain)
        data = frames, labels.senones[picks], picks, labels.weights[picks]
        return self.first_pass.mean_adapter.shifts(self.first_pass.model.statistics(*data)[0])

    def _untransformed(self, profile: Profile) -> Floats:
        """The frames of all samples, less the profile's cepstral mean."""
        return np.concatenate([profile.centred(self.first_pass, s.cepstra) for s in self.samples])

    def _label(
        self,
        sample: Sample,
        words: Ints,
        graph: Graph,
        frames: Floats,
        aligner: AcousticModel,
        judge: bool,
    ) -> _Labels:
        route, weights = align(graph, aligner, frames), np.zeros(len(frames), np.float32)
        if not route or (judge and self.first_pass.background.judge(sample.id, frames, route)):
            return _Labels(np.zeros(len(frames), np.int32), weights)
        starts, ends = route.path.boundaries[np.array(route.path.word_spans)]
        sure = sample.confidences if len(sample.confidences or ()) == len(words) else None
        trust = (words != UNKNOWN) * (1.0 if sure is None else np.asarray(sure))
        weights[ranges(starts, ends - starts)] = np.repeat(trust, ends - starts)
        return _Labels(self.first_pass.model.tree.label_frames(route.path), weights)
