"""The embedded runner's sort: each chunk spills a sorted run, and each reducer merges its part.

A run is one file of four arrays: where each bucket's records and frames begin, the records'
headers, their ranks and their frames.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bam.arrays import Longs, offsets_of, ranges
from bam.mphone import FIELDS, nesting_order
from bam.storage import atomic_path
from mr.records import Records
from mr.spec import JobSpec

_HEADER = np.dtype([("key", "u2", FIELDS), ("total", "i4"), ("size", "i4")])
BATCH_FRAMES = 1 << 17
"""A reducer reads about this many frames at a time."""


class _Part(NamedTuple):
    """One bucket's part of a run, with the bytes where its ranks and frames begin."""

    path: str
    headers: np.ndarray
    ranks_at: int
    frames_at: int


def write_run(path: Path, records: Records, job: JobSpec) -> None:
    firsts = job.buckets_of(records.keys).searchsorted(np.arange(job.buckets + 1))
    bounds = np.column_stack([firsts, offsets_of(records.sizes)[firsts]])
    headers = np.empty(len(records.keys), _HEADER)
    headers["key"], headers["total"], headers["size"] = records.keys, records.totals, records.sizes
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.writelines(array.data for array in (bounds, headers, records.ranks, records.frames))


def merge_runs(paths: Sequence[Path], reducer: int, job: JobSpec) -> Iterator[Records]:
    """One reducer's records in nesting order, in batches. Those with one key are joined."""
    for bucket in range(reducer, job.buckets, job.reducers):
        yield from _merge([_open_part(path, bucket, job) for path in paths], job.dim)


def _merge(parts: Sequence[_Part], dim: int) -> Iterator[Records]:
    """Sort the bucket's headers, which are few, and then stream its frames, which may be many."""
    headers = np.frombuffer(b"".join(part.headers.data for part in parts), _HEADER)
    keys, totals, sizes = (headers[name].copy() for name in ("key", "total", "size"))
    offsets = offsets_of(sizes)
    part_offsets = offsets[offsets_of([len(part.headers) for part in parts])]

    order = nesting_order(keys)
    batches = offsets_of(sizes[order])[:-1] // BATCH_FRAMES
    for start, end in pairwise([*np.flatnonzero(np.diff(batches, prepend=-1)), len(order)]):
        # Runs are sorted too, so a batch is one stretch of each.
        batch = order[start:end]
        wanted = ranges(offsets[batch], sizes[batch])
        ranks, frames = _read(parts, part_offsets, wanted, dim)
        changes = (keys[batch[1:]] != keys[batch[:-1]]).any(axis=1)
        firsts = np.flatnonzero(np.append(True, changes))
        total, size = (np.add.reduceat(x[batch], firsts, dtype=np.int64) for x in (totals, sizes))
        yield Records(keys[batch[firsts]], total, size, ranks, frames)


def _open_part(path: Path, bucket: int, job: JobSpec) -> _Part:
    table = 16 * (job.buckets + 1)
    with path.open("rb", buffering=0) as file:
        rows = os.pread(file.fileno(), 32, 16 * bucket) + os.pread(file.fileno(), 16, table - 16)
        record, frame, end, _, records, frames = np.frombuffer(rows, np.int64).tolist()
        file.seek(table + record * _HEADER.itemsize)
        headers = np.frombuffer(file.read((end - record) * _HEADER.itemsize), _HEADER, end - record)
    ranks_at = table + records * _HEADER.itemsize
    return _Part(
        str(path), headers, ranks_at + 8 * frame, ranks_at + 8 * frames + 4 * job.dim * frame
    )


def _read(
    parts: Sequence[_Part], part_offsets: Longs, wanted: Longs, dim: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ranks and frames with these numbers, which count through the parts end to end."""
    owners = part_offsets.searchsorted(wanted, "right") - 1
    firsts = np.full(len(parts), part_offsets[-1])
    np.minimum.at(firsts, owners, wanted)
    places = offsets_of(np.bincount(owners, minlength=len(parts)))
    ranks, frames = np.empty(len(wanted), np.uint64), np.empty((len(wanted), dim), np.float32)
    rank_bytes, frame_bytes = (array.ravel().view(np.uint8).data for array in (ranks, frames))
    # This loop runs for every run and batch, so it keeps to plain integers and system calls.
    width, skips = 4 * dim, (firsts - part_offsets[:-1]).tolist()
    for part, skip, (start, end) in zip(parts, skips, pairwise(places.tolist()), strict=True):
        if start < end:
            file = os.open(part.path, os.O_RDONLY)
            try:
                os.preadv(file, [rank_bytes[8 * start : 8 * end]], part.ranks_at + 8 * skip)
                room = frame_bytes[width * start : width * end]
                if os.preadv(file, [room], part.frames_at + width * skip) != len(room):
                    raise EOFError(f"{part.path} is cut short")
            finally:
                os.close(file)
    picks = wanted + (places[:-1] - firsts)[owners]
    return ranks.take(picks), frames.take(picks, axis=0)
