"""Small models as bytes that load in microseconds: a checksum, a line of JSON, and raw arrays."""

import json
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from bam.errors import InputError
from bam.folder import damaged, require_version
from bam.storage import Location

_ALIGNMENT = 8


def pack(kind: str, version: int, fields: Mapping[str, Any]) -> bytes:
    """Each field is a plain array of numbers, or something that JSON can hold."""
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    header = {
        "kind": kind,
        "version": version,
        "arrays": {name: (array.dtype.str, array.shape) for name, array in arrays.items()},
        "values": {name: value for name, value in fields.items() if name not in arrays},
    }
    parts = [json.dumps(header).encode() + b"\n", *(array.tobytes() for array in arrays.values())]
    body = b"".join(part.ljust(_padded(len(part)), b"\0") for part in parts)
    return b"%08x" % zlib.crc32(body) + body


def unpack(kind: str, version: int, data: bytes, origin: Location) -> dict[str, Any]:
    """The inverse of `pack`. `origin` is where the bytes are from, for messages."""
    if len(data) <= 8 or data[:8] != b"%08x" % zlib.crc32(memoryview(data)[8:]):
        raise damaged(origin, "it fails its checksum")
    end = data.index(b"\n") + 1
    header, at = json.loads(data[8:end]), _padded(end)
    if header["kind"] != kind:
        raise InputError(f"This is a {header['kind']}", f"Give a {kind}", origin)
    require_version(header["version"], version, origin)
    fields, own = header["values"], bytearray(data)  # kernels want arrays that can be written
    for name, (dtype, shape) in header["arrays"].items():
        fields[name] = np.frombuffer(own, dtype, math.prod(shape), at).reshape(shape)
        at += _padded(fields[name].nbytes)
    return fields


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
