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
    above,
    aligned_zeros,
    exp,
    fma,
    inlined,
    kernel,
    load,
    log,
    lowest_bit,
    maximum,
    prefetch,
    splat,
    store,
)

BLOCK = LANES
TILE = 64
"""Frames whose posteriors are held at once: as many as a mask has bits."""
_BATCH = 16 * TILE
"""Frames whose statistics add up in single precision, before they join the total in double."""
_NEGLIGIBLE = 5e-5
"""Most Gaussians are less likely than this against a frame's best, and take no share of it."""
_SPAN = 3 * LANES
_NEVER = -1e30
NO_BLOCKS = np.zeros((0, 0, BLOCK), np.float32)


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
def _score_four(rows: Floats, g: int, last: int, block: Floats, coming: int) -> tuple[Vector, ...]:
    """`log w·N(x)` under Gaussians g to g + 3. Those from `last` on never occur.

    Meanwhile the four rows from `coming` on are brought into the cache.
    """
    dim = len(block)
    a, b = rows[g], rows[min(g + 1, last - 1)]
    c, d = rows[min(g + 2, last - 1)], rows[min(g + 3, last - 1)]
    sum_a = splat(a[2 * dim])
    sum_b = splat(b[2 * dim] if g + 1 < last else _NEVER)
    sum_c = splat(c[2 * dim] if g + 2 < last else _NEVER)
    sum_d = splat(d[2 * dim] if g + 3 < last else _NEVER)
    for i in range(dim):
        prefetch(rows, coming * rows.shape[1] + 8 * i)
        x, j = load(block, i * BLOCK), np.uint64(dim + i)
        sum_a = fma(fma(splat(a[j]), x, splat(a[i])), x, sum_a)
        sum_b = fma(fma(splat(b[j]), x, splat(b[i])), x, sum_b)
        sum_c = fma(fma(splat(c[j]), x, splat(c[i])), x, sum_c)
        sum_d = fma(fma(splat(d[j]), x, splat(d[i])), x, sum_d)
    return sum_a, sum_b, sum_c, sum_d


@kernel
def score_block(
    rows: Floats, first: int, last: int, block: Floats, coming: int, out: Floats
) -> None:
    """`out[:BLOCK]` = the log-likelihoods of a (D, BLOCK) block under `rows[first:last]`.

    A row takes as long to come from memory as to use, so those from `coming` on are asked for now.
    """
    peak, total = splat(_NEVER), splat(0)
    for g in range(first, last, 4):
        a, b, c, d = _score_four(rows, g, last, block, coming + g - first)
        top = maximum(maximum(maximum(a, b), maximum(c, d)), peak)
        four = (exp(a - top) + exp(b - top)) + (exp(c - top) + exp(d - top))
        peak, total = top, fma(total, exp(peak - top), four)
    store(out, 0, peak + log(total))


class Workspace(NamedTuple):
    """One thread's room for a tile of frames."""

    block: Floats  # (D, BLOCK)
    moments: Floats  # (TILE, 2D padded to whole spans)
    shares: Floats  # (G + 3, TILE) each Gaussian's likelihood over that of the frame's best
    scales: Floats  # (TILE,) what turns shares into posteriors
    likelihoods: Floats  # (BLOCK,)
    sums: Floats  # (G, as moments)
    masks: np.ndarray  # (G,) the frames of which each Gaussian has more than a negligible share


_thread = threading.local()


