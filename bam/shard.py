"""One immutable HDF5 file of a model: some M-phones, their counts and their mixtures."""

import hashlib
import io
import mmap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from bam.arrays import Floats
from bam.errors import InputError
from bam.folder import damaged, write_named
from bam.mphone import FIELDS, MAX_ORDER, PACKED, orders_of
from bam.storage import Location, open_binary

VERSION = 1
"""Of the shards and their manifest."""
INDEX = np.dtype([("key", "<u2", FIELDS), ("count", "<i8"), ("size", "<i8")])
BLOCK_ROWS = 64
"""Gaussians under one checksum."""
SHARD_BYTES = 64 << 20
"""A writer starts a new shard after this many bytes, which bounds its memory."""


class Entry(NamedTuple):
    """One M-phone of a model."""

    key: bytes
    """Its packed key."""
    frames: int
    """The number of training frames that it had."""
    rows: Floats
    """Its mixture's rows."""


@dataclass(frozen=True)
class Shard:
    """What the manifest records of a shard: enough to map and check it without parsing HDF5."""

    name: str
    size: int
    """In bytes."""
    states: list[int]
    """M-phones of each order."""
    gaussians: list[int]
    """Gaussians of each order."""
    offsets: dict[str, int]
    """The byte where each dataset begins."""
    checksum: int
    """CRC-32 of all bytes but the rows, which have a checksum a block."""
    entry_sum: str
    """The sum of the entries' SHA-256. Sums add, so the model's does not depend on its shards."""


class ShardWriter:
    """Writes entries to as many shards as they need, each named after its content."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._held: list[Entry] = []
        self._size = 0
        self._shards: list[Shard] = []

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._held.append(entry)
            self._size += entry.rows.nbytes
            if self._size >= SHARD_BYTES:
                self.flush()

    def flush(self) -> list[Shard]:
        """Write what is held, and return all shards so far."""
        if self._held:
            self._shards.append(_write(self._held, self._folder))
            self._held, self._size = [], 0
        return self._shards


def _write(entries: Sequence[Entry], folder: Location) -> Shard:
    import h5py  # Readers do without it.

    index = np.empty(len(entries), INDEX)
    index["key"] = np.frombuffer(b"".join(e.key for e in entries), PACKED).reshape(-1, FIELDS)
    index["count"] = [entry.frames for entry in entries]
    index["size"] = [len(entry.rows) for entry in entries]
    rows = np.concatenate([entry.rows for entry in entries], dtype="<f4")
    checksums = np.array([_block_checksum(rows, b) for b in range(_count_blocks(len(rows)))], "<u4")

    buffer = io.BytesIO()
    with h5py.File(buffer, "w", alignment_threshold=1, alignment_interval=64) as file:
        file.attrs["version"] = VERSION
        offsets = {
            name: file.create_dataset(name, data=data, track_times=False).id.get_offset()
            for name, data in {"index": index, "checksums": checksums, "rows": rows}.items()
        }
    data = buffer.getvalue()
    orders = orders_of(index["key"])
    return Shard(
        name=write_named(folder, "shard", data),
        size=len(data),
        states=np.bincount(orders, minlength=MAX_ORDER + 1).tolist(),
        gaussians=np.bincount(orders, index["size"], MAX_ORDER + 1).astype(int).tolist(),
        offsets=offsets,
        checksum=_outer_checksum(memoryview(data), offsets["rows"], rows.nbytes),
        entry_sum=f"{sum(map(_entry_hash, entries)):x}",
    )


class MappedShard:
    """A shard's datasets, as read-only views of the file."""

    def __init__(self, path: Path, shard: Shard, dim: int) -> None:
        self.path = path
        with open_binary(path) as file:
            size = file.seek(0, io.SEEK_END)
            if size != shard.size:
                raise damaged(path, f"it has {size:,} bytes instead of {shard.size:,}")
            try:
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            except OSError as error:
                remedy = "Each shard takes a file descriptor: check `ulimit -n`"
                raise InputError(f"Cannot be mapped: {error.strerror}", remedy, path) from error
        at, gaussians = shard.offsets, sum(shard.gaussians)
        self.index = np.frombuffer(data, INDEX, sum(shard.states), at["index"])
        self.checksums = np.frombuffer(data, "<u4", _count_blocks(gaussians), at["checksums"])
        self.rows: Floats = np.ndarray((gaussians, 2 * dim + 1), "<f4", data, at["rows"])
        if _outer_checksum(data, at["rows"], self.rows.nbytes) != shard.checksum:
            raise damaged(path, "its index fails its checksum")

    def verify(self, block: int) -> None:
        if _block_checksum(self.rows, block) != self.checksums[block]:
            raise damaged(self.path, f"block {block} fails its checksum")


def _count_blocks(gaussians: int) -> int:
    return -(-gaussians // BLOCK_ROWS)


def _block_checksum(rows: Floats, block: int) -> int:
    return crc32(rows[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS].data)


def _outer_checksum(data: memoryview, rows_offset: int, rows_size: int) -> int:
    return crc32(data[rows_offset + rows_size :], crc32(data[:rows_offset]))


def _entry_hash(entry: Entry) -> int:
    content = entry.key + entry.frames.to_bytes(8) + entry.rows.tobytes()
    return int.from_bytes(hashlib.sha256(content).digest())
