"""The MFCC kernels. Each lane of a vector works through its own stretch of the signal.

A library FFT takes one frame at a time, and here costs several times as much as all of this.
"""

from functools import cache

import numpy as np

from bam.arrays import Floats, Longs
from bam.simd import LANES, aligned_zeros, fma, kernel, load, log, maximum, splat, store

_PRE_EMPHASIS = 0.97
_FULL_SCALE = np.float32(32768)
_LEAST_ENERGY = float(np.finfo(np.float32).eps)
_FRAMES_A_LANE = 12
"""At a time: few enough for the samples to stay in the cache."""


def cepstra_of(
    signal: Floats,
    count: int,
    hop: int,
    window: Floats,
    filters: Floats,
    cosines: Floats,
    dither: float,
    seed: int,
) -> Floats:
    """(count, cepstra), where frame t begins at `signal[t·hop]`."""
    bins = filters.shape[1]
    cepstra = np.empty((count, len(cosines)), np.float32)
    _cepstra(
        signal, hop, np.float32(dither), np.uint32(seed % 2**32), window, *_fourier(bins),
        filters, (filters > 0).argmax(axis=1), cosines,
        aligned_zeros(_FRAMES_A_LANE * hop + len(window), LANES), aligned_zeros(2 * bins, LANES),
        aligned_zeros(len(filters) + 1, LANES), cepstra,
    )  # fmt: skip
    return cepstra


@cache
def _fourier(bins: int) -> tuple[Floats, Longs]:
    """`exp(−iπk / bins)` as (bins, 2), and each k with its bits reversed."""
    turns = np.exp(-1j * np.pi * np.arange(bins) / bins).astype(np.complex64)
    reversal = np.arange(bins).reshape((2,) * (bins.bit_length() - 1)).T.ravel()
    return turns.view(np.float32).reshape(bins, 2), reversal


@kernel
def _cepstra(
    signal: Floats,
    hop: int,
    dither: np.float32,
    seed: np.uint32,
    window: Floats,
    turns: Floats,
    reversal: Longs,
    filters: Floats,
    lowest: Longs,
    cosines: Floats,
    lanes: Floats,
    spectrum: Floats,
    energies: Floats,
    out: Floats,
) -> None:
    for first in range(0, len(out), _FRAMES_A_LANE * LANES):
        steps = min(_FRAMES_A_LANE, -((first - len(out)) // LANES))
        _deal(
            signal, first * hop, steps * hop, dither, seed, lanes[: (steps - 1) * hop + len(window)]
        )
        for step in range(steps):
            _windowed(lanes[step * hop :], window, reversal, spectrum)
            _transform(spectrum, turns)
            _powers(spectrum, turns)
            for f in range(len(filters)):
                energy, k = splat(0), lowest[f]
                while k < len(turns) and filters[f, k] > 0:
                    energy = fma(splat(filters[f, k]), load(spectrum, 2 * k * LANES), energy)
                    k += 1
                store(energies, f * LANES, log(maximum(energy, splat(_LEAST_ENERGY))))
            for c in range(len(cosines)):
                cepstrum = splat(0)
                for f in range(len(filters)):
                    cepstrum = fma(splat(cosines[c, f]), load(energies, f * LANES), cepstrum)
                store(energies, len(filters) * LANES, cepstrum)
                for lane in range(min(LANES, -((first + step - len(out)) // steps))):
                    out[first + lane * steps + step, c] = energies[len(filters), lane]


@kernel
def _deal(
    signal: Floats, start: int, stride: int, dither: np.float32, seed: np.uint32, lanes: Floats
) -> None:
    """`lanes[i, lane] = signal[start + lane·stride + i]`, scaled, plus a hash of that index."""
    for tile in range(0, len(lanes), 128):
        rows = lanes[tile : tile + 128]
        for lane in range(LANES):
            samples = signal[start + lane * stride + tile :][: len(rows)]
            for i in range(len(samples)):
                rows[i, lane] = samples[i]
    step = dither * np.float32(12**0.5 / 2**32)
    for i in range(len(lanes)):
        row, base = lanes[i], np.uint32(seed + np.uint32(start + i))
        for lane in range(len(row)):
            bits = np.uint32((base + np.uint32(lane) * np.uint32(stride)) * np.uint32(0x9E3779B1))
            bits = np.uint32((bits ^ (bits >> np.uint32(15))) * np.uint32(0x85EBCA6B))
            bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
            row[lane] = row[lane] * _FULL_SCALE + np.float32(np.int32(bits)) * step


@kernel
def _windowed(samples: Floats, window: Floats, reversal: Longs, spectrum: Floats) -> None:
    """Remove the offset, pre-emphasise, and lay pairs of samples out as `_transform` wants them."""
    total = splat(0)
    for i in range(len(window)):
        total = total + load(samples, i * LANES)
    offset, previous = total * splat((1 - _PRE_EMPHASIS) / len(window)), splat(0)
    for i in range(len(spectrum)):
        value = splat(0)
        if i < len(window):
            sample = load(samples, i * LANES)
            value = (fma(previous, splat(-_PRE_EMPHASIS), sample) - offset) * splat(window[i])
            previous = sample
        store(spectrum, (2 * reversal[i >> 1] + (i & 1)) * LANES, value)


@kernel
def _transform(z: Floats, turns: Floats) -> None:
    """A radix-2 FFT in place, of complex numbers in pairs of rows and in bit-reversed order."""
    half = 1
    while half < len(turns):
        stride = len(turns) // half
        for group in range(0, len(turns), 2 * half):
            for k in range(half):
                turn = turns[k * stride]
                cos, sin = splat(turn[0]), splat(turn[1])
                a, b = 2 * (group + k) * LANES, 2 * (group + k + half) * LANES
                real = load(z, b) * cos - load(z, b + LANES) * sin
                imaginary = fma(load(z, b), sin, load(z, b + LANES) * cos)
                x, y = load(z, a), load(z, a + LANES)
                store(z, a, x + real)
                store(z, a + LANES, y + imaginary)
                store(z, b, x - real)
                store(z, b + LANES, y - imaginary)
        half *= 2


@kernel
def _powers(z: Floats, turns: Floats) -> None:
    """Row 2k becomes the real signal's power at k > 0.

    With z the transform of even + i·odd samples,
    `2X_k = (z_k + z*_{n−k}) − i·turn_k·(z_k − z*_{n−k})`.
    """
    for k in range(1, len(turns) // 2 + 1):
        a, b = 2 * k * LANES, 2 * (len(turns) - k) * LANES
        even_real, even_imaginary = load(z, a) + load(z, b), load(z, a + LANES) - load(z, b + LANES)
        odd_real, odd_imaginary = load(z, a + LANES) + load(z, b + LANES), load(z, b) - load(z, a)
        cos, sin = splat(turns[k, 0]), splat(turns[k, 1])
        real, imaginary = (
            odd_real * cos - odd_imaginary * sin,
            fma(odd_real, sin, odd_imaginary * cos),
        )
        x, y = even_real + real, even_imaginary + imaginary
        store(z, a, fma(x, x, y * y) * splat(0.25))
        x, y = even_real - real, even_imaginary - imaginary
        store(z, b, fma(x, x, y * y) * splat(0.25))