def workspace(dim: int, components: int) -> Workspace:
    """This thread's room, for mixtures of up to `components` Gaussians."""
    room = getattr(_thread, "room", None)
    if room is None or len(room.block) != dim or len(room.masks) < components:
        size, width = components, -(-2 * dim // _SPAN) * _SPAN
        shapes = (dim, BLOCK), (TILE, width), (size + 3, TILE), (TILE,), (BLOCK,), (size, width)
        floats = [aligned_zeros(*shape) for shape in shapes]
        room = _thread.room = Workspace._make([*floats, np.zeros(size, np.uint64)])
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
        score_block(rows, np.int64(0), len(rows), room.block, np.int64(4), room.likelihoods)
        for t in range(len(some)):
            out[start + t] = room.likelihoods[t]


@kernel
def _share(rows: Floats, block: Floats, count: int, column: int, room: Workspace) -> float:
    """Fill the tile from `column` on for a block of `count` frames, and sum their likelihoods."""
    shares, peak, total = room.shares, splat(_NEVER), splat(0)
    for g in range(0, len(rows), 4):
        four = _score_four(rows, g, len(rows), block, g + 4)
        for k in range(4):
            store(shares, (g + k) * TILE + column, four[k])
            peak = maximum(peak, four[k])
    present = np.uint64((1 << count) - 1)
    for g in range(len(rows)):
        share = exp(load(shares, g * TILE + column) - peak)
        store(shares, g * TILE + column, share)
        total = total + share
        mask = (above(share, splat(_NEGLIGIBLE)) & present) << np.uint64(column)
        room.masks[g] = room.masks[g] | mask if column else mask
    store(room.scales, column, splat(1) / total)
    store(room.likelihoods, 0, peak + log(total))
    likelihood = 0.0
    for t in range(count):
        likelihood += room.likelihoods[t]
    return likelihood


@inlined
def _add_tile(room: Workspace, stats: Doubles) -> None:
    """`sums += γ @ moments`, over the posteriors that are not negligible. Counts go to `stats`."""
    moments, sums, width = room.moments, room.sums, room.moments.shape[1]
    for column in range(0, width, _SPAN):
        for g in range(len(stats)):
            mask, to, count = room.masks[g], g * width + column, np.float32(0)
            a, b, c = load(sums, to), load(sums, to + LANES), load(sums, to + 2 * LANES)
            while mask:
                t = lowest_bit(mask)
                mask &= mask - np.uint64(1)
                gamma, at = room.shares[g, t] * room.scales[t], np.int64(t) * width + column
                count += gamma
                a = fma(splat(gamma), load(moments, at), a)
                b = fma(splat(gamma), load(moments, at + LANES), b)
                c = fma(splat(gamma), load(moments, at + 2 * LANES), c)
            store(sums, to, a)
            store(sums, to + LANES, b)
            store(sums, to + 2 * LANES, c)
            stats[g, -1] += count * (column == 0)


@kernel
def accumulate(
    rows: Floats,
    frames: Floats,
    picks: Longs,
    weights: Floats,
    blocks: Floats,
    room: Workspace,
    stats: Doubles,
) -> float:
    """The E-step: add `Σ weight·γ·[x, x², 1]` over `frames[picks]` to `stats`.

    `weights` goes with `picks`. `blocks` is `to_blocks(frames[picks])` if that is at hand, and
    `NO_BLOCKS` otherwise. Returns the unweighted log-likelihood of those frames.
    """
    dim, likelihood = frames.shape[1], 0.0
    for start in range(0, len(picks), TILE):
        tile = picks[start : start + TILE]
        for column in range(0, len(tile), BLOCK):
            some = tile[column : column + BLOCK]
            if not len(blocks):
                _gather(frames, some, room.block)
            block = blocks[(start + column) // BLOCK] if len(blocks) else room.block
            likelihood += _share(rows, block, len(some), column, room)
        for t in range(len(tile)):
            room.scales[t] *= weights[start + t]
            _fill_moments(frames, tile[t], room.moments, t)
        _add_tile(room, stats)
        if (start + TILE) % _BATCH == 0 or start + TILE >= len(picks):
            for g in range(len(stats)):
                total, part = stats[g], room.sums[g]
                for i in range(2 * dim):
                    total[i] += part[i]
                part[:] = 0
    return likelihood


@inlined
def _fill_moments(frames: Floats, frame: int, moments: Floats, t: int) -> None:
    """`moments[t, : 2D] = [x, x²]`. The last vector overlaps the one before it."""
    dim, to = frames.shape[1], t * moments.shape[1]
    if dim < LANES:
        for d in range(dim):
            moments[t, d], moments[t, dim + d] = frames[frame, d], frames[frame, d] ** 2
        return
    for start in range(0, dim, LANES):
        d = min(start, dim - LANES)
        x = load(frames, frame * dim + d)
        store(moments, to + d, x)
        store(moments, to + dim + d, x * x)


@kernel
def average_rows(rows: Floats, frames: Floats, picks: Longs, room: Workspace, out: Floats) -> None:
    """`out[t] = Σ γ·[μ/σ², −1/(2σ²)]` for each t of `picks`: what feature transforms fit to."""
    for start in range(0, len(picks), BLOCK):
        some = picks[start : start + BLOCK]
        _gather(frames, some, room.block)
        _share(rows, room.block, len(some), np.int64(0), room)
        for t in range(len(some)):
            out[some[t]] = 0
        for g in range(len(rows)):
            mask, row = room.masks[g], rows[g]
            while mask:
                lane = lowest_bit(mask)
                mask &= mask - np.uint64(1)
                gamma, mean = room.shares[g, lane] * room.scales[lane], out[some[lane]]
                for i in range(len(mean)):
                    mean[i] += gamma * row[i]
