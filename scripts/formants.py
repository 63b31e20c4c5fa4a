"""A formant synthesiser: glottal pulses and noise, shaped frame by frame in the spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from bam.arrays import Doubles, Floats, Longs, offsets_of

DIFFICULTY = 2.0
"""Scales the background noise, and how far each sound strays from its target.

Triphones trained on five minutes get about 2% of the words wrong at 1, and 13% at 2.
"""

RATE = 16_000
HOP = 160
PAUSE = "_"

# A row is a steady stretch of a phone: milliseconds, three formants in Hz, the loudness of the
# voice and of friction, and the centre of the friction in Hz. Stops and diphthongs have two.
_TARGETS = """
_  250  500 1500 2500  0   0   3000
IY 110  280 2250 2950  1   0   3000;  IH  80  400 1950 2550  1   0   3000
EH  90  540 1800 2480  1   0   3000;  AE 130  670 1700 2400  1   0   3000
AA 130  730 1100 2450  1   0   3000;  AO 130  570  850 2420  1   0   3000
UH  80  440 1050 2250  1   0   3000;  UW 110  310  900 2250  1   0   3000
AH  70  600 1250 2450  1   0   3000;  ER 120  480 1350 1690  1   0   3000
EY  70  480 1900 2500  1   0   3000;  EY  60  330 2200 2750  .8  0   3000
AY  90  700 1200 2500  1   0   3000;  AY  60  400 1950 2550  .8  0   3000
OY  90  550  850 2400  1   0   3000;  OY  70  380 1900 2500  .8  0   3000
AW  90  700 1350 2500  1   0   3000;  AW  70  430  950 2350  .8  0   3000
OW  70  540 1050 2350  1   0   3000;  OW  60  400  820 2300  .8  0   3000
W   60  300  650 2200  .6  0   3000;  Y   60  260 2150 3050  .6  0   3000
R   60  340 1100 1450  .7  0   3000;  L   70  350 1000 2900  .6  0   3000
M   70  250 1000 2150  .3  0   3000;  N   70  250 1600 2650  .3  0   3000
NG  80  250 2050 2450  .3  0   3000;  HH  60  500 1500 2500  0   .1  1500
F   90  340 1050 2100  0   .05 4000;  V   60  250 1050 2100  .2  .04 4000
TH  90  320 1400 2600  0   .05 6500;  DH  50  270 1400 2600  .2  .04 6500
S  100  320 1500 2650  0   .3  5500;  Z   80  250 1500 2650  .2  .2  5500
SH 100  300 1900 2700  0   .35 3000
CH  50  300 1900 2700  0   0   3000;  CH  70  300 1900 2700  0   .35 3000
JH  40  250 1900 2700  .1  0   3000;  JH  50  260 1900 2700  .2  .25 3000
P   50  350  900 2150  0   0    900;  P   40  350  900 2150  0   .15  900
B   50  200  900 2150  .1  0    900;  B   20  250  900 2150  .3  .1   900
T   40  350 1700 2650  0   0   4200;  T   40  350 1700 2650  0   .25 4200
D   40  200 1700 2650  .1  0   4200;  D   20  250 1700 2650  .3  .15 4200
K   50  320 2000 2400  0   0   2100;  K   40  320 2000 2400  0   .25 2100
G   50  200 2000 2400  .1  0   2100;  G   20  250 2000 2400  .3  .15 2100
"""
_ROWS = [row.split() for row in _TARGETS.replace(";", "\n").strip().splitlines()]
_STRETCHES = {
    phone: np.array([row[1:] for row in _ROWS if row[0] == phone], float) for phone, *_ in _ROWS
}
_SPREAD = np.array([0.2, 0.06, 0.06, 0.04, 0.2, 0.3, 0.1])
"""The relative standard deviation of each column."""

# The gain at each frequency bin (columns) of a resonance at every `_STEP` Hz (rows).
_STEP = 10
_BINS = np.linspace(0, RATE / 2, HOP + 1, dtype=np.float32)
_PEAKS = np.arange(_STEP, RATE // 2, _STEP, dtype=np.float32)[:, None]
_FORMANT = _PEAKS**2 / np.hypot(_PEAKS**2 - _BINS**2, _BINS * (90 + 0.04 * _PEAKS))
_FRICTION = 1 / (1 + ((_BINS - _PEAKS) / (300 + 0.15 * _PEAKS)) ** 2)
_WINDOW = np.sin(np.pi * (np.arange(2 * HOP, dtype=np.float32) + 0.5) / (2 * HOP))
_NOISE = np.random.default_rng(0).standard_normal((4096, 2 * HOP + 2), "f").view(np.complex64)
"""Spectra of white noise. Drawing rows is much quicker than drawing numbers."""


@dataclass(frozen=True)
class Voice:
    pitch: float
    """In Hz."""
    formant_scale: float
    """Higher for a shorter vocal tract."""
    tempo: float
    noise: float
    channel: Floats
    """The microphone's gain at each frequency bin."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Voice:
        height = rng.random()
        ripples = np.cos(np.outer(np.pi * _BINS / _BINS[-1], np.arange(4)))
        return cls(
            pitch=90 * 2.3**height * rng.uniform(0.9, 1.1),
            formant_scale=0.95 + 0.18 * height + rng.uniform(-0.03, 0.03),
            tempo=rng.uniform(0.85, 1.2),
            noise=DIFFICULTY * rng.uniform(0.01, 0.03),
            channel=np.exp(ripples @ rng.uniform(-0.3, 0.3, 4)).astype(np.float32),
        )


