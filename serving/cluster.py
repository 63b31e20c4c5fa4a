"""A model that is published on a Redis or Valkey Cluster, or on a single server."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any

import numpy as np

from bam.arrays import Longs, offsets_of
from bam.keytable import KeyTable
from bam.model import Manifest
from bam.mphone import Keys
from bam.store import Mixtures
from serving.address import Address
from serving.layout import Head, LostError, Version, unpublished
from serving.servers import Servers
from serving.stores import StoreError

CACHE_BYTES = 256 << 20
_RETRY_PAUSES = (0.0, 0.05, 0.2)


class ClusterStore:
    """A `Store` that holds the model's index, and fetches the mixtures that it has not cached.

    Each look-up is answered by one version. That is the live one, unless it has another first
    pass or other settings than the store opened with: then the store keeps the version it has.
    So whatever a caller read of them in `manifest` holds for all later look-ups.
    """

    def __init__(self, address: str, cache_bytes: int = CACHE_BYTES) -> None:
        self._servers, self._cache_bytes = Servers(Address.parse(address)), cache_bytes
        self._lock = Lock()
        self._head, self._reader = _read_live(self._servers, lambda v: _Reader(v, cache_bytes))

    @property
    def manifest(self) -> Manifest:
        return self._reader.version.manifest

    def first_pass(self) -> bytes:
        return _retry(lambda: self._follow().version.read_file("first-pass"))

    def lookup(self, keys: Keys) -> Mixtures:
        known, reader = self._head, self._reader
        with suppress(LostError):
            head, found = reader.lookup(keys)
            if head == known:
                return found
        return _retry(lambda: self._follow().lookup(keys)[1])

    def _follow(self) -> _Reader:
        """The reader of the version that is now the one to use."""
        with self._lock:
            head, own = Head.read(self._servers), self._reader.version
            if head.live not in ("", own.id, self._head.live):
                live = Version.open(self._servers, head.live)
                if _settings(live.manifest) == _settings(own.manifest):
                    self._reader = _Reader(live, self._cache_bytes)
            if self._reader.version.id not in (head.live, head.previous):
                raise StoreError(
                    f"{self._servers.address}: Version {own.id} was removed, and no version with "
                    "its first pass and settings is live. Start again with the live model."
                )
            self._head = head
            return self._reader


def published_info(address: str) -> dict[str, Any]:
    """What `bam info` prints: the live model's figures, and the ids of the versions."""
    head, manifest = _read_live(Servers(Address.parse(address)), lambda v: v.manifest)
    return manifest.info() | {"version": head.live, "previous": head.previous or None}


def _read_live[Result](servers: Servers, read: Callable[[Version], Result]) -> tuple[Head, Result]:
    def attempt() -> tuple[Head, Result]:
        head = Head.read(servers)
        if not head.live:
            raise unpublished(servers.address)
        return head, read(Version.open(servers, head.live))

    return _retry(attempt)


def _settings(manifest: Manifest) -> tuple[object, ...]:
    return manifest.first_pass_digest, manifest.order, manifest.word_positions, manifest.dim


def _retry[Result](read: Callable[[], Result]) -> Result:
    for pause in _RETRY_PAUSES:
        with suppress(LostError):
            return read()
        time.sleep(pause)
    return read()


class _Cache:
    """Mixtures where they arrived in memory. It only grows, so threads need no lock."""

    def __init__(self, mphones: int) -> None:
        self.addresses = np.zeros(mphones + 1, np.int64)
        self.size = 0
        self._buffers: list[np.ndarray] = []

    def add(self, numbers: Longs, sizes: Longs, data: bytes) -> None:
        buffer = np.frombuffer(data, np.uint8)
        self._buffers.append(buffer)
        self.size += len(data)
        self.addresses[numbers] = buffer.ctypes.data + offsets_of(sizes)[:-1]


class _Reader:
    """Look-ups in one version. A full cache is dropped, and lives on while answers point to it."""

    def __init__(self, version: Version, cache_bytes: int) -> None:
        self.version, self._cache_bytes = version, cache_bytes
        self._width = 2 * version.manifest.dim + 1
        self._table = KeyTable(version.index["key"])
        # The last entry is for absent keys, which the table finds at -1.
        self._counts, self._sizes = (np.append(version.index[n], [0]) for n in ("count", "size"))
        self._cache = _Cache(len(version.index))

    def lookup(self, keys: Keys) -> tuple[Head, Mixtures]:
        numbers, cache = self._table.find(keys), self._cache
        wanted = numbers[(numbers >= 0) & (cache.addresses[numbers] == 0)]
        head, fetched, values = self.version.read_mixtures(wanted)
        if values:
            cache.add(fetched, 4 * self._width * self._sizes[fetched], b"".join(values))
            if cache.size > self._cache_bytes and cache is self._cache:
                self._cache = _Cache(len(self.version.index))
        counts, sizes = self._counts[numbers], self._sizes[numbers]
        return head, Mixtures(counts, sizes, cache.addresses[numbers], self._width, cache)
