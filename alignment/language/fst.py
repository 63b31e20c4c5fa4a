"""Weighted transducers as flat arrays, passed to and from OpenFst in bulk."""

import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self
from uuid import uuid4

import kaldifst
import numpy as np
from numpy.typing import ArrayLike

from bam.arrays import Floats, Ints, Longs, offsets_of
from bam.simd import kernel

ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])

# A vector FST's file is this header, then for each state a final cost, a 64-bit count and its arcs.
_HEADER = struct.Struct("<ii6si8siiQqqq")
_MAGIC, _VERSION, _EXPANDED_AND_MUTABLE = 2125659606, 2, 3


def arcs(
    source: ArrayLike, target: ArrayLike, input: ArrayLike, output: ArrayLike, cost: ArrayLike
) -> tuple[Longs, np.ndarray]:
    """Source states and their `ARC` records, from arrays and scalars that broadcast."""
    shape = np.broadcast(source, target, input, output, cost).shape or (1,)
    sources, table = np.empty(shape, np.int64), np.empty(shape, ARC)
    sources[:], table["target"], table["cost"] = source, target, cost
    table["input"], table["output"] = input, output
    return sources, table


@dataclass(frozen=True)
class Fst:
    """A tropical transducer. Label 0 is epsilon."""

    start: int
    offsets: Longs
    """(S + 1,) each state's arcs."""
    arcs: np.ndarray
    """`ARC` records."""
    finals: Floats
    """(S,) infinite where a state is not final."""

    @classmethod
    def build(cls, start: int, finals: Floats, *parts: tuple[Longs, np.ndarray]) -> Self:
        """From results of `arcs`, in any order."""
        sources = np.concatenate([sources for sources, _ in parts])
        table = np.concatenate([table.view("V16") for _, table in parts])
        offsets = offsets_of(np.bincount(sources, minlength=len(finals)))
        table = table[np.argsort(sources, kind="stable")].view(ARC)
        return cls(start, offsets, table, finals.astype(np.float32))

    def listed(self) -> tuple[Longs, np.ndarray]:
        """The arcs as `build` takes them."""
        return np.repeat(np.arange(len(self.finals)), np.diff(self.offsets)), self.arcs

    def to_openfst(self, sort: str) -> kaldifst.StdVectorFst:
        """With arcs sorted by "ilabel" or "olabel"."""
        states = len(self.finals)
        heads = 3 * np.arange(states) + 4 * self.offsets[:-1]
        words = np.zeros(3 * states + 4 * len(self.arcs), "<i4")
        is_arc = np.ones(len(words), bool)
        is_arc[heads] = is_arc[heads + 1] = is_arc[heads + 2] = False
        words[heads], words[heads + 1] = self.finals.view("<i4"), np.diff(self.offsets)
        words[is_arc] = self.arcs.view("<i4")
        header = _HEADER.pack(
            _MAGIC, 6, b"vector", 8, b"standard", _VERSION, 0, _EXPANDED_AND_MUTABLE,
            self.start, states, len(self.arcs),
        )  # fmt: skip
        with _scratch_file() as path:
            with path.open("wb") as file:
                file.writelines((header, words.data))
            fst = kaldifst.StdVectorFst.read(str(path))
        kaldifst.arcsort(fst, sort)
        return fst

    @classmethod
    def from_openfst(cls, fst: kaldifst.StdVectorFst) -> Self:
        with _scratch_file() as path:
            if not fst.write(str(path)):
                raise OSError(f"cannot write the temporary file {path}")
            with path.open("rb") as file:
                *_, start, states, _ = _HEADER.unpack(file.read(_HEADER.size))
                words = np.fromfile(file, np.int32)
        offsets, finals = np.zeros(states + 1, np.int64), np.empty(states, np.float32)
        _strip_states(words, offsets, finals.view(np.int32))
        return cls(start, offsets, words[: 4 * offsets[-1]].view(ARC), finals)


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="bam-")


@contextmanager
def _scratch_file() -> Iterator[Path]:
    """A private name with no file yet: ext4 flushes a file that is truncated and then written."""
    folder = Path(_scratch_folder().name)
    folder.mkdir(0o700, exist_ok=True)  # A service outlives the system's sweeps of its old files.
    path = folder / uuid4().hex
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


@kernel
def _strip_states(words: Ints, offsets: Longs, finals: Ints) -> None:
    """Move the states' heads out of `words`, and close up the arcs that remain."""
    for state in range(len(finals)):
        head = 3 * state + 4 * offsets[state]
        finals[state], offsets[state + 1] = words[head], offsets[state] + words[head + 1]
        for i in range(4 * offsets[state], 4 * offsets[state + 1]):
            words[i] = words[i + 3 * (state + 1)]
