"""The speech that a first pass is trained on, held in memory with its current alignment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.adaptation import fmllr
from alignment.features.projection import project
from alignment.search.forced import align
from alignment.search.graph import Graph
from alignment.search.lattice import Route
from alignment.tree import Tree
from bam.arrays import Doubles, Floats, Ints, Longs, offsets_of, ranges
from bam.errors import InputError
from bam.parallel import ordered_map
from bam.phones import StatePath

Result = TypeVar("Result")


@dataclass(frozen=True)
class Example:
    id: str
    group: int
    cepstra: Floats
    words: Ints
    graph: Graph


class TrainingSet:
    """Examples in group order, their frames end to end, and a path for each that has one."""

    def __init__(self, examples: Sequence[Example], projection: Doubles, jobs: int | None) -> None:
        self.examples, self.jobs = examples, jobs
        self.offsets = offsets_of([len(example.cepstra) for example in examples])
        self.paths: list[StatePath | None] = [None] * len(examples)
        self.routes: list[Route | None] = [None] * len(examples)
        self.frames = np.empty((0, 0), np.float32)
        self.transforms: dict[int, Doubles] = {}
        self.project(projection)

    def frames_of(self, i: int) -> Floats:
        return self.frames[self.offsets[i] : self.offsets[i + 1]]

    def each(self, function: Callable[[int], Result]) -> list[Result]:
        """`function` of each example's index, on all jobs."""
        return list(ordered_map(function, range(len(self.examples)), self.jobs))

    def aligned(self) -> Iterator[tuple[int, StatePath]]:
        return ((i, path) for i, path in enumerate(self.paths) if path)

    def project(self, projection: Doubles) -> None:
        """Make the frames anew from the cepstra."""
        self.projection = projection.astype(np.float32)
        if self.frames.shape[1] != len(projection):
            self.frames = np.empty((self.offsets[-1], len(projection)), np.float32)
        self.each(lambda i: np.copyto(self.frames_of(i), self._unadapted(i)))

    def align(self, model: AcousticModel) -> None:
        routes = self.each(lambda i: align(self.examples[i].graph, model, self.frames_of(i)))
        self.routes, self.paths = routes, [route.path if route else None for route in routes]
        if not any(self.paths):
            raise InputError(
                "No transcript could be aligned with its audio",
                "Check that the transcripts and the lexicon belong to the recordings",
            )

    def adapt(self, model: AcousticModel, iterations: int) -> None:
        """Improve each group's fMLLR transform, and apply it to the frames."""

        def adapt_group(members: list[int]) -> tuple[int, Doubles]:
            group, plain = self.examples[members[0]].group, {i: self._unadapted(i) for i in members}
            aligned = [(plain[i], path) for i in members if (path := self.paths[i])]
            transform = fmllr.estimate(model, aligned, self.transforms.get(group), iterations)
            for i in members:
                self.frames_of(i)[:] = fmllr.apply(transform, plain[i])
            return group, transform

        groups = groupby(range(len(self.examples)), lambda i: self.examples[i].group)
        self.transforms = dict(ordered_map(adapt_group, (list(g) for _, g in groups), self.jobs))

    def picks(self) -> Longs:
        """The indices of the aligned frames."""
        kept = [i for i, _ in self.aligned()]
        return ranges(self.offsets[kept], np.diff(self.offsets)[kept])

    def senones(self, tree: Tree) -> Ints:
        """The senone of each aligned frame."""
        return np.concatenate([tree.label_frames(path) for _, path in self.aligned()])

    def _unadapted(self, i: int) -> Floats:
        return project(self.examples[i].cepstra, self.projection)
