"""The reduce step: records in nesting order in, a mixture for each frequent M-phone out."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

import numpy as np

from bam.arrays import Floats
from bam.estimation import estimate_mixture
from bam.mphone import PACKED, packed_order
from bam.shard import Entry
from mr.records import Record
from mr.sampling import FrameCache
from mr.spec import JobSpec


def reduce_records(records: Iterable[Record], job: JobSpec) -> Iterator[Entry]:
    """Estimate the mixtures of one or more whole partitions."""
    for key, count, frames in gather_frames(records, job):
        mixture = estimate_mixture(frames, count, zlib.crc32(key), job.options.estimation)
        yield Entry(key, count, mixture.rows)


def gather_frames(records: Iterable[Record], job: JobSpec) -> Iterator[tuple[bytes, int, Floats]]:
    """The key, true count and sorted sample of each M-phone that is to get a mixture."""
    options = job.options.estimation
    caches = [FrameCache(options.max_frames) for _ in range(job.options.order + 1)]
    for key, same_key in groupby(records, attrgetter("key")):
        # All that back off to this M-phone came just before it, and left their frames here.
        order = packed_order(key)
        cache = caches[order]
        for record in same_key:
            cache.add(record.total, record.ranks, record.frames)

        if order == 0:
            # There is nothing to back off to, so any number of frames will do.
            ranks, frames = cache.sample()
            limit = np.uint64(job.bare_limits[int.from_bytes(key[: PACKED.itemsize])])
            yield key, cache.count, frames[: max(1, ranks.searchsorted(limit, "right"))]
        elif cache.count >= options.min_frames:
            yield key, cache.count, cache.sample()[1]

        # The M-phone is closed, and its frames pass down. Order 0 has its own.
        if order > 1:
            caches[order - 1].absorb(cache)
        cache.clear()
