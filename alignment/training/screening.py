"""Finding the training utterances whose transcripts belong to other audio.

A full-sized model learns a wrong transcript by heart, and then finds that it fits. So the judge is
the first monophone model, which is too small for that. It compares the state that the transcript
gives each frame with the state that it would choose freely: an odd voice or a noisy room lowers
both scores, and a wrong transcript only the first.
"""

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.background import MISMATCH, UNALIGNED, median_and_deviation
from alignment.training.examples import TrainingSet
from bam.arrays import Floats
from bam.errors import Skip
from bam.phones import NOISE, SILENCE, STATES, StatePath

DEVIATIONS, RATIO = 5, 2
"""A wrong transcript's shortfall is so far above the median, and at least so many times it."""
_FRAMES = 200
"""Judged in each utterance, evenly spread."""


def find_mismatches(data: TrainingSet, monophones: AcousticModel) -> list[Skip]:
    """The originals that have no alignment, or one that falls far shorter than is usual."""

    def measure(i: int) -> float:
        path = data.paths[i] if data.examples[i].original else None
        return shortfall(monophones, data.frames_of(i), path) if path else np.inf

    shortfalls = np.array(data.each(measure))
    median, deviation = median_and_deviation(shortfalls[np.isfinite(shortfalls)])
    limit = max(median + DEVIATIONS * deviation, RATIO * median)
    return [
        Skip(example.id, MISMATCH.format(score=median - own) if own < np.inf else UNALIGNED)
        for example, own in zip(data.examples, shortfalls.tolist(), strict=True)
        if example.original and own > limit
    ]


def shortfall(monophones: AcousticModel, frames: Floats, path: StatePath) -> float:
    """The mean of `max_s log p(x | s) − log p(x | the path's state)`.

    It leaves out unknown words, and the frames that both sides take for silence.
    """
    picks, states = np.arange(0, len(frames), 1 + len(frames) // _FRAMES), len(monophones.loops)
    senones = np.arange(states, dtype=np.int32).repeat(len(picks))
    table = monophones.log_likelihoods(frames, senones, np.tile(picks, states)).reshape(states, -1)
    given, free = monophones.tree.label_frames(path)[picks], table.argmax(axis=0)
    heard = (given // STATES != SILENCE) | (free // STATES != SILENCE)
    gaps = table.max(axis=0) - table[given, np.arange(len(picks))]
    counted = gaps[heard & (given // STATES != NOISE)]
    return float(counted.sum()) / max(len(counted), 1)
