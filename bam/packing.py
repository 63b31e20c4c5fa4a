"""Small models as bytes that load in microseconds: a checksum, a line of JSON, and raw arrays."""

import json
import math
import re
from collections.abc import Buffer, Mapping
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from bam.errors import InputError
from bam.folder import damaged, require_version
from bam.storage import Location

_ALIGNMENT = 8
_LINE = re.compile(b".*\n")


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
    return b"%08x" % crc32(body) + body


def unpack(kind: str, version: int, data: Buffer, origin: Location) -> dict[str, Any]:
    """The inverse of `pack`. `origin` is where the bytes are from, for messages.

    Kernels want arrays that can be written, so bytes that cannot are copied.
    """
    own, line = np.require(np.frombuffer(data, np.uint8), requirements="W"), _LINE.match(data, 8)
    if not line or own[:8].tobytes() != b"%08x" % crc32(own[8:]):
        raise damaged(origin, "it fails its checksum")
    header, at = json.loads(line[0]), _padded(line.end())
    if header["kind"] != kind:
        raise InputError(f"This is a {header['kind']}", f"Give a {kind}", origin)
    require_version(header["version"], version, origin)
    fields = header["values"]
    for name, (dtype, shape) in header["arrays"].items():
        fields[name] = np.frombuffer(own, dtype, math.prod(shape), at).reshape(shape)
        at += _padded(fields[name].nbytes)
    return fields


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
