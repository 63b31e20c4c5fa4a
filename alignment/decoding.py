"""Decoding a corpus into lattices."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from alignment.corpus.groups import Group
from alignment.corpus.utterance import Utterance
from alignment.features.extraction import Clip, batches
from alignment.first_pass import FirstPass
from alignment.front_end import hear
from alignment.search.beam import Search, SearchOptions
from alignment.search.graph import Graph
from alignment.search.lattice import Lattice
from bam.arrays import Floats
from bam.errors import Skip
from bam.parallel import ordered_map
from bam.phones import StatePath

GUESS_BEAM, GUESS_ACTIVE = 9.0, 1000
"""The search that only has to find a speaker's transform can be narrow."""


@dataclass(frozen=True)
class Decoded:
    utterance: Utterance
    frames: Floats
    """(T, D), speaker transforms included."""
    lattice: Lattice


class Decoder:
    """A first pass with a decoding graph. One that adapts searches twice."""

    def __init__(
        self, first_pass: FirstPass, graph: Graph, options: SearchOptions = SearchOptions()
    ) -> None:
        self.first_pass = first_pass
        self._search = Search(graph, first_pass.model, options)
        narrow = replace(options, beam=GUESS_BEAM, max_active=GUESS_ACTIVE, lattice_beam=0)
        self._rough = Search(graph, first_pass.unadapted or first_pass.model, narrow)

    def decode_groups(
        self, groups: Iterable[Group], jobs: int | None = 1
    ) -> Iterator[Decoded | Skip]:
        for batch in batches(groups, jobs):
            clips, skips = hear(self.first_pass, batch, self._guess, jobs)
            yield from skips
            yield from ordered_map(self._decode, clips, jobs)

    def _guess(self, clip: Clip) -> StatePath | None:
        if lattice := self._rough.lattice(clip.frames, partial=True):
            return lattice.route(lattice.best(lattice.scores(self._rough.options.lm_weight))).path
        return None

    def _decode(self, clip: Clip) -> Decoded | Skip:
        if lattice := self._search.lattice(clip.frames, partial=True):
            return Decoded(clip.utterance, clip.frames, lattice)
        return Skip(clip.utterance.id, "The search found no path. Use a wider beam.")
