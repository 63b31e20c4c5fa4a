"""How the versions of a model lie in the servers' keys.

    bam:NAME:head         a hash: the ids of the `live`, `previous` and `loading` versions
    bam:NAME:ID:record    a version's tags, and the pieces and checksum of each of its files
    bam:NAME:ID:{TAG}     a stripe: a hash of mixtures by number, and of pieces of the files

The files are the manifest, the first pass and the index. The index lists every M-phone with the
checksum of its mixture, so a lost value can never pass for an M-phone that the model lacks.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
from redis.crc import key_slot
from zlib_ng.zlib_ng import crc32

from bam.arrays import Longs, offsets_of
from bam.errors import InputError
from bam.folder import seal, unseal
from bam.model import Manifest
from bam.mphone import FIELDS
from serving.address import Address
from serving.servers import Command, Servers
from serving.stores import StoreError

VERSION = 1
"""Of this layout."""
INDEX = np.dtype(
    [("key", "<u2", FIELDS), ("count", "<i8"), ("size", "<u4"), ("stripe", "<u4"), ("crc", "<u4")]
)
PIECE_BYTES = 1 << 20
"""The most of a file that one value holds."""


class LostError(StoreError):
    """A value is missing or damaged. Its version may just have been removed."""


class Head(NamedTuple):
    """Version ids, each empty if there is no such version."""

    live: str
    previous: str
    loading: str

    @classmethod
    def request(cls, address: Address) -> Command:
        return Command.on("HMGET", head_key(address), *cls._fields)

    @classmethod
    def from_reply(cls, reply: list[bytes | None]) -> Self:
        return cls(*((value or b"").decode(errors="replace") for value in reply))

    @classmethod
    def read(cls, servers: Servers) -> Self:
        return cls.from_reply(*servers.run([cls.request(servers.address)]))


def key_prefix(address: Address) -> str:
    return f"bam:{address.name}:"


def head_key(address: Address) -> str:
    return f"{key_prefix(address)}head"


def _record_key(address: Address, version: str) -> str:
    return f"{key_prefix(address)}{version}:record"


def unpublished(address: Address) -> InputError:
    remedy = "Check the name, or load a model with `bam publish`"
    return InputError("No model is published under this name", remedy, str(address))


@dataclass(frozen=True)
class Record:
    tags: list[str]
    """The hash tag of each stripe, which fixes its slot."""
    files: dict[str, tuple[int, str]]
    """Each file's number of pieces and SHA-256."""


class Version:
    """One load of a model. It never changes once its record is written."""

    def __init__(self, servers: Servers, id: str, record: Record) -> None:
        self.servers, self.id, self.record = servers, id, record
        self._keys = [f"{key_prefix(servers.address)}{id}:{{{tag}}}" for tag in record.tags]
        self._slots = [key_slot(key.encode()) for key in self._keys]

    @classmethod
    def open(cls, servers: Servers, id: str) -> Self:
        (data,) = servers.run([Command.on("GET", _record_key(servers.address, id))])
        try:
            return cls(servers, id, Record(**unseal(data or b"", VERSION, id)))
        except InputError:
            raise LostError(
                f"{servers.address}: The record of version {id} is missing, damaged or of a newer "
                "format. Upgrade bam-asr, or publish the model again."
            ) from None

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.from_bytes(self.read_file("manifest"), str(self.servers.address))

    @cached_property
    def index(self) -> np.ndarray:
        return np.frombuffer(self.read_file("index"), INDEX)

    def read_file(self, name: str) -> bytes:
        count, checksum = self.record.files[name]
        pieces: list[bytes | None] = []
        for fields in self._rounds(name, count):
            pieces += self.servers.run([self._on(s, "HGET", f) for s, f in enumerate(fields)])
        data = b"".join(filter(None, pieces))
        if hashlib.sha256(data).hexdigest() != checksum:
            raise self._lost(f"part of its {name}")
        return data

    def write_file(self, name: str, data: bytes) -> None:
        """Every stripe gets an equal share."""
        count = len(self._keys) * (len(data) // (len(self._keys) * PIECE_BYTES) + 1)
        pieces = (data[len(data) * n // count : len(data) * (n + 1) // count] for n in range(count))
        for fields in self._rounds(name, count):
            writes = [self._on(s, "HSET", f, next(pieces)) for s, f in enumerate(fields)]
            self.servers.run(writes, replicated=True)
        self.record.files[name] = count, hashlib.sha256(data).hexdigest()

    def write_record(self) -> None:
        key, data = _record_key(self.servers.address, self.id), seal(asdict(self.record), VERSION)
        self.servers.run([Command.on("SET", key, data)], replicated=True)

    def read_mixtures(self, numbers: Longs) -> tuple[Head, Longs, list[bytes]]:
        """In one round trip: the head, and the mixtures' numbers and checked rows, reordered."""
        order, runs = _by_stripe(self.index["stripe"][numbers])
        numbers = numbers[order]
        reads = [self._on(stripe, "HMGET", *numbers[run].tolist()) for stripe, run in runs]
        head, *replies = self.servers.run([Head.request(self.servers.address), *reads])
        values = list(chain.from_iterable(replies))
        if not all(values) or (checksums(values) != self.index["crc"][numbers]).any():
            raise self._lost("a mixture")
        return Head.from_reply(head), numbers, values

    def write_mixtures(self, numbers: Longs, stripes: Longs, values: Sequence[bytes]) -> None:
        order, runs = _by_stripe(stripes)
        pairs = [(int(numbers[place]), values[place]) for place in order]
        writes = [self._on(stripe, "HSET", *chain(*pairs[run])) for stripe, run in runs]
        self.servers.run(writes, replicated=True)

    def _on(self, stripe: int, verb: str, *arguments: str | bytes | int) -> Command:
        return Command(self._slots[stripe], (verb, self._keys[stripe], *arguments))

    def _rounds(self, name: str, count: int) -> Iterator[list[str]]:
        """The fields of a file's pieces, one for each stripe at a time."""
        for first in range(0, count, len(self._keys)):
            yield [f"{name}:{first + stripe}" for stripe in range(len(self._keys))]

    def _lost(self, what: str) -> LostError:
        return LostError(
            f"{self.servers.address}: Version {self.id} has lost {what}, which is missing or "
            "damaged on its server. Publish the model again."
        )


def checksums(values: Sequence[bytes]) -> np.ndarray:
    return np.fromiter(map(crc32, values), np.uint32, len(values))


def _by_stripe(stripes: Longs) -> tuple[Longs, list[tuple[int, slice]]]:
    """The permutation that sorts by stripe, and then the run of each stripe that occurs."""
    ends = offsets_of(np.bincount(stripes)).tolist()
    runs = [(stripe, slice(a, b)) for stripe, (a, b) in enumerate(pairwise(ends)) if a < b]
    return np.argsort(stripes), runs
