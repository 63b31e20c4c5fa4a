"""Beam search of a graph, from frames to a lattice."""

import threading
from dataclasses import dataclass

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.search import viterbi
from alignment.search.graph import Graph
from alignment.search.lattice import Lattice
from bam.arrays import Floats
from bam.errors import InputError
from bam.kernels import BLOCK, to_blocks
from bam.weights import Weights


@dataclass(frozen=True)
class Beams:
    """Beams are in the language model's units: natural logarithms after dividing by its weight."""

    beam: float = 12.0
    """Paths this far behind the best are dropped."""
    lattice_beam: float = 9.0
    """The lattice keeps the paths that end this close to the best."""
    max_active: int = 4000
    """The beam narrows while more HMMs than this are active."""

    def __post_init__(self) -> None:
        if not (min(self.beam, self.max_active) > 0 and self.lattice_beam >= 0):
            raise InputError("A beam or max-active is not positive", "Give positive numbers")

    def under(self, weights: Weights) -> SearchOptions:
        return SearchOptions(self.beam, self.lattice_beam, self.max_active, weights.lm_weight)


@dataclass(frozen=True)
class SearchOptions(Beams):
    lm_weight: float = Weights.lm_weight
    """The acoustic score is divided by this."""


class Buffers:
    """Arrays that are kept between searches: fresh pages cost more than a short search."""

    def take(self, name: str, size: int, dtype: np.dtype | type) -> np.ndarray:
        """At least `size` entries, which begin with those last left under this name."""
        old = getattr(self, name, None)
        if old is None or len(old) < size:
            setattr(self, name, np.empty(size, dtype))
            if old is not None:
                getattr(self, name)[: len(old)] = old
        return getattr(self, name)[:size]


class _ThreadBuffers(Buffers, threading.local):
    pass


_buffers = _ThreadBuffers()


def bind(graph: Graph, model: AcousticModel, lm_weight: float) -> np.ndarray:
    """H∘graph: its arcs with their senones, as `viterbi.ARC` records."""
    arcs = np.empty(len(graph.fst.arcs), viterbi.ARC)
    viterbi.bind(graph.fst.arcs, model.tree.senones(graph.triphones), float(lm_weight), arcs)
    return arcs


class Search:
    """A graph with an acoustic model. Any number of threads may search it at once.

    `bound` saves the call of `bind`, where its result is at hand.
    """

    def __init__(
        self,
        graph: Graph,
        model: AcousticModel,
        options: SearchOptions,
        bound: np.ndarray | None = None,
    ) -> None:
        self.graph, self.model, self.options = graph, model, options
        fst, weight = graph.fst, float(options.lm_weight)
        self.depth = int(graph.depths.max())
        self.network = viterbi.Network(
            fst.offsets, bind(graph, model, weight) if bound is None else bound,
            fst.finals, graph.depths, model.visit_scores,
            weight, weight * options.beam, weight * options.lattice_beam, options.max_active,
        )  # fmt: skip

    def lattice(self, frames: Floats, *, partial: bool = False) -> Lattice | None:
        """The paths through (T, D) frames. None if none reaches the graph's end, unless `partial`
        accepts paths that stop short of it."""
        sweep = Sweep(self, _buffers)
        sweep.advance(frames)
        return sweep.finish(partial)


