"""Mel-frequency cepstral coefficients, a frame every 10 ms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft

from bam.arrays import Floats
from bam.simd import kernel

FRAME_RATE = 100
_PRE_EMPHASIS = np.float32(0.97)
_LOWEST_HERTZ = 20
_LIFTER = 22
_FULL_SCALE = np.float32(32768)
_BATCH = 256
"""Frames transformed at once: few enough to stay in the cache."""


@dataclass(frozen=True)
class Mfcc:
    """Frame `t` is a 25 ms window centred on the time `t + ½`, so frames span the recording."""

    rate: int = 16000
    cepstra: int = 13
    filters: int = 23
    dither: float = 1.0
    """The deviation of added noise, in steps of 16-bit audio. It keeps digital silence finite."""

    def __call__(self, samples: Floats, seed: int = 0) -> Floats:
        """(T, cepstra) for samples in [-1, 1]. `seed` fixes the dither."""
        count = max(1, (len(samples) * FRAME_RATE + self.rate // 2) // self.rate)
        length = len(self._window)
        signal = np.pad(samples.astype(np.float32, copy=False), length, mode="symmetric")
        _scale_and_dither(signal, np.float32(self.dither), np.uint32(seed % 2**32))
        starts = (2 * np.arange(count) + 1) * self.rate // (2 * FRAME_RATE) + length - length // 2
        energies = np.empty((count, self.filters), np.float32)
        windows = np.zeros((min(count, _BATCH), 2 * len(self._mel_filters)), np.float32)
        power = np.empty((len(windows), len(self._mel_filters)), np.float32)
        for first in range(0, count, _BATCH):
            batch = starts[first : first + _BATCH]
            _cut_windows(signal, batch, self._window, windows)
            _square(scipy.fft.rfft(windows[: len(batch)]).view(np.float32), power)
            np.matmul(power[: len(batch)], self._mel_filters, out=energies[first : first + _BATCH])
        return np.log(np.maximum(energies, np.finfo(np.float32).eps)) @ self._cosines

    @cached_property
    def _window(self) -> Floats:
        return (np.hanning(self.rate // 40) ** 0.85).astype(np.float32)

    @cached_property
    def _mel_filters(self) -> Floats:
        """(FFT bins below the Nyquist frequency, filters): triangles, evenly spaced in mels."""
        size = 1 << (len(self._window) - 1).bit_length()
        mels = np.log1p(np.arange(size // 2) * self.rate / size / 700)
        low, high = np.log1p(np.array([_LOWEST_HERTZ, self.rate / 2]) / 700)
        peaks, step = np.linspace(low, high, self.filters + 2, retstep=True)
        return np.maximum(0, 1 - abs(mels[:, None] - peaks[1:-1]) / step).astype(np.float32)

    @cached_property
    def _cosines(self) -> Floats:
        """(filters, cepstra): the DCT, liftered."""
        lifter = 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(self.cepstra) / _LIFTER)
        cosines = scipy.fft.dct(np.eye(self.filters), norm="ortho")[:, : self.cepstra]
        return (cosines * lifter).astype(np.float32)


@kernel
def _scale_and_dither(signal: Floats, deviation: np.float32, seed: np.uint32) -> None:
    step = deviation * np.float32(12**0.5 / 2**32)
    for i in range(len(signal)):
        bits = np.uint32((np.uint32(i) + seed) * np.uint32(0x9E3779B1))
        bits = np.uint32((bits ^ (bits >> np.uint32(15))) * np.uint32(0x85EBCA6B))
        bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
        signal[i] = signal[i] * _FULL_SCALE + np.float32(np.int32(bits)) * step


@kernel
def _cut_windows(signal: Floats, starts: np.ndarray, window: Floats, out: Floats) -> None:
    for t in range(len(starts)):
        samples, row = signal[starts[t] : starts[t] + len(window)], out[t]
        total = np.int32(0)
        for i in range(len(window)):
            total = np.int32(total + np.int32(samples[i] * np.float32(16)))
        offset = np.float32(total / 16 / len(window) * (1 - _PRE_EMPHASIS))
        for i in range(len(window) - 1):  # the window is zero at its first sample
            row[i + 1] = (samples[i + 1] - _PRE_EMPHASIS * samples[i] - offset) * window[i + 1]


@kernel
def _square(spectra: Floats, power: Floats) -> None:
    for t in range(len(spectra)):
        parts, row = spectra[t], power[t]
        for i in range(len(row)):
            row[i] = parts[2 * i] * parts[2 * i] + parts[2 * i + 1] * parts[2 * i + 1]
