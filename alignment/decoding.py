"""Decoding a corpus into lattices."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from alignment.acoustic_model import AcousticModel
from alignment.adaptation.refinement import refine
from alignment.corpus.groups import Group
from alignment.corpus.utterance import Utterance
from alignment.features.extraction import Clip, batches, extract, regroup
from alignment.first_pass import FirstPass
from alignment.front_end import frames_of
from alignment.language.models import LanguageModel
from alignment.search.beam import Search, SearchOptions
from alignment.search.graph import decoding_graph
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
    """A first pass with the graph of a language model.

    One that adapts searches twice: roughly, to find each speaker's transform, and then in full.
    It then adapts further from the lattices, and scores them again.
    """

    def __init__(
        self, first_pass: FirstPass, lm: LanguageModel, options: SearchOptions = SearchOptions()
    ) -> None:
        self.first_pass, self.options = first_pass, options
        self.lexicon = first_pass.vocabulary.covering(lm.words)
        self._graph = decoding_graph(self.lexicon, lm)

    def with_options(self, options: SearchOptions) -> Decoder:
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

    def map_groups[Result](
        self, finish: Callable[[Decoded], Result], groups: Iterable[Group], jobs: int | None = 1
    ) -> Iterator[Result | Skip]:
        """As `decode_groups`, with `finish` applied to each lattice on the same threads."""
        for batch in batches(groups, jobs):
            heard, skips = extract(self.first_pass.mfcc, batch, jobs)
            decoded, lost = self.decode_clips(heard, jobs)
            yield from (*skips, *lost)
            yield from ordered_map(finish, decoded, jobs)

    def decode_clips(
        self, heard: Sequence[Sequence[Clip]], jobs: int | None = 1
    ) -> tuple[list[Decoded], list[Skip]]:
        """Lattices for each group's normalised cepstra."""
        (rough, full), lm_weight = self._searches, self.options.lm_weight
        adapter = self.first_pass.mean_adapter if self.first_pass.unadapted else None

        def guess(clip: Clip, _: AcousticModel) -> StatePath | None:
            lattice = rough.lattice(clip.frames, partial=True)
            return lattice.route(lattice.best(lattice.scores(lm_weight))).path if lattice else None

        def decode(clip: Clip) -> Decoded | Skip:
            if lattice := full.lattice(clip.frames, partial=True):
                return Decoded(clip.utterance, clip.frames, lattice)
            return Skip(clip.utterance.id, "The search found no path. Use a wider beam.")

        def adapt(results: list[Decoded | Skip]) -> list[Decoded]:
            group = [one for one in results if isinstance(one, Decoded)]
            if adapter is None:
                return group
            better = refine(
                adapter, [d.frames for d in group], [d.lattice for d in group], lm_weight
            )
            return list(map(Decoded, [one.utterance for one in group], *better, strict=True))

        results = list(ordered_map(decode, frames_of(self.first_pass, heard, guess, jobs), jobs))
        decoded = chain.from_iterable(ordered_map(adapt, regroup(results, heard), jobs))
        return list(decoded), [one for one in results if isinstance(one, Skip)]

    @cached_property
    def _searches(self) -> tuple[Search, Search]:
        full = Search(self._graph, self.first_pass.model, self.options)
        if self.first_pass.unadapted is None:
            return full, full
        narrow = replace(self.options, beam=GUESS_BEAM, max_active=GUESS_ACTIVE, lattice_beam=0)
        return Search(self._graph, self.first_pass.unadapted, narrow, full.network.arcs), full
