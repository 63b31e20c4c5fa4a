"""Training from Kaldi's alignments, for a team that keeps its own first pass.

The folder is one that `steps/align_*.sh` wrote, with `final.mdl`, `phones.txt` and `ali.*.gz`,
and a `feats.scp` added that lists the final features, transforms applied.
"""

import gzip
import hashlib
import io
import json
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from alignment.features.mfcc import FRAME_RATE
from bam.arrays import Floats, Ints
from bam.errors import InputError, Skip
from bam.phones import FIRST_SPEECH_PHONE, NOISE, SILENCE, STATES, Position, StatePath
from bam.storage import read_bytes
from bam.textfile import read_lines
from mr.chunks import Chunk
from mr.mapper import Speech

_SUFFIXES = {"_B": Position.BEGIN, "_I": Position.INSIDE, "_E": Position.END, "_S": Position.SINGLE}
_INT = np.dtype([("size", "u1"), ("value", "<i4")])


@dataclass(frozen=True)
class Transitions:
    """What each of a Kaldi model's transition ids stands for."""

    names: list[str]
    """Of the phones, in this program's numbering."""
    phones: Ints
    positions: Ints
    steps: Ints
    """The state within the phone. All inner states of a longer silence count as its second."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Phone 1 is silence, and the others that share its topology are spoken noise."""
        symbols = _read_symbols(folder / "phones.txt")
        topologies, shapes, states = _read_model(folder / "final.mdl")
        used = sorted({phone for phone, _ in states})
        if missing := set(used) - symbols.keys():
            problem = f"The model's phone {min(missing)} is missing"
            raise InputError(problem, "Use the model's own table", folder / "phones.txt")
        bases = {phone: re.sub("_[BIES]$", "", symbols[phone]) for phone in used}
        numbers = {
            bases[p]: NOISE
            for p in used
            if len(shapes) > 1 and topologies[p] == topologies[used[0]]
        }
        numbers[bases[used[0]]] = SILENCE
        speech = sorted(set(bases.values()) - numbers.keys())
        numbers |= {name: number for number, name in enumerate(speech, FIRST_SPEECH_PHONE)}

        rows = [(0, 0, 0)]  # Transition ids count from 1.
        for phone, state in states:
            number, shape = numbers[bases[phone]], shapes[topologies[phone]]
            position = _SUFFIXES.get(symbols[phone][-2:], Position.SINGLE)
            position = position if number >= FIRST_SPEECH_PHONE else Position.SINGLE
            step = STATES - 1 if state == len(shape) - 2 else min(state, 1)
            rows += [(number, position, step)] * shape[state]
        phones, positions, steps = np.array(rows, np.int32).T
        return cls([bases[used[0]], "<noise>", *speech], phones, positions, steps)

    def path(self, alignment: Ints) -> StatePath | None:
        """The path of a transition id a frame, or None if it does not pass through every state."""
        if not len(alignment) or not 0 < alignment.min() <= alignment.max() < len(self.steps):
            return None
        steps = self.steps[alignment]
        starts = np.flatnonzero(np.diff(steps, prepend=-1))
        if steps[starts].tolist() != [*range(STATES)] * (len(starts) // STATES):
            return None
        durations = np.diff(starts, append=len(steps)).astype(np.int32).reshape(-1, STATES)
        firsts = alignment[starts[::STATES]]
        return StatePath(self.phones[firsts], self.positions[firsts], durations)


@dataclass(frozen=True)
class KaldiSurvey:
    """What the driver learns from one pass over the alignments."""

    chunks: list[Chunk]
    dim: int
    counts: list[float]
    skipped: list[Skip]
    description: bytes
    """Stands in for the first pass: the phones' names, and which model aligned."""


def survey(folder: Path, minutes: float) -> KaldiSurvey:
    transitions, features = Transitions.read(folder), _read_index(folder / "feats.scp")
    counts = np.zeros(STATES * len(transitions.names))
    chunks, skipped = [], []
    for archive in sorted(folder.glob("ali.*.gz")):
        held: dict[str, str] = {}
        frames = 0
        for name, alignment in read_alignments(archive):
            if name not in features:
                skipped.append(Skip(name, "feats.scp lacks it, or it is aligned twice."))
            elif (path := transitions.path(alignment)) is None:
                skipped.append(Skip(name, "Its alignment is not a whole path through final.mdl."))
            else:
                np.add.at(counts, STATES * path.phones[:, None] + range(STATES), path.durations)
                held[name], frames = features.pop(name), frames + len(alignment)
                if frames >= 60 * minutes * FRAME_RATE:
                    chunks.append(Chunk(saved=str(archive), features=held))
                    held, frames = {}, 0
        if held:
            chunks.append(Chunk(saved=str(archive), features=held))
    if not chunks:
        problem = "No utterance has both an alignment in ali.*.gz and features in feats.scp"
        raise InputError(problem, "Use the features of the corpus that was aligned", folder)
    dim = _read_matrix(next(iter(chunks[0].features.values()))).shape[1]
    model = hashlib.sha256(read_bytes(folder / "final.mdl")).hexdigest()
    description = json.dumps({"kaldi_model": model, "phones": transitions.names}).encode()
    return KaldiSurvey(chunks, dim, counts.tolist(), skipped, description)


def read_kaldi_speech(archive: Path, features: dict[str, str], job: str) -> Iterator[Speech | Skip]:
    transitions, alignments = _load(archive, job)
    dim = None
    for name, entry in features.items():
        try:
            frames = _read_matrix(entry)
        except InputError as error:
            yield Skip(name, str(error))
            continue
        path, dim = transitions.path(alignments[name]), dim or frames.shape[1]
        if path and frames.shape == (len(alignments[name]), dim) and np.isfinite(frames).all():
            yield Speech(name, frames, [path])
        else:
            yield Skip(name, "Its features do not fit its alignment, or are not finite.")


@lru_cache(maxsize=1)
def _load(archive: Path, job: str) -> tuple[Transitions, dict[str, Ints]]:
    """Consecutive chunks of one job share an archive."""
    return Transitions.read(archive.parent), dict(reversed([*read_alignments(archive)]))


def read_alignments(archive: Path) -> Iterator[tuple[str, Ints]]:
    """The entries of a gzipped archive of integer vectors. Kaldi's scripts write both forms."""
    try:
        data, at = gzip.decompress(read_bytes(archive)), 0
        if b"\0" not in data:
            for name, *numbers in filter(None, map(bytes.split, data.splitlines())):
                yield name.decode(), np.array(numbers, np.int32)
            return
        while at < len(data):
            end = data.index(b" \0B\4", at)
            (length,) = struct.unpack_from("<I", data, end + 4)
            yield data[at:end].decode(), np.frombuffer(data, _INT, length, end + 8)["value"]
            at = end + 8 + length * _INT.itemsize
    except (
        ValueError,
        OverflowError,
        EOFError,
        struct.error,
        zlib.error,
        gzip.BadGzipFile,
    ) as error:
        problem = "This is not a whole, gzipped archive of alignments"
        raise InputError(problem, "Write it again with copy-int-vector", archive) from error


def _read_matrix(entry: str) -> Floats:
    from kaldi_native_io import FloatMatrix

    try:
        return np.array(FloatMatrix.read(entry).numpy())
    except RuntimeError as error:
        raise InputError("Cannot read these features", "Run copy-feats again", entry) from error


def _read_index(path: Path) -> dict[str, str]:
    """Only places in archives: Kaldi's reader would run anything that ends in `|`."""
    features = {}
    for number, line in read_lines(path):
        if entry := re.fullmatch(r"\s*(\S+)\s+(.+):(\d+)\s*", line):
            features[entry[1]] = f"{Path(entry[2]).absolute()}:{entry[3]}"
        elif line.strip():
            remedy = "Write the features with copy-feats ... ark,scp:feats.ark,feats.scp"
            raise InputError("This is not `utterance archive:offset`", remedy, path, number)
    return features


def _read_symbols(path: Path) -> dict[int, str]:
    symbols = {}
    for number, line in read_lines(path):
        if entry := re.fullmatch(r"\s*(\S+)\s+([0-9]{1,9})\s*", line):
            symbols[int(entry[2])] = entry[1]
        elif line.strip():
            raise InputError("This is not `phone number`", "Use lang/phones.txt", path, number)
    return symbols


def _read_model(path: Path) -> tuple[list[int], list[list[int]], list[tuple[int, int]]]:
    """Each phone's topology, the number of transitions from each state of each topology, and the
    (phone, state) of each transition state. Transition ids count through the last in order."""
    stream = io.BytesIO(read_bytes(path))

    def expect(token: bytes) -> None:
        if stream.read(len(token)) != token:
            raise ValueError(token)

    def number() -> int:
        expect(b"\4")
        return struct.unpack("<i", stream.read(4))[0]

    def vector() -> list[int]:
        return np.frombuffer(stream.read(4 * number()), "<i4").tolist()

    def state() -> int:
        number()  # its pdf class
        transitions = number()
        stream.seek(2 * _INT.itemsize * transitions, io.SEEK_CUR)
        return transitions

    try:
        expect(b"\0B<TransitionModel> <Topology> ")
        _, topologies = vector(), vector()
        shapes = [[state() for _ in range(number())] for _ in range(number())]
        expect(b"</Topology> <Triples> ")
        triples = [(number(), number(), number()) for _ in range(number())]
        if not triples or any(not 0 <= k < len(shapes[topologies[p]]) for p, k, _ in triples):
            raise ValueError(triples)
    except (ValueError, IndexError, struct.error) as error:
        problem = "This is not a binary Kaldi model with an ordinary HMM topology"
        raise InputError(problem, "Align with a GMM model, not a chain model", path) from error
    return topologies, shapes, [(phone, k) for phone, k, _ in triples]
