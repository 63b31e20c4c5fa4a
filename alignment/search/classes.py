"""Decoding graphs whose class tags are filled in for each request, with no graph rebuilt.

A carrier graph has a slot for each class, and each class's words are a small graph of their own.
Filling copies that small graph into spare room behind the carrier, and points the slot at it. The
phones on either side of the join see silence as their context.
"""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.first_pass import FirstPass
from alignment.language.fst import ARC, Fst, arcs
from alignment.language.lexicon import UNKNOWN, Lexicon
from alignment.language.models import LanguageModel
from alignment.language.spelling import fold
from alignment.language.tags import is_class_tag
from alignment.search.beam import Buffers, Search, SearchOptions, bind
from alignment.search.graph import Graph, arranged, compose_grammar
from alignment.search.lattice import NO_WORD, Lattice
from bam.arrays import Ints, Longs
from bam.errors import InputError
from bam.packing import pack, unpack
from bam.storage import Location

VERSION = 1
MAX_ARCS = 4_000_000
"""In all the classes of one request. A name takes about fifteen."""
_CARRIER_DEPTH, _ENTRY_DEPTH = 32, 96
"""Epsilon arcs are followed in this order: out of a class, within the carrier, into a class."""


@dataclass(frozen=True)
class Filler:
    """A list or sub-model, compiled for one first pass. Paths end in its graph's last state."""

    first_pass_digest: str
    words: tuple[str, ...]
    """By the ids on its arcs, as the list or sub-model spells them."""
    graph: Graph

    def to_bytes(self) -> bytes:
        fst, graph = self.graph.fst, self.graph
        return pack("word class", VERSION, {
            "first_pass_digest": self.first_pass_digest, "words": self.words, "start": fst.start,
            "offsets": fst.offsets, "arcs": fst.arcs.view(np.int32),
            "triphones": graph.triphones.astype(np.int16), "depths": graph.depths,
        })  # fmt: skip

    @classmethod
    def from_bytes(cls, data: bytes, origin: Location = "A word class") -> Self:
        f = unpack("word class", VERSION, data, origin)
        never = np.full(len(f["depths"]), np.inf, np.float32)
        fst = Fst(f["start"], f["offsets"], f["arcs"].view(ARC), never)
        graph = Graph(fst, f["triphones"].astype(np.int32), f["depths"])
        return cls(f["first_pass_digest"], tuple(f["words"]), graph)


def compile_filler(first_pass: FirstPass, source: LanguageModel) -> Filler:
    """Words that the lexicon lacks get predicted pronunciations."""
    lexicon = first_pass.guessing_vocabulary.covering(source.words)
    fst, triphones, _ = compose_grammar(lexicon, source)
    ends, sink = np.flatnonzero(fst.finals < np.inf), len(fst.finals)
    exits = arcs(ends, sink, 0, 0, fst.finals[ends])
    fst = Fst.build(fst.start, np.full(sink + 1, np.inf, np.float32), fst.listed(), exits)
    depths = np.zeros(sink + 1, np.int16)
    depths[fst.start] = _ENTRY_DEPTH
    graph = arranged(fst, triphones, depths)
    silent = (fst.arcs["target"] == sink) & (depths[fst.listed()[0]] >= _ENTRY_DEPTH)
    fst.arcs["cost"][silent] = np.inf
    spellings = dict(zip(lexicon.ids(source.words).tolist(), source.words, strict=True))
    spellings.pop(UNKNOWN, None)
    labels = np.zeros(len(lexicon.words) + 1, np.int32)
    labels[np.array(list(spellings)) + 1] = 1 + np.arange(len(spellings))
    fst.arcs["output"] = labels[fst.arcs["output"]]
    return Filler(first_pass.digest, tuple(spellings.values()), graph)


class Fill(NamedTuple):
    """The words that were said in the place of a tag."""

    tag: str
    text: str


class _Room(NamedTuple):
    """The carrier's arrays, with space behind each."""

    offsets: Longs
    finals: np.ndarray
    depths: np.ndarray
    triphones: Ints
    arcs: np.ndarray
    bound: np.ndarray


