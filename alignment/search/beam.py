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

    def under(self, weights: Weights) -> "SearchOptions":
        return SearchOptions(self.beam, self.lattice_beam, self.max_active, weights.lm_weight)


@dataclass(frozen=True)
class SearchOptions(Beams):
    lm_weight: float = Weights.lm_weight
    """The acoustic score is divided by this."""


class _Buffers(threading.local):
    """A thread's arrays, kept between searches: fresh pages cost more than a short search."""

    def take(self, name: str, size: int, dtype: np.dtype | type) -> np.ndarray:
        """At least `size` entries, which begin with those last left under this name."""
        old = getattr(self, name, None)
        if old is None or len(old) < size:
            setattr(self, name, np.empty(size, dtype))
            if old is not None:
                getattr(self, name)[: len(old)] = old
        return getattr(self, name)[:size]


_buffers = _Buffers()


class Search:
    """H∘graph for one acoustic model. Any number of threads may search it at once."""

    def __init__(self, graph: Graph, model: AcousticModel, options: SearchOptions) -> None:
        self.graph, self.model, self.options = graph, model, options
        fst, weight = graph.fst, float(options.lm_weight)
        arcs = np.empty(len(fst.arcs), viterbi.ARC)
        viterbi.bind(fst.arcs, model.tree.senones(graph.triphones), weight, arcs)
        self._depth = int(graph.depths.max())
        self._network = viterbi.Network(
            fst.offsets, arcs, fst.finals, graph.depths, model.visit_scores,
            weight, weight * options.beam, weight * options.lattice_beam, options.max_active,
        )  # fmt: skip

    def lattice(self, frames: Floats, *, partial: bool = False) -> Lattice | None:
        """The paths through (T, D) frames. None if none reaches the graph's end, unless `partial`
        accepts paths that stop short of it."""
        network, emissions = self._network, self._emissions(frames)
        trellis = self._trellis(64 * min(self.options.max_active * 8, len(network.arcs) + 2000))
        tally = trellis.tally[0]
        trellis.nodes[0] = 0, self.graph.fst.start, 0, -1
        trellis.waiting[network.depths[self.graph.fst.start]] = 0
        viterbi.follow_epsilons(network, trellis, -np.inf)
        viterbi.advance(network, emissions, trellis, len(frames))
        while tally["time"] < len(frames):
            self._prune(trellis)
            if 3 * tally["links"] > len(trellis.links):
                trellis = self._trellis(2 * len(trellis.links))._replace(tally=trellis.tally)
            viterbi.advance(network, emissions, trellis, len(frames))
        complete = viterbi.finish(network, trellis, False)
        if not (complete or (partial and viterbi.finish(network, trellis, True))):
            return None
        self._prune(trellis)
        nodes, links = trellis.nodes[: tally["nodes"]], trellis.links[: tally["links"]]
        return self._read(nodes, links, complete)

    def _emissions(self, frames: Floats) -> viterbi.Emissions:
        model, senones = self.model, len(self.model.loops)
        width = -(-senones // 32) * 32 + 16  # an odd number of cache lines, so no column collides
        return viterbi.Emissions(
            model.rows, model.offsets, model.stay_scores, to_blocks(frames),
            np.full(senones, -1, np.int32),
            _buffers.take("table", BLOCK * width, np.float32).reshape(BLOCK, width),
            _buffers.take("lanes", BLOCK, np.float32),
        )  # fmt: skip

    def _trellis(self, links: int) -> viterbi.Trellis:
        fst = self.graph.fst
        return viterbi.Trellis(
            np.array([(0, 0, 1, 0, 0, self._network.beam)], viterbi.TALLY),
            _buffers.take("hmms", min(8 * self.options.max_active, len(fst.arcs)), viterbi.HMM),
            _buffers.take("nodes", links + 2, viterbi.NODE),
            _buffers.take("links", links, viterbi.LINK),
            _buffers.take("hmm_of_arc", len(fst.arcs), np.uint32),
            _buffers.take("node_of_state", len(fst.finals), np.uint32),
            np.full(self._depth + 2, -1, np.int32),
        )

    def _prune(self, trellis: viterbi.Trellis) -> None:
        slack = _buffers.take("slack", len(trellis.nodes), np.float64)
        numbers = _buffers.take("numbers", len(trellis.nodes), np.int32)
        viterbi.prune(trellis, self._network.lattice_beam, slack, numbers)

    def _read(self, nodes: np.ndarray, links: np.ndarray, complete: bool) -> Lattice:
        fst, times = self.graph.fst, nodes["time"].copy()
        source, target = links["source"].copy(), links["target"].copy()
        arcs, last = fst.arcs.take(links["arc"]), links["arc"] == viterbi.FINAL
        arcs[last] = 0
        if complete:
            arcs["cost"][last] = fst.finals[nodes["state"][source[last]]]
        cuts = np.column_stack((times[source], links["second"], links["third"], times[target]))
        return Lattice(
            times, source, target,
            words=arcs["output"] - 1,
            triphones=self.graph.triphones.take(arcs["input"], axis=0),
            durations=cuts[:, 1:] - cuts[:, :-1],
            am=links["score"] - nodes["score"][source] + self._network.lm_weight * arcs["cost"],
            lm=-arcs["cost"].astype(np.float64),
        )  # fmt: skip
