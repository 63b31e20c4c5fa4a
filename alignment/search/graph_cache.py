"""The latest large decoding graphs, kept in the user's cache folder.

Composing a graph takes longer than decoding minutes of speech with it. An entry is named by the
digest of the transducers that it was composed from, so none is ever out of date.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from alignment.language.fst import ARC, Fst
from bam.arrays import Ints
from bam.errors import InputError
from bam.packing import pack, unpack
from bam.storage import cache_folder, read_bytes, write_bytes

KIND, VERSION = "decoding graph", 1
"""Raise the version with any change to how graphs are composed."""
MIN_ARCS = 50_000
"""A smaller grammar is composed about as quickly as its graph is read."""
KEPT = 4

Composed = tuple[Fst, Ints, Ints]


def remembered(compose: Callable[[], Composed], spelling: Fst, grammar: Fst) -> Composed:
    """The result of `compose`, which depends on these two alone. The cache may fail unnoticed."""
    if len(grammar.arcs) < MIN_ARCS:
        return compose()
    path = cache_folder() / "graphs" / _digest(spelling, grammar)
    with suppress(InputError, OSError):
        return _read(path)
    composed = compose()
    with suppress(InputError, OSError):
        _write(path, composed)
    return composed


def _digest(*fsts: Fst) -> str:
    digest = hashlib.sha256(f"{VERSION} {[(f.start, len(f.finals)) for f in fsts]}".encode())
    for fst in fsts:
        for array in fst.offsets, fst.arcs, fst.finals:
            digest.update(array.tobytes())
    return digest.hexdigest()


def _read(path: Path) -> Composed:
    f = unpack(KIND, VERSION, read_bytes(path), path)
    with suppress(OSError):
        path.touch()
    fst = Fst(f["start"], f["offsets"], f["arcs"].view(ARC), f["finals"])
    return fst, f["triphones"], f["marks"]


def _write(path: Path, composed: Composed) -> None:
    fst, triphones, marks = composed
    path.parent.mkdir(0o700, parents=True, exist_ok=True)  # A graph reveals its language model.
    for old in sorted(path.parent.iterdir(), key=lambda file: -file.stat().st_mtime_ns)[KEPT - 1 :]:
        old.unlink()
    fields = vars(fst) | {"arcs": fst.arcs.view(np.int32), "triphones": triphones, "marks": marks}
    write_bytes(path, pack(KIND, VERSION, fields))
