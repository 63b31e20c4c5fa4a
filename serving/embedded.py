"""A model's shards, mapped into the memory of this process."""

import numpy as np

from bam.arrays import Longs, offsets_of, ranges
from bam.folder import read_named
from bam.keytable import KeyTable
from bam.model import read_manifest
from bam.mphone import Keys
from bam.shard import BLOCK_ROWS, MappedShard
from bam.storage import Location, join, local_copy
from bam.store import Mixtures


class EmbeddedStore:
    """A `Store` that reads only the index when it opens, and checks mixtures at first use.

    The shards of a model on S3 or HDFS are first fetched into the user's cache folder.
    """

    def __init__(self, location: Location) -> None:
        self._location = location
        self.manifest = read_manifest(location)
        self.shards = [
            MappedShard(local_copy(join(location, shard.name)), shard, self.manifest.dim)
            for shard in self.manifest.shards
        ]
        self._table = KeyTable(np.concatenate([shard.index["key"] for shard in self.shards]))
        self._shard_blocks = offsets_of([len(shard.checksums) for shard in self.shards])
        self._verified = np.zeros(self._shard_blocks[-1], bool)
        entries = map(_entries, self.shards, self._shard_blocks[:-1], strict=True)
        # The last column is for absent keys, which the table finds at -1.
        self._entries = np.hstack([*entries, np.zeros((5, 1), np.int64)])

    def first_pass(self) -> bytes:
        return read_named(join(self._location, self.manifest.first_pass_file))

    def keys(self) -> Keys:
        """Every M-phone of the model, shard by shard."""
        return self._table.distinct

    def lookup(self, keys: Keys) -> Mixtures:
        counts, sizes, addresses, block, blocks = self._entries.take(self._table.find(keys), axis=1)
        self._verify(ranges(block, blocks))
        return Mixtures(counts, sizes, addresses, 2 * self.manifest.dim + 1, self.shards)

    def _verify(self, blocks: Longs) -> None:
        """Needs no lock: at worst, two threads check the same block."""
        fresh = np.unique(blocks[~self._verified[blocks]])
        owners = np.searchsorted(self._shard_blocks, fresh, side="right") - 1
        for owner, block in zip(owners, fresh - self._shard_blocks[owners], strict=True):
            self.shards[owner].verify(block)
        self._verified[fresh] = True


def _entries(shard: MappedShard, first_block: int) -> Longs:
    """(5, n) each M-phone's count, size, address, first checksum block and number of blocks."""
    offsets = offsets_of(shard.index["size"])
    addresses = shard.rows.ctypes.data + offsets[:-1] * shard.rows.strides[0]
    first, last = offsets[:-1] // BLOCK_ROWS, (offsets[1:] - 1) // BLOCK_ROWS
    return np.stack(
        [shard.index["count"], np.diff(offsets), addresses, first_block + first, last - first + 1]
    )