class Carrier:
    """The graph of a language model that may have class tags. Threads may share it."""

    def __init__(self, first_pass: FirstPass, lm: LanguageModel, lm_weight: float) -> None:
        self.first_pass, self.lm_weight = first_pass, lm_weight
        self.tags = tuple(filter(is_class_tag, lm.words))
        self.lexicon = first_pass.vocabulary.covering(set(lm.words) - set(self.tags))
        self._graph, self._slots = _with_slots(self.lexicon, lm, self.tags)
        fst, graph = self._graph.fst, self._graph
        bound = bind(graph, first_pass.model, lm_weight)
        # Each request in flight maps these files privately, so it copies only what it changes.
        self._files = [
            (_file_of(array), array.dtype, (len(array) + MAX_ARCS, *array.shape[1:]))
            for array in (fst.offsets, fst.finals, graph.depths, graph.triphones, fst.arcs, bound)
        ]
        self._idle: list[tuple[_Room, Buffers]] = []

    @contextmanager
    def filled(self, fillers: Mapping[str, Filler]) -> Iterator["Filled"]:
        """The graph with these classes, until the block ends. A tag without one is never said."""
        try:
            room, buffers = self._idle.pop()
        except IndexError:
            maps = (np.memmap(file, dtype, "c", shape=shape) for file, dtype, shape in self._files)
            room, buffers = _Room._make(map(np.asarray, maps)), Buffers()
        try:
            yield self._fill(room, buffers, fillers)
        finally:
            self._idle.append((room, buffers))

    def _fill(self, room: _Room, buffers: Buffers, fillers: Mapping[str, Filler]) -> "Filled":
        own, regions = self._graph, []
        states, end, labels = len(own.depths), len(own.fst.arcs), len(own.triphones)
        words = len(self.lexicon.words)
        for tag, door, back in self._slots:
            room.arcs["cost"][door] = room.bound["cost"][door] = np.inf
            if (filler := fillers.get(tag)) is None:
                continue
            graph, fst = filler.graph, filler.graph.fst
            if filler.first_pass_digest != self.first_pass.digest:
                raise InputError(f"{tag} was compiled for another first pass", "Compile it again")
            if end + len(fst.arcs) + 2 > len(own.fst.arcs) + MAX_ARCS:
                raise InputError(f"The classes have over {MAX_ARCS:,} arcs", "Shorten the lists")
            regions.append(_Region(tag, end, words, filler.words))
            new, size = slice(end, end + len(fst.arcs)), len(graph.depths)
            room.offsets[states : states + size + 1] = end + fst.offsets
            room.finals[states : states + size] = np.inf
            room.depths[states : states + size] = graph.depths
            room.triphones[labels : labels + len(graph.triphones)] = graph.triphones
            room.arcs[new].view("V16")[:] = fst.arcs.view("V16")
            room.bound[new].view("V16")[:] = bind(
                graph, self.first_pass.model, self.lm_weight
            ).view("V16")
            targets = np.where(fst.arcs["target"] == size - 1, back, states + fst.arcs["target"])
            for table in (room.arcs, room.bound):
                table["target"][new] = targets
                table["cost"][door], table["target"][door] = 0, states + fst.start
            room.arcs["input"][new] += labels * (fst.arcs["input"] > 0)
            room.arcs["output"][new] += words * (fst.arcs["output"] > 0)
            states, end = states + size, new.stop
            labels, words = labels + len(graph.triphones), words + len(filler.words)
        fst = Fst(own.fst.start, room.offsets[: states + 1], room.arcs[:end], room.finals[:states])
        graph = Graph(fst, room.triphones[:labels], room.depths[:states])
        return Filled(graph, room.bound[:end], buffers, self.lexicon, regions)


class _Region(NamedTuple):
    """Where a class lies in a filled graph."""

    tag: str
    first_arc: int
    first_word: int
    words: tuple[str, ...]


@dataclass(frozen=True)
class Filled:
    """A carrier with its classes in place."""

    graph: Graph
    bound: np.ndarray
    buffers: Buffers
    lexicon: Lexicon
    regions: list[_Region]

    def search(self, model: AcousticModel, options: SearchOptions) -> Search:
        """The model may be an adapted one, and the options must have the carrier's LM weight."""
        return Search(self.graph, model, options, self.bound)

    def spelling(self, word: int) -> str:
        for region in reversed(self.regions):
            if word >= region.first_word:
                return region.words[word - region.first_word]
        return self.lexicon.words[word]

    def spelled(self, lattice: Lattice) -> tuple[Lattice, list[str]]:
        """The lattice with one id a word, in a class or not, and the spelling of each id."""
        ids, numbers = np.unique(np.append(lattice.words, NO_WORD), return_inverse=True)
        said = [self.spelling(word) for word in ids[1:].tolist()]
        spellings = {fold(word): word for word in said}  # a class's spelling comes last, and wins
        places = {word: place for place, word in enumerate(spellings)}
        new = np.array([NO_WORD, *(places[fold(word)] for word in said)], np.int32)
        return replace(lattice, words=new[numbers[:-1]]), list(spellings.values())

    def fills(self, lattice: Lattice, path: Longs) -> tuple[Fill, ...]:
        """The classes on a path, through a lattice as the search made it."""
        assert lattice.arcs is not None
        firsts = [region.first_arc for region in self.regions]
        inside = np.searchsorted(firsts, lattice.arcs[path], "right") - 1
        cuts, fills = np.flatnonzero(np.diff(inside)) + 1, []
        for own, words in zip(
            *(np.split(x, cuts) for x in (inside, lattice.words[path])), strict=True
        ):
            if own[0] >= 0 and (said := words[words != NO_WORD].tolist()):
                fills.append(Fill(self.regions[own[0]].tag, " ".join(map(self.spelling, said))))
        return tuple(fills)


def _with_slots(
    lexicon: Lexicon, lm: LanguageModel, tags: tuple[str, ...]
) -> tuple[Graph, list[tuple[str, int, int]]]:
    """The graph, and for each slot its tag, the arc into its class, and the state after that."""
    fst, triphones, fills = compose_grammar(lexicon, lm, tags)
    calls, states = np.flatnonzero(fills >= 0), len(fst.finals)
    pairs = np.column_stack((fills[calls], fst.arcs["target"][calls]))
    slots, numbers = np.unique(pairs, axis=0, return_inverse=True)
    fst.arcs["target"][calls] = states + numbers
    stubs, nowhere = states + np.arange(len(slots)), states + len(slots)
    finals = np.append(fst.finals, np.full(len(slots) + 1, np.inf, np.float32))
    fst = Fst.build(fst.start, finals, fst.listed(), arcs(stubs, nowhere, 0, 0, np.inf))
    graph = arranged(fst, triphones, np.full(len(finals), _CARRIER_DEPTH, np.int16))
    doors = zip(slots.tolist(), fst.offsets[stubs].tolist(), strict=True)
    return graph, [(tags[tag], door, back) for (tag, back), door in doors]


def _file_of(array: np.ndarray) -> "tempfile._TemporaryFileWrapper[bytes]":
    """A nameless file that holds the array, with a hole behind it."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as its carrier)
    array.tofile(file)
    file.truncate(array.nbytes + MAX_ARCS * array.strides[0])
    return file
