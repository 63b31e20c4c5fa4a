"""The map step: aligned speech in, a record for each M-phone out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bam.arrays import Floats, Longs, offsets_of, ranges
from bam.mphone import STATE, backoff_chains, extract, nesting_order, state_keys
from bam.phones import StatePath
from mr.records import Records
from mr.sampling import Ranks, frame_ranks, rank_limit
from mr.spec import JobSpec


class Speech(NamedTuple):
    """An utterance's (T, D) frames, and paths through all or some of them."""

    id: str
    frames: Floats
    paths: Sequence[StatePath]


def map_speech(speech: Sequence[Speech], job: JobSpec) -> Records:
    """The records of one chunk: one an M-phone, by bucket and then in nesting order."""
    lengths = [len(utterance.frames) for utterance in speech]
    frames = np.concatenate([utterance.frames for utterance in speech], dtype=np.float32)
    ranks = frame_ranks([utterance.id for utterance in speech], lengths)
    paths = [
        replace(path, start=path.start + offset)
        for utterance, offset in zip(speech, offsets_of(lengths).tolist(), strict=False)
        for path in utterance.paths
    ]

    # Every state on the paths has a maximal M-phone, and a chain of back-off M-phones.
    segments = extract(paths, job.options.order, job.options.word_positions)
    keys, chains = backoff_chains(state_keys(segments.keys), job.options.order)

    # Records are partitioned by central triphone, and sorted in nesting order.
    order = nesting_order(keys, job.buckets_of(keys))
    keys, chains = keys[order], order.argsort()[chains]

    # A frame goes to its maximal M-phone, and none goes to those that it backs off to.
    times = ranges(segments.starts, segments.durations.sum(axis=1))
    maximal, bare = (np.repeat(chains[:, k], segments.durations.ravel()) for k in (-1, 0))
    has_context = maximal != bare
    totals = np.bincount(np.concatenate([maximal[has_context], bare]), minlength=len(keys))

    # But order 0 spans partitions, so it gets a sample of its own.
    sampled = _bare_sample(ranks[times], keys[bare, STATE].astype(np.int64), job)
    carriers = np.concatenate([maximal[has_context], bare[sampled]])
    carried = np.concatenate([times[has_context], times[sampled]])[carriers.argsort()]
    sizes = np.bincount(carriers, minlength=len(keys))
    return Records(keys, totals, sizes, ranks[carried], frames.take(carried, axis=0))


def _bare_sample(ranks: Ranks, states: Longs, job: JobSpec) -> Longs:
    """The frames within their state's limit. A state with none sends its frame of least rank."""
    least = np.full(len(job.bare_limits), rank_limit(1), np.uint64)
    np.minimum.at(least, states, ranks)
    return np.flatnonzero(ranks <= np.maximum(np.array(job.bare_limits, np.uint64), least)[states])
