"""What mappers send to reducers: as arrays, and as the lines that Hadoop Streaming sorts."""

from binascii import hexlify, unhexlify
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bam.arrays import Floats, Longs, offsets_of
from bam.mphone import FIELDS, PACKED, Keys
from mr.sampling import Ranks

_KEY_BYTES = FIELDS * PACKED.itemsize
_RANK, _VALUE = np.dtype(np.uint64), np.dtype(np.float32)
_ESCAPES = [(b"\\", b"\\b"), (b"\t", b"\\t"), (b"\n", b"\\n"), (b"\r", b"\\r")]


class Record(NamedTuple):
    """An M-phone and some of its frames. A back-off M-phone's record has none."""

    key: bytes
    """Packed."""
    total: int
    """The frames that it stands for. Only at order 0 are there more than it carries."""
    ranks: Ranks
    frames: Floats

    def encode(self) -> bytes:
        """`key TAB payload`, which sorts in nesting order and has no line break."""
        # The tilde stands for the blanks at the end: it sorts after every hexadecimal digit.
        key = hexlify(self.key.rstrip(b"\xff")) + b"~\t"
        if not self.total:
            return key
        payload = self.ranks.tobytes() + self.frames.tobytes()
        for plain, escaped in _ESCAPES:
            payload = payload.replace(plain, escaped)
        return b"%b%d %b" % (key, self.total, payload)

    @classmethod
    def decode(cls, line: bytes, dim: int) -> Record:
        digits, _, rest = line.partition(b"~\t")
        key = unhexlify(digits).ljust(_KEY_BYTES, b"\xff")
        if not rest:
            return cls(key, 0, *_no_frames(dim))
        total, _, payload = rest.partition(b" ")
        for plain, escaped in reversed(_ESCAPES):
            payload = payload.replace(escaped, plain)
        size = len(payload) // (8 + 4 * dim)
        ranks = np.ndarray(size, _RANK, payload)
        return cls(key, int(total), ranks, np.ndarray((size, dim), _VALUE, payload, 8 * size))


@cache
def _no_frames(dim: int) -> tuple[Ranks, Floats]:
    return np.zeros(0, _RANK), np.zeros((0, dim), _VALUE)


@dataclass(frozen=True)
class Records:
    """Many records as flat arrays."""

    keys: Keys
    totals: Longs
    sizes: Longs
    """The frames that each carries."""
    ranks: Ranks
    frames: Floats

    @classmethod
    def empty(cls, dim: int) -> Records:
        none = np.zeros(0, np.int64)
        return cls(np.zeros((0, FIELDS), np.uint16), none, none, *_no_frames(dim))

    def __iter__(self) -> Iterator[Record]:
        keys = self.keys.astype(PACKED).view(f"V{_KEY_BYTES}").ravel().tolist()
        spans = pairwise(offsets_of(self.sizes).tolist())
        for key, total, (start, end) in zip(keys, self.totals.tolist(), spans, strict=True):
            yield Record(key, total, self.ranks[start:end], self.frames[start:end])
