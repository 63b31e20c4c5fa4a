"""Lining up the transcripts of each task word by word, as ROVER does (Fiscus, 1997).

Tasks of like size go through the edit-distance table side by side, which is as quick as a
compiled loop and needs no compiler to start.
"""

from collections.abc import Iterator

import numpy as np

from bam.arrays import Floats, Longs, offsets_of, ranges

BATCH_CELLS = 1 << 21
_INSERT, _MATCH, _SKIP = range(3)


def line_up(words: Longs, lengths: Longs, counts: Longs) -> tuple[Longs, Longs]:
    """The slot of each word within its task, and each task's number of slots.

    `words` holds all transcripts end to end, `lengths` cuts it into transcripts, and `counts` cuts
    those into tasks. A task's transcripts join in their order, so the best should be first.
    """
    firsts, starts = offsets_of(counts)[:-1], offsets_of(lengths)
    slots, sizes = np.zeros(len(words), np.int64), np.zeros(len(counts), np.int64)
    for batch in _batches(np.maximum.reduceat(lengths, firsts)):
        own = ranges(firsts[batch], counts[batch])
        places = ranges(starts[own], lengths[own])
        task = np.repeat(np.repeat(np.arange(len(batch)), counts[batch]), lengths[own])
        turn = np.repeat(own - np.repeat(firsts[batch], counts[batch]), lengths[own])
        slots[places], sizes[batch] = _line_up_batch(words[places], task, turn, len(batch))
    return slots, sizes


def _batches(longest: Longs) -> Iterator[Longs]:
    order, done = np.argsort(-longest, kind="stable"), 0
    while done < len(order):
        size = max(1, BATCH_CELLS // (4 * (longest[order[done]] + 1) ** 2))
        yield order[done : done + size]
        done += size


def _line_up_batch(words: Longs, task: Longs, turn: Longs, tasks: int) -> tuple[Longs, Longs]:
    """Each word is of transcript number `turn` of its `task`."""
    kinds, kind = np.unique(task * (words.max(initial=0) + 1) + words, return_inverse=True)
    sizes = np.bincount(task[turn == 0], minlength=tasks)
    slots = np.zeros(len(words), np.int64)
    slots[turn == 0] = ranges(np.zeros_like(sizes), sizes)
    for now in np.flatnonzero(np.bincount(turn)[1:]) + 1:
        new = np.flatnonzero(turn == now)
        lengths = np.bincount(task[new], minlength=tasks)
        active, columns = lengths > 0, np.cumsum(lengths > 0) - 1
        old = np.flatnonzero((turn < now) & active[task])
        column, old_column = columns[task[new]], columns[task[old]]
        lengths, width = lengths[active], sizes[active].max()

        # The share of the earlier transcripts that have each word, or any word, in each slot.
        shares = np.zeros((len(kinds), width), np.float32)
        filled = np.zeros((len(lengths), width), np.float32)
        share = np.float32(1 / now)
        np.add.at(shares.ravel(), kind[old] * width + slots[old], share)
        np.add.at(filled.ravel(), old_column * width + slots[old], share)

        position = ranges(np.zeros_like(lengths), lengths)
        padded = np.zeros((lengths.max(), len(lengths)), np.int64)
        padded[position, column] = kind[new]
        moves = _best_moves(shares, padded, filled)
        word_places, slot_places, sizes[active] = _trace(moves, lengths, sizes[active])
        slots[new], slots[old] = word_places[position, column], slot_places[slots[old], old_column]
    return slots, sizes


def _best_moves(shares: Floats, words: Longs, filled: Floats) -> np.ndarray:
    """(words + 1, B, slots + 1) the last move of the cheapest way to each cell.

    A move costs the share of the earlier transcripts that it disagrees with. Each row holds
    e[i, s] = cost[i, s] − Σ filled[:s], so that skipping slots is a running minimum:
        e[i, s] = min(e[i−1, s] + 1, e[i−1, s−1] + 1 − shares[word, s] − filled[s], e[i, s−1])
    """
    moves = np.full((len(words) + 1, len(filled), filled.shape[1] + 1), _SKIP, np.int8)
    row, empty = np.zeros(moves.shape[1:], np.float32), 1 - filled
    for i, word in enumerate(words, 1):
        inserted = row + 1
        best = inserted.copy()
        np.minimum(row[:, :-1] + empty - shares[word], inserted[:, 1:], out=best[:, 1:])
        row = np.minimum.accumulate(best, axis=1)
        moves[i] = np.maximum((row < best) * np.int8(_SKIP), best < inserted)
    return moves


def _trace(moves: np.ndarray, lengths: Longs, sizes: Longs) -> tuple[Longs, Longs, Longs]:
    """The new slot of each word (words, B) and of each old slot (slots, B), and their number."""
    rows, tasks, columns = moves.shape
    # Places count back from the end. Row 0 takes the writes of those that have reached the start.
    word_places, slot_places = (np.zeros((size, tasks), np.int64) for size in (rows, columns))
    i, s, task, steps = lengths.copy(), sizes.copy(), np.arange(tasks), np.zeros(tasks, np.int64)
    while (going := (i + s) > 0).any():
        steps += going
        word_places[i, task] = slot_places[s, task] = steps
        move = moves[i, task, s]
        i -= move != _SKIP
        s -= (move != _INSERT) & going
    return steps - word_places[1:], steps - slot_places[1:], steps
