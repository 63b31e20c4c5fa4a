"""The first pass's HMMs: a tree, and a mixture and a self-loop for each of its senones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from alignment.tree import Tree
from bam.arrays import Doubles, Floats, Ints, Longs, offsets_of
from bam.kernels import NO_BLOCKS, Workspace, accumulate, average_rows, score_frames, workspace
from bam.mixture import Mixture
from bam.simd import kernel


def frames_by_senone(senones: Ints, size: int) -> tuple[Longs, Longs]:
    """The indices of the frames, senone after senone, and the (size + 1,) offsets that cut them."""
    order = np.argsort(senones.astype(np.uint16), kind="stable")  # a radix sort, at this width
    return order, offsets_of(np.bincount(senones, minlength=size))


@dataclass(frozen=True)
class AcousticModel:
    tree: Tree
    rows: Floats
    """(G, 2D + 1) all the Gaussians, as `bam.kernels` has them."""
    offsets: Longs
    """(senones + 1,) cuts `rows` into mixtures."""
    loops: Floats
    """(senones,) the probability of staying for another frame."""

    @classmethod
    def of(cls, tree: Tree, mixtures: Sequence[Floats], loops: Doubles) -> Self:
        """From the rows of each senone's mixture."""
        offsets = offsets_of([len(rows) for rows in mixtures])
        return cls(tree, np.concatenate(mixtures), offsets, loops.astype(np.float32))

    @property
    def dim(self) -> int:
        return self.rows.shape[1] // 2

    @cached_property
    def gaussians(self) -> Mixture:
        """All the mixtures, end to end."""
        return Mixture.from_rows(self.rows)

    @cached_property
    def stay_scores(self) -> Floats:
        return np.log(self.loops)

    @cached_property
    def visit_scores(self) -> Floats:
        """A stay of n frames has the log-probability `n·stay_score + visit_score`."""
        return np.log1p(-self.loops) - self.stay_scores

    def transition_scores(self, triphones: Ints, durations: Ints) -> Doubles:
        """(n,) the log-probability of each triphone's (n, STATES) durations."""
        senones = self.tree.senones(triphones)
        return (durations * self.stay_scores[senones] + self.visit_scores[senones]).sum(axis=1)

    def mixture(self, senone: int) -> Mixture:
        own, every = slice(self.offsets[senone], self.offsets[senone + 1]), self.gaussians
        return Mixture(every.weights[own], every.means[own], every.variances[own])

    def statistics(
        self,
        frames: Floats,
        senones: Ints,
        picks: Longs | None = None,
        weights: Floats | None = None,
    ) -> tuple[Doubles, float]:
        """(G, 2D + 1) EM statistics of `frames[picks]` in their senones, and their likelihood."""
        order, cuts = frames_by_senone(senones, self.tree.size)
        weights = np.ones(len(order), np.float32) if weights is None else weights[order]
        picks, stats = order if picks is None else picks[order], np.zeros(self.rows.shape)
        arrays = self.rows, self.offsets, frames, picks, weights, cuts, NO_BLOCKS
        return stats, _accumulate(*arrays, self._room(), stats)

    def log_likelihoods(self, frames: Floats, senones: Ints, picks: Longs) -> Floats:
        """Of each of `frames[picks]` in its senone. The senones must be in order."""
        cuts = senones.searchsorted(np.arange(len(self.offsets)))
        scores = np.empty(len(picks), np.float32)
        _score(self.rows, self.offsets, frames, picks, cuts, self._room(), scores)
        return scores

    def average_rows(self, frames: Floats, senones: Ints) -> Floats:
        """(T, 2D) `Σ γ·[μ/σ², −1/(2σ²)]` over the Gaussians of each frame's senone."""
        order, cuts = frames_by_senone(senones, self.tree.size)
        averages = np.empty((len(frames), 2 * self.dim), np.float32)
        _average(self.rows, self.offsets, frames, order, cuts, self._room(), averages)
        return averages

    def _room(self) -> Workspace:
        return workspace(self.dim, int(np.diff(self.offsets).max()))


@kernel
def _accumulate(
    rows: Floats,
    offsets: Longs,
    frames: Floats,
    picks: Longs,
    weights: Floats,
    cuts: Longs,
    blocks: Floats,
    room: Workspace,
    stats: Doubles,
) -> float:
    likelihood = 0.0
    for s in range(len(offsets) - 1):
        own, span = slice(offsets[s], offsets[s + 1]), slice(cuts[s], cuts[s + 1])
        likelihood += accumulate(
            rows[own], frames, picks[span], weights[span], blocks, room, stats[own]
        )
    return likelihood


@kernel
def _score(
    rows: Floats,
    offsets: Longs,
    frames: Floats,
    picks: Longs,
    cuts: Longs,
    room: Workspace,
    out: Floats,
) -> None:
    for s in range(len(offsets) - 1):
        mixture, span = rows[offsets[s] : offsets[s + 1]], slice(cuts[s], cuts[s + 1])
        score_frames(mixture, frames, picks[span], room, out[span])


@kernel
def _average(
    rows: Floats,
    offsets: Longs,
    frames: Floats,
    order: Longs,
    cuts: Longs,
    room: Workspace,
    out: Floats,
) -> None:
    for s in range(len(offsets) - 1):
        mixture = rows[offsets[s] : offsets[s + 1]]
        average_rows(mixture, frames, order[cuts[s] : cuts[s + 1]], room, out)
