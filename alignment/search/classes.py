"""Decoding graphs whose class tags are filled in for each request, with no graph rebuilt.

A carrier graph has a slot for each class, and each class's words are a small graph of their own.
Filling copies that small graph into spare room behind the carrier, and points the slot at it. The
phones on either side of the join allow for any neighbour.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import add, sub
from typing import BinaryIO, NamedTuple

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.first_pass import FirstPass
from alignment.language.fst import Fst, arcs
from alignment.language.lexicon import Lexicon
from alignment.language.models import LanguageModel
from alignment.language.spelling import fold
from alignment.language.tags import is_class_tag
from alignment.search import viterbi
from alignment.search.beam import Buffers, Search, SearchOptions, bind
from alignment.search.fillers import ENTRY_DEPTH, Filler
from alignment.search.graph import Graph, arranged, compose_grammar
from alignment.search.joins import open_joins
from alignment.search.lattice import NO_WORD, Lattice
from bam.arrays import Ints, Longs
from bam.errors import InputError
from bam.simd import kernel

MAX_ARCS = 4_000_000
"""In all the classes of one request. A name takes some dozens."""
_CARRIER_DEPTH = ENTRY_DEPTH // 3
"""Epsilon arcs are followed in this order: out of a class, within the carrier, into a class."""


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
    senones: Ints
    arcs: np.ndarray
    bound: np.ndarray


class _Ends(NamedTuple):
    """How much of a room is in use."""

    states: int
    arcs: int
    labels: int
    words: int

    @classmethod
    def of(cls, graph: Graph, words: Sized) -> _Ends:
        return cls(len(graph.depths), len(graph.fst.arcs), len(graph.triphones), len(words))


class Carrier:
    """The graph of a language model that may have class tags. Threads may share it."""

    def __init__(self, first_pass: FirstPass, lm: LanguageModel, lm_weight: float) -> None:
        self.first_pass, self.lm_weight = first_pass, lm_weight
        self.tags = tuple(filter(is_class_tag, lm.words))
        self.lexicon = first_pass.vocabulary.covering(set(lm.words) - set(self.tags))
        graph, self._slots = _with_slots(first_pass, self.lexicon, lm, self.tags)
        self._start, self._ends = graph.fst.start, _Ends.of(graph, self.lexicon.words)
        own = _Room(
            graph.fst.offsets, graph.fst.finals, graph.depths,
            graph.triphones, first_pass.model.tree.senones(graph.triphones),
            graph.fst.arcs, bind(graph, first_pass.model, lm_weight),
        )  # fmt: skip
        # Each request in flight maps these files privately, so it copies only what it changes.
        self._files = [
            (_file_of(array), array.dtype, (len(array) + MAX_ARCS, *array.shape[1:]))
            for array in own
        ]
        self._idle: list[tuple[_Room, Buffers]] = []

    @contextmanager
    def filled(self, fillers: Mapping[str, Filler]) -> Iterator[Filled]:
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

    def _fill(self, room: _Room, buffers: Buffers, fillers: Mapping[str, Filler]) -> Filled:
        at, regions = self._ends, []
        for tag, door, back in self._slots:
            entry = np.inf, back
            if (filler := fillers.get(tag)) is not None:
                regions.append(_Region(tag, at.arcs, at.words, filler.words))
                entry = 0, at.states + filler.graph.fst.start
                at = self._copy(tag, filler, room, at, back)
            for table in room.arcs, room.bound:
                table["cost"][door], table["target"][door] = entry
        offsets, finals = room.offsets[: at.states + 1], room.finals[: at.states]
        fst = Fst(self._start, offsets, room.arcs[: at.arcs], finals)
        graph = Graph(fst, room.triphones[: at.labels], room.depths[: at.states])
        return Filled(graph, room.bound[: at.arcs], self.lm_weight, buffers, self.lexicon, regions)

    def _copy(self, tag: str, filler: Filler, room: _Room, at: _Ends, back: int) -> _Ends:
        """Append a class whose paths go on in the state `back`. Returns the new ends."""
        graph, fst = filler.graph, filler.graph.fst
        if filler.first_pass_digest != self.first_pass.digest:
            raise InputError(f"{tag} was compiled for another first pass", "Compile it again")
        end = _Ends._make(map(add, at, _Ends.of(graph, filler.words), strict=True))
        if max(map(sub, end, self._ends, strict=True)) > MAX_ARCS:
            remedy = "Shorten the lists, or use an n-gram model: a grammar copies a list many times"
            raise InputError(f"With {tag}, the classes have over {MAX_ARCS:,} arcs", remedy)
        np.add(fst.offsets, at.arcs, out=room.offsets[at.states : end.states + 1])
        room.finals[at.states : end.states] = np.inf
        room.depths[at.states : end.states] = graph.depths
        room.triphones[at.labels : end.labels] = graph.triphones
        room.senones[at.labels : end.labels] = filler.senones
        new = slice(at.arcs, end.arcs)
        _renumber(fst.arcs, at, len(graph.depths) - 1, back, room.arcs[new])
        viterbi.bind(room.arcs[new], room.senones, float(self.lm_weight), room.bound[new])
        return end


@kernel
def _renumber(arcs: np.ndarray, at: _Ends, sink: int, back: int, out: np.ndarray) -> None:
    for a in range(len(arcs)):
        arc, new = arcs[a], out[a]
        new.input = arc.input + at.labels * (arc.input != 0)
        new.output = arc.output + at.words * (arc.output != 0)
        new.cost, new.target = arc.cost, back if arc.target == sink else arc.target + at.states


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
    lm_weight: float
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
        spellings = {fold(word): word for word in said}
        if len(spellings) < len(set(said)):  # The best path decides between `will` and `Will`.
            best = lattice.words[lattice.best(lattice.scores(self.lm_weight))]
            spellings |= {fold(w): w for w in map(self.spelling, best[best != NO_WORD].tolist())}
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
    first_pass: FirstPass, lexicon: Lexicon, lm: LanguageModel, tags: tuple[str, ...]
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
    if tags:
        fst, triphones = open_joins(fst, triphones, first_pass, slots[:, 1], stubs)
    graph = arranged(fst, triphones, np.full(len(finals), _CARRIER_DEPTH, np.int16))
    doors = zip(slots.tolist(), fst.offsets[stubs].tolist(), strict=True)
    return graph, [(tags[tag], door, back) for (tag, back), door in doors]


def _file_of(array: np.ndarray) -> BinaryIO:
    """A nameless file that holds the array, with a hole behind it."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as its carrier)
    array.tofile(file)
    file.truncate(array.nbytes + MAX_ARCS * array.strides[0])
    return file
