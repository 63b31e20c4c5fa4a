"""The speech that a first pass is trained on, held in memory with its current alignment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from alignment.acoustic_model import AcousticModel, frames_by_senone
from alignment.adaptation import fmllr
from alignment.background import Background
from alignment.features.projection import project
from alignment.search.forced import align
from alignment.search.graph import Graph
from alignment.search.lattice import Route
from alignment.tree import Tree, triphones_of
from bam.arrays import Doubles, Floats, Ints, Longs, offsets_of, ranges
from bam.errors import InputError, Skip
from bam.parallel import ordered_map
from bam.phones import STATES, StatePath


@dataclass(frozen=True)
class Example:
    id: str
    group: int
    original: bool
    """Not a copy at another speed."""
    cepstra: Floats
    words: Ints
    graph: Graph


@dataclass(frozen=True)
class Partition:
    """The aligned frames, shared out among a tree's senones."""

    tree: Tree
    order: Longs
    """The indices of the frames, senone after senone."""
    cuts: Longs
    visits: Longs
    """(senones,) how often a path enters each."""
    sample: Longs
    """Frames of all senones, evenly spread."""


class TrainingSet:
    """Examples in group order, their frames end to end, and a path for each that has one."""

    def __init__(
        self, examples: Sequence[Example], projection: np.ndarray, jobs: int | None
    ) -> None:
        self.examples, self.jobs = examples, jobs
        self.offsets = offsets_of([len(example.cepstra) for example in examples])
        self.paths: list[StatePath | None] = [None] * len(examples)
        self.routes: list[Route | None] = [None] * len(examples)
        self.frames = np.empty((0, 0), np.float32)
        self.transforms: dict[int, Doubles] = {}
        self._partition: Partition | None = None
        self.project(projection)

    def frames_of(self, i: int) -> Floats:
        return self.frames[self.offsets[i] : self.offsets[i + 1]]

    def each[Result](self, function: Callable[[int], Result]) -> list[Result]:
        """`function` of each example's index, on all jobs."""
        return list(ordered_map(function, range(len(self.examples)), self.jobs))

    def aligned(self) -> Iterator[tuple[int, StatePath]]:
        return ((i, path) for i, path in enumerate(self.paths) if path)

    def project(self, projection: np.ndarray) -> None:
        """Make the frames anew from the cepstra, without the groups' transforms."""
        self.projection = projection.astype(np.float32)
        if self.frames.shape[1] != len(projection):
            self.frames = np.empty((self.offsets[-1], len(projection)), np.float32)
        self.each(lambda i: np.copyto(self.frames_of(i), self._unadapted(i)))

    def align(self, model: AcousticModel, *, originals: bool = False) -> None:
        """Align the originals anew. A copy gets its original's path, or with `originals` none."""

        def find(i: int) -> Route | None:
            return align(self.examples[i].graph, model, self.frames_of(i))

        wanted = [i for i, example in enumerate(self.examples) if example.original]
        found = dict(zip(wanted, ordered_map(find, wanted, self.jobs), strict=True))
        self.routes = [found.get(i) for i in range(len(self.examples))]
        paths = {self.examples[i].id: route.path for i, route in found.items() if route}
        self.set_paths(
            [
                _stretched(paths[e.id], len(e.cepstra))
                if e.id in paths and (e.original or not originals)
                else None
                for e in self.examples
            ]
        )

    def set_paths(self, paths: list[StatePath | None]) -> None:
        self.paths, self._partition = paths, None
        if not any(self.paths):
            raise InputError(
                "No transcript could be aligned with its audio",
                "Check that the transcripts and the lexicon belong to the recordings",
            )

    def fitted(self) -> list[tuple[Floats, Route]]:
        """The frames and the route of each aligned original."""
        routes = enumerate(self.routes)
        return [(self.frames_of(i), r) for i, r in routes if r and self.examples[i].original]

    def reject(self, background: Background) -> list[Skip]:
        """Forget the paths of the originals that do not fit, and say why each has none."""

        def judge(i: int) -> Skip | None:
            example, route = self.examples[i], self.routes[i]
            return (
                background.judge(example.id, self.frames_of(i), route) if example.original else None
            )

        verdicts = self.each(judge)
        for i in np.flatnonzero([skip is not None for skip in verdicts]):
            self.paths[i] = self.routes[i] = self._partition = None
        return [skip for skip in verdicts if skip]

    def occupancy(self, phones: int) -> Doubles:
        """(STATES·phones,) each state's share of the frames."""
        counts = np.bincount(self.senones(Tree.of_monophones(phones)), minlength=STATES * phones)
        return counts / counts.sum()

    def adapt(self, model: AcousticModel) -> None:
        """Improve each group's fMLLR transform, and apply it to the frames."""

        def adapt_group(members: list[int]) -> tuple[int, Doubles]:
            group, plain = self.examples[members[0]].group, {i: self._unadapted(i) for i in members}
            aligned = [(plain[i], path) for i in members if (path := self.paths[i])]
            transform = self.transforms.get(group, fmllr.identity(model.dim))
            if aligned:
                transform = fmllr.estimate(model, aligned, transform, iterations=1)
            for i in members:
                self.frames_of(i)[:] = fmllr.apply(transform, plain[i])
            return group, transform

        groups = groupby(range(len(self.examples)), lambda i: self.examples[i].group)
        self.transforms = dict(ordered_map(adapt_group, (list(g) for _, g in groups), self.jobs))

    @contextmanager
    def unadapted(self) -> Iterator[None]:
        """Take the groups' transforms off the frames, until the block ends."""

        def restore(i: int) -> None:
            transform = self.transforms[self.examples[i].group]
            self.frames_of(i)[:] = fmllr.apply(transform, self.frames_of(i))

        self.project(self.projection)
        yield
        self.each(restore)

    def picks(self) -> Longs:
        """The indices of the aligned frames."""
        kept = [i for i, _ in self.aligned()]
        return ranges(self.offsets[kept], np.diff(self.offsets)[kept])

    def senones(self, tree: Tree) -> Ints:
        """The senone of each aligned frame."""
        return np.concatenate([tree.label_frames(path) for _, path in self.aligned()])

    def partition(self, tree: Tree) -> Partition:
        """It is kept until the paths change, since several rounds of EM use each alignment."""
        if self._partition is None or self._partition.tree is not tree:
            paths, picks = [path for _, path in self.aligned()], self.picks()
            visited = tree.senones(np.concatenate([triphones_of(path) for path in paths])).ravel()
            lengths = np.concatenate([path.durations.ravel() for path in paths])
            order, cuts = frames_by_senone(visited, tree.size)
            starts, lengths = picks[offsets_of(lengths)[order]], lengths[order]
            self._partition = Partition(
                tree, ranges(starts, lengths), offsets_of(lengths)[cuts], np.diff(cuts),
                picks[:: 1 + len(picks) // 2000].copy(),
            )  # fmt: skip
        return self._partition

    def _unadapted(self, i: int) -> Floats:
        return project(self.examples[i].cepstra, self.projection)


def _stretched(path: StatePath, frames: int) -> StatePath | None:
    """The same path over another number of frames, if that leaves one for each state."""
    ends, states = path.durations.cumsum(), np.arange(1, path.durations.size + 1)
    if frames < len(states):
        return None
    ends = (ends * frames + ends[-1] // 2) // ends[-1]
    spare = np.maximum.accumulate(ends - states).clip(0, frames - len(states))
    durations = np.diff(spare + states, prepend=0).astype(np.int32)
    return replace(path, durations=durations.reshape(-1, STATES))