def speak(
    phones: Sequence[str], voice: Voice, rng: np.random.Generator
) -> tuple[NDArray[np.int16], Longs]:
    """The samples, and the sample where each phone begins and where the last one ends."""
    stretches = [_STRETCHES[phone] for phone in phones]
    targets = np.concatenate(stretches)
    targets *= np.exp(DIFFICULTY * _SPREAD * rng.standard_normal(targets.shape))
    lengths = np.maximum(np.rint(targets[:, 0] * RATE / (1000 * HOP * voice.tempo)), 2).astype(int)

    # The tongue undershoots towards the sounds around it, and then takes time to travel.
    formants = gaussian_filter1d(targets[:, 1:4], 0.5, axis=0)
    formants = gaussian_filter1d(np.repeat(formants, lengths, axis=0), 1.8, axis=0)
    sources = gaussian_filter1d(np.repeat(targets[:, 4:], lengths, axis=0), 0.6, axis=0)
    voicing, friction, centre = sources.astype(np.float32).T

    spectra = _pulses(len(formants), voice.pitch, rng)
    tract = _gains(_FORMANT, voice.formant_scale * np.array([3500, 4500])).prod(axis=0)
    tract = np.outer(voicing, tract * (1 + (_BINS / 3000) ** 6) / np.hypot(1, _BINS / 600))
    for track in formants.T:
        tract *= _gains(_FORMANT, voice.formant_scale * track)
    hiss = _gains(_FRICTION, voice.formant_scale * centre) * (3 * friction[:, None])
    hiss += 3 * voice.noise / np.hypot(1, _BINS / 2000)
    spectra *= tract
    spectra += hiss * _NOISE[rng.integers(len(_NOISE), size=len(hiss))]
    spectra *= voice.channel

    frames = fft.irfft(spectra) * _WINDOW
    frames[1:, :HOP] += frames[:-1, HOP:]
    samples = np.roll(frames[:, :HOP], -HOP // 2) * 6000
    boundaries = HOP * offsets_of(lengths)[offsets_of(list(map(len, stretches)))]
    return samples.clip(-32768, 32767).astype(np.int16).ravel(), boundaries


def _gains(table: Floats, hertz: Doubles | Floats) -> Floats:
    return table.take((hertz / _STEP).astype(int) - 1, axis=0, mode="clip")


def _pulses(frames: int, pitch: float, rng: np.random.Generator) -> NDArray[np.complex64]:
    """The short-time spectra of a pulse train whose pitch wavers and falls."""
    time = np.arange(frames + 1)
    contour = 1.1 - 0.2 * time / frames + 0.06 * np.sin(time / 12 + rng.uniform(0, 2 * np.pi))
    cycles = np.cumsum(pitch * contour * HOP / RATE)
    train = np.zeros((frames + 1, HOP), np.float32)
    train.flat[np.interp(np.arange(cycles[-1]), cycles, HOP * time).astype(int)] = 1
    return fft.rfft(np.hstack((train[:-1], train[1:])) * _WINDOW)