class Sweep:
    """One utterance's way through a search. It has the buffers to itself until it ends."""

    def __init__(self, search: Search, buffers: Buffers) -> None:
        self._search, self._network, self._buffers = search, search.network, buffers
        self._tallies = np.array([(0, 0, 1, 0, 0, self._network.beam)], viterbi.TALLY)
        self._tally, start = self._tallies[0], search.graph.fst.start
        self._make_room(64 * min(search.options.max_active * 8, len(self._network.arcs) + 2000))
        self._trellis.nodes[0] = 0, start, 0, -1
        self._trellis.waiting[self._network.depths[start]] = 0
        viterbi.follow_epsilons(self._network, self._trellis, -np.inf)

    def advance(self, frames: Floats) -> None:
        """Go on through more frames. Every call but the last must bring whole blocks."""
        emissions, end = self._emissions(frames), self._tally["time"] + len(frames)
        viterbi.advance(self._network, emissions, self._trellis, end)
        while self._tally["time"] < end:
            self._prune()
            if 3 * self._tally["links"] > len(self._trellis.links):
                self._make_room(2 * len(self._trellis.links))
            viterbi.advance(self._network, emissions, self._trellis, end)

    def words_so_far(self) -> list[int]:
        """The word ids behind the best token."""
        self._prune()
        tally, trellis = self._tally, self._trellis
        hmms, links = trellis.hmms[: tally["hmms"]], trellis.links[: tally["links"]]
        node = hmms["origin1"][hmms["score1"].argmax()] if len(hmms) else 0
        best = links[links["score"] == trellis.nodes["score"][links["target"]]]
        arcs = []
        for source, target, arc in best[["source", "target", "arc"]][::-1].tolist():
            if target == node:
                node = source
                arcs.append(arc)
        labels = self._search.graph.fst.arcs["output"][arcs[::-1]]
        return (labels[labels > 0] - 1).tolist()

    def finish(self, partial: bool) -> Lattice | None:
        """As `Search.lattice`."""
        complete = viterbi.finish(self._network, self._trellis, False)
        if not (complete or (partial and viterbi.finish(self._network, self._trellis, True))):
            return None
        self._prune()
        tally, trellis = self._tally, self._trellis
        return self._read(
            trellis.nodes[: tally["nodes"]], trellis.links[: tally["links"]], complete
        )

    def _emissions(self, frames: Floats) -> viterbi.Emissions:
        model, take = self._search.model, self._buffers.take
        senones = len(model.loops)
        width = -(-senones // 32) * 32 + 16  # an odd number of cache lines, so no column collides
        return viterbi.Emissions(
            model.rows, model.offsets, model.stay_scores,
            to_blocks(frames), int(self._tally["time"]) // BLOCK, np.full(senones, -1, np.int32),
            take("table", BLOCK * width, np.float32).reshape(BLOCK, width),
            take("lanes", BLOCK, np.float32),
        )  # fmt: skip

    def _make_room(self, links: int) -> None:
        search, fst, take = self._search, self._search.graph.fst, self._buffers.take
        self._trellis = viterbi.Trellis(
            self._tallies,
            take("hmms", min(8 * search.options.max_active, len(fst.arcs)), viterbi.HMM),
            take("nodes", links + 2, viterbi.NODE),
            take("links", links, viterbi.LINK),
            take("hmm_of_arc", len(fst.arcs), np.uint32),
            take("node_of_state", len(fst.finals), np.uint32),
            np.full(search.depth + 2, -1, np.int32),
        )

    def _prune(self) -> None:
        slack = self._buffers.take("slack", len(self._trellis.nodes), np.float64)
        numbers = self._buffers.take("numbers", len(self._trellis.nodes), np.int32)
        viterbi.prune(self._trellis, self._network.lattice_beam, slack, numbers)

    def _read(self, nodes: np.ndarray, links: np.ndarray, complete: bool) -> Lattice:
        graph, times = self._search.graph, nodes["time"].copy()
        source, target = links["source"].copy(), links["target"].copy()
        arcs, last = graph.fst.arcs.take(links["arc"]), links["arc"] == viterbi.FINAL
        arcs[last] = 0
        if complete:
            arcs["cost"][last] = graph.fst.finals[nodes["state"][source[last]]]
        cuts = np.column_stack((times[source], links["second"], links["third"], times[target]))
        return Lattice(
            times, source, target,
            words=arcs["output"] - 1,
            triphones=graph.triphones.take(arcs["input"], axis=0),
            durations=cuts[:, 1:] - cuts[:, :-1],
            am=links["score"] - nodes["score"][source] + self._network.lm_weight * arcs["cost"],
            lm=-arcs["cost"].astype(np.float64),
            arcs=links["arc"].copy(),
        )  # fmt: skip
