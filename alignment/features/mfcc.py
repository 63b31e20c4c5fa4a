"""Mel-frequency cepstral coefficients, a frame every 10 ms."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from alignment.features.spectra import cepstra_of
from bam.arrays import Floats

FRAME_RATE = 100
_LOWEST_HERTZ = 20
_LIFTER = 22


@dataclass(frozen=True)
class Mfcc:
    """Frame `t` is a 25 ms window centred on the time `t + ½`, so frames span the recording."""

    rate: int = 16000
    """Samples a second, a multiple of 1,000."""
    cepstra: int = 13
    filters: int = 23
    dither: float = 1.0
    """The deviation of added noise, in steps of 16-bit audio. It keeps digital silence finite."""

    def __call__(self, samples: Floats, seed: int = 0, speed: float = 1.0) -> Floats:
        """(T, cepstra) for samples in [-1, 1], as if played at `speed`. `seed` fixes the dither."""
        hop = round(self.rate * speed / FRAME_RATE)
        window, filters, cosines = _analysis(self, hop)
        count = max(1, (len(samples) + hop // 2) // hop)
        before = len(window) // 2 - hop // 2
        signal = np.pad(np.asarray(samples, np.float32), (before, len(window)), mode="symmetric")
        return cepstra_of(signal, count, hop, window, filters, cosines, self.dither, seed)


@cache
def _analysis(mfcc: Mfcc, hop: int) -> tuple[Floats, Floats, Floats]:
    """The window, the (filters, FFT bins) triangles, and the (cepstra, filters) liftered DCT.

    To play audio faster is to take it for audio of a higher rate, with a longer hop and window.
    """
    window = np.hanning(hop * 5 // 2) ** 0.85
    size = 1 << (len(window) - 1).bit_length()
    mels = np.log1p(np.arange(size // 2) * hop * FRAME_RATE / size / 700)
    low, high = np.log1p(np.array([_LOWEST_HERTZ, mfcc.rate / 2]) / 700)
    peaks, step = np.linspace(low, high, mfcc.filters + 2, retstep=True)
    triangles = np.maximum(0, 1 - abs(mels - peaks[1:-1, None]) / step)
    orders = np.arange(mfcc.cepstra)[:, None]
    cosines = np.cos(np.pi / mfcc.filters * orders * (np.arange(mfcc.filters) + 0.5))
    cosines *= np.sqrt(np.where(orders, 2, 1) / mfcc.filters)
    cosines *= 1 + _LIFTER / 2 * np.sin(np.pi * orders / _LIFTER)
    return window.astype(np.float32), triangles.astype(np.float32), cosines.astype(np.float32)
