"""A trained first pass, and its file."""

import hashlib
import io
import json
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, Self

import h5py
import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation.means import MeanAdapter
from alignment.background import Background
from alignment.features.mfcc import Mfcc
from alignment.language.lexicon import Lexicon
from alignment.language.vocabulary import Vocabulary
from alignment.tree import Tree
from bam.arrays import Doubles, Floats
from bam.errors import InputError
from bam.storage import Location, read_bytes, write_bytes

FORMAT_VERSION = 1
_MAGIC = b"bam first pass"
_HEADER_SIZE = 512
"""The HDF5 user block: one line with the version and a checksum of all that follows the block."""


@dataclass(frozen=True, eq=False)
class FirstPass:
    """All that is needed to align and, with a language model, to decode."""

    recipe: str
    vocabulary: Vocabulary
    mfcc: Mfcc
    projection: Floats
    """From spliced cepstra to frames."""
    model: AcousticModel
    unadapted: AcousticModel | None
    """Where `model` expects speaker-adapted frames, one with the same tree for any frames."""
    occupancy: Doubles
    """(STATES·phones,) each state's share of the training frames."""
    background: Background

    @property
    def lexicon(self) -> Lexicon:
        return self.vocabulary.lexicon

    @property
    def dim(self) -> int:
        return self.model.dim

    @property
    def summary(self) -> str:
        return (
            f"{self.recipe}, {len(self.model.loops):,} senones, {len(self.model.rows):,} Gaussians"
        )

    @cached_property
    def guessing_vocabulary(self) -> Vocabulary:
        """One that finds a pronunciation for every word, as users' names need."""
        own = self.vocabulary
        return Vocabulary(own.lexicon, "predict") if own.new_words == "noise" else own

    @cached_property
    def mean_adapter(self) -> MeanAdapter:
        return MeanAdapter(self.model)

    @cached_property
    def digest(self) -> str:
        """Identifies the contents, however the file lays them out."""
        digest = hashlib.sha256()
        for name, array in _flatten(self).items():
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        with h5py.File(buffer, "w", userblock_size=_HEADER_SIZE) as file:
            for name, array in _flatten(self).items():
                file.create_dataset(name, data=array, track_times=False)
        body = buffer.getvalue()[_HEADER_SIZE:]
        return _header(body) + body

    @classmethod
    def from_bytes(cls, data: bytes, origin: Location | None = None) -> Self:
        _verify(data, origin)
        with h5py.File(io.BytesIO(data)) as file:

            def read(name: str, kind: Any, **known: Any) -> Any:
                values = {f.name: file[name][f.name] for f in fields(kind) if f.name not in known}
                return kind(
                    **known, **{name: _restore(value[()]) for name, value in values.items()}
                )

            def model(name: str) -> AcousticModel | None:
                if name not in file:
                    return None
                return read(name, AcousticModel, tree=read(f"{name}/tree", Tree))

            vocabulary = read("vocabulary", Vocabulary, lexicon=read("vocabulary/lexicon", Lexicon))
            return read(
                "/", cls, vocabulary=vocabulary, mfcc=read("mfcc", Mfcc),
                background=read("background", Background),
                model=model("model"), unadapted=model("unadapted"),
            )  # fmt: skip

    def save(self, location: Location) -> None:
        write_bytes(location, self.to_bytes())

    @classmethod
    def load(cls, location: Location) -> Self:
        return cls.from_bytes(read_bytes(location), location)


def _flatten(value: Any, name: str = "") -> dict[str, np.ndarray]:
    """Nested dataclasses as named arrays. What is not an array becomes the bytes of its JSON."""
    if is_dataclass(value):
        parts = [_flatten(getattr(value, f.name), f"{name}/{f.name}") for f in fields(value)]
        return {name: array for part in parts for name, array in part.items()}
    if value is None:
        return {}
    if isinstance(value, np.ndarray):
        return {name: value}
    return {name: np.frombuffer(json.dumps(value).encode(), np.uint8)}


def _restore(array: np.ndarray) -> Any:
    value = json.loads(array.tobytes()) if array.dtype == np.uint8 else array
    return tuple(value) if isinstance(value, list) else value


def _header(body: bytes) -> bytes:
    checksum = hashlib.sha256(body).hexdigest().encode()
    return (b"%s %d %s\n" % (_MAGIC, FORMAT_VERSION, checksum)).ljust(_HEADER_SIZE, b"\0")


def _verify(data: bytes, origin: Location | None) -> None:
    if not data.startswith(_MAGIC):
        raise InputError("Not a first pass", "Give a file that `bam first-pass` wrote", origin)
    version = data[len(_MAGIC) + 1 : _HEADER_SIZE].partition(b" ")[0]
    if version.isdigit() and int(version) > FORMAT_VERSION:
        problem = f"The first pass has format {int(version)}; this bam reads {FORMAT_VERSION}"
        raise InputError(problem, "Upgrade bam", origin)
    if data[:_HEADER_SIZE] != _header(data[_HEADER_SIZE:]):
        problem = "The first pass is damaged or cut short"
        raise InputError(problem, "Copy it again, or train it again", origin)
