"""Decoding a corpus into lattices."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from alignment.acoustic_model import AcousticModel
from alignment.corpus.groups import Group
from alignment.corpus.utterance import Utterance
from alignment.features.extraction import Clip, batches, extract
from alignment.first_pass import FirstPass
from alignment.front_end import frames_of
from alignment.language.ngram import NGramModel
from alignment.search.beam import Search, SearchOptions
from alignment.search.graph import decoding_graph
from alignment.search.lattice import Lattice
from bam.arrays import Floats
from bam.errors import Skip
from bam.parallel import ordered_map
from bam.phones import StatePath

Result = TypeVar("Result")

GUESS_BEAM, GUESS_ACTIVE = 9.0, 1000
"""The search that only has to find a speaker's transform can be narrow."""


@dataclass(frozen=True)
class Decoded:
    utterance: Utterance
    frames: Floats
    """(T, D), speaker transforms included."""
    lattice: Lattice


class Decoder:
    """A first pass with the graph of a language model. One that adapts searches twice."""

    def __init__(
        self, first_pass: FirstPass, lm: NGramModel, options: SearchOptions = SearchOptions()
    ) -> None:
        self.first_pass, self.options = first_pass, options
        self.lexicon = first_pass.vocabulary.covering(lm.words)
        self._graph = decoding_graph(self.lexicon, lm)

    def with_options(self, options: SearchOptions) -> "Decoder":
        """A decoder that shares this one's graph."""
        other = copy(self)
        other.options = options
        vars(other).pop("_searches", None)
        return other

    def decode_groups(
        self, groups: Iterable[Group], jobs: int | None = 1
    ) -> Iterator[Decoded | Skip]:
        """A lattice for each utterance, or the reason why it has none."""
        return self.map_groups(lambda decoded: decoded, groups, jobs)

    def map_groups(
        self, finish: Callable[[Decoded], Result], groups: Iterable[Group], jobs: int | None = 1
    ) -> Iterator[Result | Skip]:
        """As `decode_groups`, with `finish` applied to each lattice on the thread that made it."""
        rough, full = self._searches

        def guess(clip: Clip, _: AcousticModel) -> StatePath | None:
            if lattice := rough.lattice(clip.frames, partial=True):
                return lattice.route(lattice.best(lattice.scores(self.options.lm_weight))).path
            return None

        def decode(clip: Clip) -> Result | Skip:
            if lattice := full.lattice(clip.frames, partial=True):
                return finish(Decoded(clip.utterance, clip.frames, lattice))
            return Skip(clip.utterance.id, "The search found no path. Use a wider beam.")

        for batch in batches(groups, jobs):
            heard, skips = extract(self.first_pass.mfcc, batch, jobs)
            yield from skips
            yield from ordered_map(decode, frames_of(self.first_pass, heard, guess, jobs), jobs)

    @cached_property
    def _searches(self) -> tuple[Search, Search]:
        full = Search(self._graph, self.first_pass.model, self.options)
        if self.first_pass.unadapted is None:
            return full, full
        narrow = replace(self.options, beam=GUESS_BEAM, max_active=GUESS_ACTIVE, lattice_beam=0)
        return Search(self._graph, self.first_pass.unadapted, narrow), full
