"""Log-likelihoods of aligned speech under a back-off acoustic model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from bam.arrays import Doubles, Floats, Ints, Longs
from bam.errors import InputError
from bam.kernels import BLOCK, score_block, to_blocks
from bam.keytable import KeyTable
from bam.mphone import Keys, backoff_chains, extract, orders_of, phone_keys, state_keys
from bam.phones import STATES, StatePath
from bam.store import Store, rows_at


@dataclass(frozen=True)
class ScoringOptions:
    """How the mixtures along a back-off chain make one likelihood."""

    longest_match: bool = False
    """Use only the longest M-phone that the model has, instead of interpolating down the chain."""
    smoothing: float = 30.0
    """An M-phone of n frames has weight n / (n + smoothing), and its back-off has the rest."""
    backoff_cost: float = 0.0
    """With longest match, what a frame's log-likelihood loses for each order backed off."""

    def __post_init__(self) -> None:
        if not (0 <= self.smoothing < math.inf and 0 <= self.backoff_cost < math.inf):
            raise InputError("The smoothing or back-off cost is out of range", "Give 0 or more")


DEFAULTS = ScoringOptions()


def score_paths(
    store: Store, frames: Floats, paths: Sequence[StatePath], options: ScoringOptions = DEFAULTS
) -> Doubles:
    """The log-likelihood of each path through the (T, D) frames, from one batch look-up.

    A path gets NaN if the model lacks one of its states even at order 0.
    """
    if not paths:
        return np.zeros(0)
    segments = extract(paths, store.manifest.order, store.manifest.word_positions)
    scores = _score(store, frames, segments.keys, segments.starts, segments.durations, options)
    return np.bincount(segments.paths, scores, len(paths)).astype(np.float64)


def score_triphones(
    store: Store,
    frames: Floats,
    left: Ints,
    phones: Ints,
    positions: Ints,
    right: Ints,
    starts: Ints,
    durations: Ints,
    options: ScoringOptions = DEFAULTS,
) -> Doubles:
    """The log-likelihood of each lattice arc, at order 1 at most, or NaN as in `score_paths`.

    The arrays have an entry an arc, and `durations` is (n, STATES). At the edge of the utterance,
    `left` or `right` is negative.
    """
    centres = positions if store.manifest.word_positions else None
    keys = phone_keys(phones, centres, left[:, None], right[:, None])
    return _score(store, frames, keys, starts.astype(np.int64), durations, options)


def _score(
    store: Store,
    frames: Floats,
    keys: Keys,
    starts: Longs,
    durations: Ints,
    options: ScoringOptions,
) -> Doubles:
    """The log-likelihood of each phone, given its first state's key."""
    if not len(keys):
        return np.zeros(0)
    if frames.shape[1] != store.manifest.dim:
        raise InputError(
            f"The frames have {frames.shape[1]} dimensions, and the model {store.manifest.dim}",
            "Use the first pass that the model was trained with",
        )
    if starts.min() < 0 or durations.min() < 1 or (starts + durations.sum(1)).max() > len(frames):
        raise ValueError("every state must take at least one of the given frames")

    contexts = KeyTable(keys)
    states = state_keys(contexts.distinct)
    orders = orders_of(states)
    mphones, chains = backoff_chains(states, int(orders.max()))
    found = store.lookup(mphones)
    log_weights = _chain_weights(found.counts[chains], orders, options)
    return _accumulate(
        to_blocks(frames),
        np.argsort(starts),
        starts,
        np.ascontiguousarray(durations, np.int32),
        contexts.inverse,
        np.ascontiguousarray(chains),
        np.ascontiguousarray(log_weights),
        found.addresses,
        found.sizes,
    )


def _chain_weights(counts: Longs, orders: Longs, options: ScoringOptions) -> Doubles:
    """(n, M + 1) the log of each order's share in the likelihood of each state."""
    levels = np.arange(counts.shape[1])
    present = (counts > 0) & (levels <= orders[:, None])
    # p(k) = w(k) p(x | order k) + (1 - w(k)) p(k - 1), and longest match is w = 1.
    smoothing = 0.0 if options.longest_match else options.smoothing
    weights = np.divide(counts, counts + smoothing, out=np.zeros(counts.shape), where=present)
    weights[:, 0] = present[:, 0]
    weights[:, :-1] *= np.cumprod(1 - weights[:, :0:-1], axis=1)[:, ::-1]
    weights[~present[:, 0]] = 0
    log_weights = np.log(weights, out=np.full(counts.shape, -np.inf), where=weights > 0)
    if options.longest_match:
        log_weights -= options.backoff_cost * (orders[:, None] - levels)
    return log_weights


@numba.njit(cache=True, nogil=True)
def _accumulate(
    blocks: Floats,
    by_start: Longs,
    starts: Longs,
    durations: Ints,
    contexts: Longs,
    chains: Longs,
    log_weights: Doubles,
    addresses: Longs,
    sizes: Longs,
) -> Doubles:
    """Sweep the frames once, adding to every phone that is under way.

    A mixture is scored a block at a time and a state a frame at a time, when first needed.
    """
    width = 2 * blocks.shape[1] + 1
    totals = np.zeros(len(starts))
    mixture_scores = np.empty((len(sizes), BLOCK), np.float32)
    mixture_block = np.full(len(sizes), -1)
    state_scores, state_frame = np.empty(len(chains)), np.full(len(chains), -1)
    active, live, begun = np.empty(len(starts), np.int64), 0, 0
    for frame in range(len(blocks) * BLOCK):
        block, lane = frame // BLOCK, frame % BLOCK
        while begun < len(starts) and starts[by_start[begun]] == frame:
            active[live] = by_start[begun]
            live, begun = live + 1, begun + 1
        kept = 0
        for place in range(live):
            phone = active[place]
            step, end = 0, starts[phone] + durations[phone, 0]
            while end <= frame:
                step += 1
                end += durations[phone, step]
            state = STATES * contexts[phone] + step
            if state_frame[state] != frame:
                score = np.nan
                for order in range(chains.shape[1]):
                    if log_weights[state, order] == -np.inf:
                        continue
                    entry = chains[state, order]
                    if mixture_block[entry] != block:
                        rows = rows_at(addresses[entry], sizes[entry], width)
                        score_block(rows, 0, len(rows), blocks[block], 4, mixture_scores[entry])
                        mixture_block[entry] = block
                    term = log_weights[state, order] + mixture_scores[entry, lane]
                    score = term if np.isnan(score) else np.logaddexp(score, term)
                state_scores[state], state_frame[state] = score, frame
            totals[phone] += state_scores[state]
            if step < STATES - 1 or frame + 1 < end:
                active[kept] = phone
                kept += 1
        live = kept
    return totals
