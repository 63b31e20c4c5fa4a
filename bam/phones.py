"""Phones, their positions in words, and paths through their HMM states."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from bam.arrays import Ints, Longs, offsets_of

SILENCE = 0
NOISE = 1
"""Spoken noise: the one phone of a word that the lexicon lacks."""
FIRST_SPEECH_PHONE = 2
"""A lexicon's own phones are numbered from here, so no spelling clashes with the two above."""

STATES = 3
"""Every phone is a left-to-right HMM of this many states. State `k` of phone `p` is `3p + k`."""


class Position(IntEnum):
    """Where a phone stands in its word. Silence and spoken noise are always `SINGLE`."""

    BEGIN = 0
    INSIDE = 1
    END = 2
    SINGLE = 3


@dataclass(frozen=True)
class StatePath:
    """Consecutive phones, and the frames spent in each of their states."""

    phones: Ints
    """(P,)"""
    positions: Ints
    """(P,) a `Position` each."""
    durations: Ints
    """(P, STATES), each at least 1."""
    start: int = 0
    """The frame where the first phone begins."""

    @property
    def word_spans(self) -> tuple[Longs, Longs]:
        """Each word's first phone, and the phone after its last."""
        spoken, single = self.phones != SILENCE, self.positions == Position.SINGLE
        firsts = spoken & (single | (self.positions == Position.BEGIN))
        lasts = spoken & (single | (self.positions == Position.END))
        return np.flatnonzero(firsts), np.flatnonzero(lasts) + 1

    @property
    def speech_frames(self) -> Longs:
        """The frames that are neither silence nor noise, counted from `start`."""
        speech = self.phones >= FIRST_SPEECH_PHONE
        return np.flatnonzero(np.repeat(speech, self.durations.sum(axis=1)))

    @property
    def boundaries(self) -> Ints:
        """(P + 1,) the frame where each phone begins, and where the last one ends."""
        return (self.start + offsets_of(self.durations.sum(axis=1))).astype(np.int32)
