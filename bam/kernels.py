"""Likelihoods and EM statistics of diagonal mixtures, as blocked products on `[x, x², 1]`.

A Gaussian is a row `[μ/σ², −1/(2σ²), c]`, so that `log w·N(x) = row · [x, x², 1]`. A mixture is
a range of rows. Its statistics `Σ γ·[x, x², 1]` have the same layout. Frames are scored a block
at a time, one frame a lane, against four Gaussians at once.
"""

import threading
from typing import NamedTuple

import numpy as np

from bam.arrays import Doubles, Floats, Longs
from bam.simd import (
    LANES,
    Vector,
    aligned_zeros,
    exp,
    fma,
    kernel,
    load,
    log,
    maximum,
    splat,
    store,
)

BLOCK = LANES
TILE = 2 * BLOCK
"""Frames whose statistics add up in single precision, before they join the total in double."""
_NEVER = -1e30


def to_blocks(frames: Floats) -> Floats:
    """(T, D) frames as (⌈T / BLOCK⌉, D, BLOCK), padded with zeros."""
    blocks = aligned_zeros(-(-len(frames) // BLOCK), frames.shape[1], BLOCK)
    _transpose(np.ascontiguousarray(frames, np.float32), blocks)
    return blocks


@kernel
def _transpose(frames: Floats, blocks: Floats) -> None:
    for t in range(len(frames)):
        for d in range(frames.shape[1]):
            blocks[t // BLOCK, d, t % BLOCK] = frames[t, d]


@kernel
def _score_four(rows: Floats, g: int, last: int, block: Floats) -> tuple[Vector, ...]:
    """`log w·N(x)` under Gaussians g to g + 3. Those from `last` on never occur."""
    dim = len(block)
    a, b = rows[g], rows[min(g + 1, last - 1)]
    c, d = rows[min(g + 2, last - 1)], rows[min(g + 3, last - 1)]
    sum_a = splat(a[2 * dim])
    sum_b = splat(b[2 * dim] if g + 1 < last else _NEVER)
    sum_c = splat(c[2 * dim] if g + 2 < last else _NEVER)
    sum_d = splat(d[2 * dim] if g + 3 < last else _NEVER)
    for i in range(dim):
        x, j = load(block, i * BLOCK), np.uint64(dim + i)
        sum_a = fma(fma(splat(a[j]), x, splat(a[i])), x, sum_a)
        sum_b = fma(fma(splat(b[j]), x, splat(b[i])), x, sum_b)
        sum_c = fma(fma(splat(c[j]), x, splat(c[i])), x, sum_c)
        sum_d = fma(fma(splat(d[j]), x, splat(d[i])), x, sum_d)
    return sum_a, sum_b, sum_c, sum_d


@kernel
def score_block(rows: Floats, first: int, last: int, block: Floats, out: Floats) -> None:
    """`out[:BLOCK]` = the log-likelihoods of a (D, BLOCK) block under `rows[first:last]`."""
    peak, total = splat(_NEVER), splat(0)
    for g in range(first, last, 4):
        a, b, c, d = _score_four(rows, g, last, block)
        top = maximum(maximum(maximum(a, b), maximum(c, d)), peak)
        four = (exp(a - top) + exp(b - top)) + (exp(c - top) + exp(d - top))
        peak, total = top, fma(total, exp(peak - top), four)
    store(out, 0, peak + log(total))


class Workspace(NamedTuple):
    """One thread's room for a tile of frames."""

    block: Floats  # (D, BLOCK)
    moments: Floats  # (TILE, 2D + 1 padded to whole vectors)
    posteriors: Floats  # (G + 3, TILE)
    likelihoods: Floats  # (BLOCK,)
    sums: Floats  # (4, as moments)


_thread = threading.local()


def workspace(dim: int, components: int) -> Workspace:
    """This thread's room, for mixtures of up to `components` Gaussians."""
    room = getattr(_thread, "room", None)
    if room is None or len(room.block) != dim or len(room.posteriors) < components + 3:
        width = -(-(2 * dim + 1) // LANES) * LANES
        shapes = (dim, BLOCK), (TILE, width), (components + 3, TILE), (BLOCK,), (4, width)
        room = _thread.room = Workspace(*(aligned_zeros(*shape) for shape in shapes))
    return room


@kernel
def _gather(frames: Floats, picks: Longs, block: Floats) -> None:
    for t in range(len(picks)):
        frame = frames[picks[t]]
        for d in range(len(frame)):
            block[d, t] = frame[d]


@kernel
def score_frames(rows: Floats, frames: Floats, picks: Longs, room: Workspace, out: Floats) -> None:
    """`out[i]` = the log-likelihood of `frames[picks[i]]`."""
    for start in range(0, len(picks), BLOCK):
        some = picks[start : start + BLOCK]
        _gather(frames, some, room.block)
        score_block(rows, np.int64(0), len(rows), room.block, room.likelihoods)
        for t in range(len(some)):
            out[start + t] = room.likelihoods[t]


@kernel
def _posteriors(rows: Floats, frames: Floats, picks: Longs, column: int, room: Workspace) -> float:
    """Put γ of a block of picked frames in `room.posteriors[:, column:]`; sum their likelihoods."""
    block, gamma = room.block, room.posteriors
    _gather(frames, picks, block)
    peak, total = splat(_NEVER), splat(0)
    for g in range(0, len(rows), 4):
        four = _score_four(rows, g, len(rows), block)
        for k in range(4):
            store(gamma, (g + k) * TILE + column, four[k])
            peak = maximum(peak, four[k])
    for at in range(column, len(rows) * TILE, TILE):
        share = exp(load(gamma, at) - peak)
        store(gamma, at, share)
        total = total + share
    scale = splat(1) / total
    for at in range(column, len(rows) * TILE, TILE):
        store(gamma, at, load(gamma, at) * scale)
    store(room.likelihoods, 0, peak + log(total))
    likelihood = 0.0
    for t in range(len(picks)):
        likelihood += room.likelihoods[t]
    return likelihood


@kernel
def _add_products(count: int, room: Workspace, stats: Doubles) -> None:
    """`stats += posteriors[:, :count] @ moments[:count]`"""
    gamma, moments, sums = room.posteriors, room.moments, room.sums
    width = moments.shape[1]
    for g in range(0, len(stats), 4):
        for column in range(0, width, LANES):
            a = b = c = d = splat(0)
            for t in range(count):
                x = load(moments, t * width + column)
                a, b = fma(splat(gamma[g, t]), x, a), fma(splat(gamma[g + 1, t]), x, b)
                c, d = fma(splat(gamma[g + 2, t]), x, c), fma(splat(gamma[g + 3, t]), x, d)
            store(sums, column, a)
            store(sums, width + column, b)
            store(sums, 2 * width + column, c)
            store(sums, 3 * width + column, d)
        for k in range(min(4, len(stats) - g)):
            total, part = stats[g + k], sums[k]
            for i in range(len(total)):
                total[i] += part[i]


@kernel
def accumulate(
    rows: Floats, frames: Floats, picks: Longs, weights: Floats, room: Workspace, stats: Doubles
) -> float:
    """The E-step: add `Σ weight·γ·[x, x², 1]` over `frames[picks]` to `stats`.

    `weights` goes with `picks`. Returns the unweighted log-likelihood of those frames.
    """
    dim, likelihood = frames.shape[1], 0.0
    for start in range(0, len(picks), TILE):
        tile = picks[start : start + TILE]
        for t in range(len(tile)):
            frame, weight = frames[tile[t]], weights[start + t]
            linear, square = room.moments[t], room.moments[t, dim:]
            for d in range(dim):
                linear[d] = weight * frame[d]
            for d in range(dim):
                square[d] = linear[d] * frame[d]
            square[dim] = weight
        for column in range(0, len(tile), BLOCK):
            likelihood += _posteriors(rows, frames, tile[column : column + BLOCK], column, room)
        _add_products(len(tile), room, stats)
    return likelihood


@kernel
def average_rows(rows: Floats, frames: Floats, picks: Longs, room: Workspace, out: Floats) -> None:
    """`out[t] = Σ γ·[μ/σ², −1/(2σ²)]` for each t of `picks`: what feature transforms fit to."""
    for start in range(0, len(picks), BLOCK):
        some = picks[start : start + BLOCK]
        _posteriors(rows, frames, some, np.int64(0), room)
        for i in range(out.shape[1]):
            mean = splat(0)
            for g in range(len(rows)):
                mean = fma(splat(rows[g, i]), load(room.posteriors, g * TILE), mean)
            store(room.moments, i * BLOCK, mean)
        columns = room.moments.flat
        for t in range(len(some)):
            row = out[some[t]]
            for i in range(len(row)):
                row[i] = columns[i * BLOCK + t]
