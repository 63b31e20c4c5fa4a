"""Recognising one utterance for one user: with their voice profile and their word classes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation import fmllr
from alignment.adaptation.profile import Profile
from alignment.decoding import GUESS_ACTIVE, GUESS_BEAM
from alignment.features.mfcc import FRAME_RATE
from alignment.first_pass import FirstPass
from alignment.hypotheses import draw_list
from alignment.language.models import LanguageModel
from alignment.search.beam import Beams, Search, Sweep
from alignment.search.classes import Carrier, Fill, Filled
from alignment.search.fillers import Filler
from bam.arrays import Floats
from bam.kernels import BLOCK
from bam.nbest import NBest
from bam.weights import Weights
from serving.rescorer import Rescorer

_EDGE = 8
"""Frames at the edge of a piece of audio, which depend on what lies beyond it."""


@dataclass(frozen=True)
class Recognition:
    nbest: NBest
    """Empty if the search found no path."""
    fills: tuple[Fill, ...]
    """The classes in the best hypothesis."""


class Recogniser:
    """A first pass, or a rescorer with its own, and a language model. Threads may share it."""

    def __init__(
        self,
        model: FirstPass | Rescorer,
        lm: LanguageModel,
        weights: Weights = Weights(),
        beams: Beams = Beams(),
    ) -> None:
        self.rescorer = model.with_weights(weights) if isinstance(model, Rescorer) else None
        self.first_pass = model.first_pass if isinstance(model, Rescorer) else model
        self.weights, self.carrier = weights, Carrier(self.first_pass, lm, weights.lm_weight)
        self._full = beams.under(weights)
        self._rough = replace(self._full, beam=GUESS_BEAM, max_active=GUESS_ACTIVE, lattice_beam=0)

    def recognise(
        self,
        samples: Floats,
        profile: Profile | None = None,
        fillers: Mapping[str, Filler] = {},
        size: int = 10,
        name: str = "",
    ) -> Recognition:
        """The `size` best hypotheses for one channel in [-1, 1] at `first_pass.mfcc.rate`."""
        profile = profile or Profile.of_nobody(self.first_pass)
        frames = profile.frames_of(self.first_pass, self.first_pass.mfcc(samples))
        model = profile.model_of(self.first_pass)
        with self.carrier.filled(fillers) as filled:
            if guide := self.first_pass.unadapted:
                frames = _self_adapted(filled.search(guide, self._rough), model, frames)
            found = filled.search(model, self._full).lattice(frames, partial=True)
            if found is None:
                return Recognition(NBest(name, (), 0.0, ()), ())
            lattice, spellings = filled.spelled(found)
            if self.rescorer:
                nbest, best = self.rescorer.draw_list(name, frames, lattice, spellings, size)
            else:
                nbest, best = draw_list(name, lattice, spellings, self.weights, size)
            return Recognition(nbest, filled.fills(found, best))

    @contextmanager
    def listening(
        self, profile: Profile | None = None, fillers: Mapping[str, Filler] = {}
    ) -> Iterator[Listener]:
        """Partial results while audio arrives. `recognise` gives the final one."""
        profile = profile or Profile.of_nobody(self.first_pass)
        model = self.first_pass.unadapted or profile.model_of(self.first_pass)
        with self.carrier.filled(fillers) as filled:
            sweep = Sweep(filled.search(model, self._rough), filled.buffers)
            yield Listener(self.first_pass, profile, filled, sweep)


def _self_adapted(rough: Search, model: AcousticModel, frames: Floats) -> Floats:
    """Even a known voice varies with the day and the room, so each utterance adapts further."""
    if (lattice := rough.lattice(frames, partial=True)) is None:
        return frames
    path = lattice.route(lattice.best(lattice.scores(rough.options.lm_weight))).path
    return fmllr.apply(fmllr.estimate(model, [(frames, path)]), frames)


class Listener:
    """A narrow search that keeps up with the audio. Any thread may call it, one at a time."""

    def __init__(
        self, first_pass: FirstPass, profile: Profile, filled: Filled, sweep: Sweep
    ) -> None:
        self._first_pass, self._profile = first_pass, profile
        self._filled, self._sweep = filled, sweep
        self._hop = first_pass.mfcc.rate // FRAME_RATE
        self._pending = np.zeros(0, np.float32)
        self._total, self._count, self._text = np.zeros(first_pass.mfcc.cepstra), 0, ""

    def hear(self, samples: Floats) -> str:
        """The best guess so far, given the next samples."""
        self._pending = np.concatenate((self._pending, samples), dtype=np.float32)
        done = min(self._count, _EDGE)  # frames that are kept only as the context of the next
        ready = (len(self._pending) // self._hop - done - _EDGE) // BLOCK * BLOCK
        if ready > 0:
            cepstra, new = self._first_pass.mfcc(self._pending), slice(done, done + ready)
            self._total, self._count = self._total + cepstra[new].sum(axis=0), self._count + ready
            centre = self._profile.centre(self._total, self._count)
            self._sweep.advance(self._profile.frames_of(self._first_pass, cepstra, centre)[new])
            self._pending = self._pending[(new.stop - _EDGE) * self._hop :]
            self._text = " ".join(map(self._filled.spelling, self._sweep.words_so_far()))
        return self._text
