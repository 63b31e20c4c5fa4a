"""The kernels of the beam search, which aligns and decodes alike.

Every active arc of the graph is a three-state HMM with a token in each state:

    score[k](t) = max(score[k](t − 1), score[k − 1](t − 1)) + log p(x_t | senone[k])

A token that leaves an HMM adds a link to the trellis, from the node where it entered to the node
for the arc's target state at that time. The links are in topological order.
"""

from typing import NamedTuple

import numpy as np

from bam.arrays import Doubles, Floats, Ints, Longs
from bam.kernels import BLOCK, score_block
from bam.simd import inlined, kernel, prefetch

HMM = np.dtype(
    [(f"score{k}", "f8") for k in range(3)]
    + [(f"origin{k}", "i4") for k in range(3)]  # the node where each token entered the HMM
    + [("second1", "i4"), ("second2", "i4"), ("third2", "i4")]  # when it entered those states
    + [("arc", "u4"), ("target", "u4")]
    + [(f"senone{k}", "u2") for k in range(3)],
    align=True,
)
NODE = np.dtype([("score", "f8"), ("state", "u4"), ("time", "i4"), ("next", "i4")], align=True)
LINK = np.dtype(
    [("score", "f8")] + [(name, "i4") for name in ("source", "target", "arc", "second", "third")],
    align=True,
)
ARC = np.dtype(
    [("cost", "f4"), ("target", "u4")]
    + [(f"senone{k}", "u2") for k in range(3)]
    + [("sounds", "u2")]  # 0 on an epsilon arc
)
TALLY = np.dtype(
    [(name, "i8") for name in ("time", "hmms", "nodes", "links", "frontier")] + [("beam", "f8")]
)
_AHEAD = 8
"""The graph is far larger than the cache, so loops ask for what they will need this far on."""
FINAL = -1
"""The arc of a link that ends the utterance."""


class Network(NamedTuple):
    """A graph with its HMMs, and how to search it. Beams are in acoustic log-likelihood."""

    offsets: Longs
    arcs: np.ndarray  # ARC records, whose costs are weighted like the beams
    finals: Floats
    depths: np.ndarray
    visit_scores: Floats
    lm_weight: float
    beam: float
    lattice_beam: float
    max_active: int


class Emissions(NamedTuple):
    """The senones' scores for the current block of frames, each computed at first need."""

    rows: Floats
    offsets: Longs
    stay_scores: Floats
    blocks: Floats
    first_block: int  # the number of `blocks[0]`
    scored: Ints  # (senones,) the block that a senone was last scored for
    table: Floats  # (BLOCK, senones)
    lanes: Floats  # (BLOCK,)


class Trellis(NamedTuple):
    """The two indexes are never cleared: an entry counts only if its record points back at it."""

    tally: np.ndarray  # one TALLY; the nodes from `frontier` on are at the current time
    hmms: np.ndarray
    nodes: np.ndarray
    links: np.ndarray
    hmm_of_arc: np.ndarray
    node_of_state: np.ndarray
    waiting: Ints  # for each depth, a list of nodes with epsilon arcs to follow, through `next`


@kernel
def bind(arcs: np.ndarray, senones: Ints, lm_weight: float, out: np.ndarray) -> None:
    """Compose H: write into each arc the senones of its triphone."""
    for a in range(len(arcs)):
        arc, own, bound = arcs[a], senones[arcs[a].input], out[a]
        bound.cost, bound.target, bound.sounds = lm_weight * arc.cost, arc.target, arc.input != 0
        bound.senone0, bound.senone1, bound.senone2 = own[0], own[1], own[2]


@kernel
def _score(emissions: Emissions, senone: np.int64, block: int, following: np.int64) -> None:
    """`following` is the senone to be scored next, or this one if that is not known."""
    e = emissions
    frames, coming = e.blocks[block - e.first_block], e.offsets[following]
    coming += 4 * (following == senone)
    score_block(e.rows, e.offsets[senone], e.offsets[senone + 1], frames, coming, e.lanes)
    for lane in range(BLOCK):
        e.table[lane, senone] = e.lanes[lane] + e.stay_scores[senone]
    e.scored[senone] = block


@kernel
def _score_states(emissions: Emissions, hmms: np.ndarray, block: int) -> None:
    """Score the senones that lack this block, each once the one after it is known."""
    scored, due = emissions.scored, np.int64(-1)
    for hmm in hmms:
        for senone in (hmm.senone0, hmm.senone1, hmm.senone2):
            if scored[senone] != block and senone != due:
                if due >= 0:
                    _score(emissions, due, block, np.int64(senone))
                due = np.int64(senone)
    if due >= 0:
        _score(emissions, due, block, due)


@kernel
def _consume(emissions: Emissions, hmms: np.ndarray, t: int) -> tuple[float, float]:
    """Pass every token through frame t. Returns the best score, and the best emission."""
    now = emissions.table[t % BLOCK]
    if t % BLOCK == 0:
        _score_states(emissions, hmms, t // BLOCK)
    best, loudest, time = -np.inf, np.float32(-np.inf), np.int32(t)
    for hmm in hmms:
        s0, s1, s2 = hmm.score0, hmm.score1, hmm.score2
        # All ones where the token moves on. Masks, because these branches cannot be predicted.
        to1, to2 = np.int32(-np.int32(s0 > s1)), np.int32(-np.int32(s1 > s2))
        hmm.origin2 ^= (hmm.origin2 ^ hmm.origin1) & to2
        hmm.second2 ^= (hmm.second2 ^ hmm.second1) & to2
        hmm.third2 ^= (hmm.third2 ^ time) & to2
        hmm.origin1 ^= (hmm.origin1 ^ hmm.origin0) & to1
        hmm.second1 ^= (hmm.second1 ^ time) & to1
        e0, e1, e2 = now[hmm.senone0], now[hmm.senone1], now[hmm.senone2]
        s0, s1, s2 = s0 + e0, larger(s0, s1) + e1, larger(s1, s2) + e2
        hmm.score0, hmm.score1, hmm.score2 = s0, s1, s2
        best = larger(best, larger(s0, larger(s1, s2)))
        loudest = larger(loudest, larger(e0, larger(e1, e2)))
    return best, float(loudest)


@kernel
def larger(a: float, b: float) -> float:
    """`max` without its care for NaN: one instruction."""
    return a if a > b else b


@kernel
def _enter(
    network: Network, emissions: Emissions, trellis: Trellis, best: float, loudest: float
) -> float:
    """Start tokens on the arcs out of the newest nodes. Returns the best score, with theirs."""
    tally, hmms, scored = trellis.tally[0], trellis.hmms, emissions.scored
    block, now = tally.time // BLOCK, emissions.table[tally.time % BLOCK]
    count, beam = tally.hmms, tally.beam
    hopeless = best - beam - loudest if count else -np.inf
    for n in range(tally.frontier, tally.nodes):
        node, ahead = trellis.nodes[n], trellis.nodes[min(n + _AHEAD, tally.nodes - 1)]
        prefetch(network.arcs, network.offsets[ahead.state])
        prefetch(trellis.hmm_of_arc, network.offsets[ahead.state])
        for a in range(np.uint32(network.offsets[node.state]), network.offsets[node.state + 1]):
            arc = network.arcs[a]
            if not arc.sounds:
                continue
            score = node.score - arc.cost
            if score < hopeless:
                break
            senone = np.int64(arc.senone0)
            if scored[senone] != block:
                _score(emissions, senone, block, senone)
            score += now[arc.senone0]
            if score < best - beam:
                continue
            best, slot = larger(best, score), trellis.hmm_of_arc[a]
            if slot < count and hmms[slot].arc == a:
                if score > hmms[slot].score0:
                    hmms[slot].score0, hmms[slot].origin0 = score, n
            elif count < len(hmms):
                hmm, trellis.hmm_of_arc[a] = hmms[count], count
                count += 1
                hmm.arc, hmm.target = a, arc.target
                hmm.score0, hmm.score1, hmm.score2 = score, -np.inf, -np.inf
                hmm.origin0 = hmm.origin1 = hmm.origin2 = n
                hmm.senone0, hmm.senone1, hmm.senone2 = arc.senone0, arc.senone1, arc.senone2
    _score_states(emissions, hmms[tally.hmms : count], block)
    tally.hmms = count
    return best


@inlined
def _link(
    network: Network,
    trellis: Trellis,
    source: int,
    arc: int,
    state: int,
    score: float,
    times: tuple,
) -> None:
    """Link a node to the node for `state` at the current time."""
    tally, nodes = trellis.tally[0], trellis.nodes
    if tally.links == len(trellis.links):
        return
    n = trellis.node_of_state[state]
    if not (tally.frontier <= n < tally.nodes and nodes[n].state == state):
        n = trellis.node_of_state[state] = np.uint32(tally.nodes)
        tally.nodes += 1
        nodes[n].score, nodes[n].state, nodes[n].time = score, state, tally.time
        depth = network.depths[state]
        prefetch(network.offsets, state)
        nodes[n].next, trellis.waiting[depth] = trellis.waiting[depth], n
    elif score < nodes[n].score - network.lattice_beam:
        return
    nodes[n].score = larger(nodes[n].score, score)
    link = trellis.links[tally.links]
    tally.links += 1
    link.score, link.source, link.target, link.arc = score, source, n, arc
    link.second, link.third = times


@kernel
def _leave(network: Network, trellis: Trellis, floor: float) -> None:
    """Drop the HMMs below `floor`, and let the tokens above it out of their last states."""
    tally, hmms, i = trellis.tally[0], trellis.hmms, 0
    count = tally.hmms
    while i < count:
        hmm, ahead = hmms[i], hmms[min(i + _AHEAD, count - 1)]
        prefetch(trellis.node_of_state, ahead.target)
        if larger(hmm.score0, larger(hmm.score1, hmm.score2)) <= floor:
            count -= 1
            hmms[i] = hmms[count]
            trellis.hmm_of_arc[hmm.arc] = i
            continue
        if hmm.score2 > floor:
            visits, times = network.visit_scores, (hmm.second2, hmm.third2)
            score = hmm.score2 + (visits[hmm.senone0] + visits[hmm.senone1] + visits[hmm.senone2])
            _link(network, trellis, hmm.origin2, hmm.arc, hmm.target, score, times)
        i += 1
    tally.hmms = count


@kernel
def follow_epsilons(network: Network, trellis: Trellis, floor: float) -> None:
    """Follow epsilon arcs from the newest nodes, each after all those that lead to it."""
    waiting, time = trellis.waiting, np.int32(trellis.tally[0].time)
    for depth in range(len(waiting) - 1):
        n, waiting[depth] = waiting[depth], -1
        while n >= 0:
            node = trellis.nodes[n]
            for a in range(network.offsets[node.state], network.offsets[node.state + 1]):
                arc = network.arcs[a]
                if arc.sounds:
                    break
                score = node.score - arc.cost
                if score > floor:
                    _link(network, trellis, n, a, arc.target, score, (time, time))
            n = node.next


@kernel
def advance(network: Network, emissions: Emissions, trellis: Trellis, end: int) -> None:
    """Search up to frame `end`, or until the trellis is three quarters full."""
    tally = trellis.tally[0]
    while tally.time < end and 4 * tally.links < 3 * len(trellis.links):
        best, loudest = _consume(emissions, trellis.hmms[: tally.hmms], tally.time)
        best = _enter(network, emissions, trellis, best, loudest)
        crowding = tally.hmms / network.max_active
        tally.beam = min(network.beam, tally.beam * min(1.05, (crowding + 1e-9) ** -0.1))
        tally.time, tally.frontier = tally.time + 1, tally.nodes
        floor = best - tally.beam if tally.time < end else -np.inf
        _leave(network, trellis, floor)
        follow_epsilons(network, trellis, floor)


@kernel
def finish(network: Network, trellis: Trellis, anywhere: bool) -> bool:
    """Join the nodes in final states, or all the newest if `anywhere`, to one last node."""
    tally, links = trellis.tally[0], trellis.links
    last, before = trellis.nodes[tally.nodes], tally.links
    last.score, last.time = -np.inf, tally.time
    for n in range(tally.frontier, tally.nodes):
        cost = 0 if anywhere else network.finals[trellis.nodes[n].state]
        if cost < np.inf and tally.links < len(links):
            link = links[tally.links]
            tally.links += 1
            link.source, link.target, link.arc = n, tally.nodes, FINAL
            link.score = trellis.nodes[n].score - network.lm_weight * cost
            link.second = link.third = tally.time
            last.score = larger(last.score, link.score)
    if tally.links > before:
        tally.frontier, tally.nodes, tally.hmms = tally.nodes, tally.nodes + 1, 0
    return tally.links > before


@kernel
def prune(trellis: Trellis, beam: float, slack: Doubles, numbers: Ints) -> None:
    """Keep the links that are, or may yet be, on a path within `beam` of the best.

    A node's slack is how far the best path through it falls short of the best path into a live
    node: `slack[source] = min(slack[target] + score[target] − score[link])`.
    """
    tally = trellis.tally[0]
    hmms, nodes = trellis.hmms[: tally.hmms], trellis.nodes[: tally.nodes]
    links = trellis.links[: tally.links]
    slack[: tally.frontier], slack[tally.frontier : tally.nodes] = np.inf, 0
    for hmm in hmms:
        slack[hmm.origin0] = slack[hmm.origin1] = slack[hmm.origin2] = 0
    first = len(links)
    for i in range(len(links) - 1, -1, -1):
        link = links[i]
        if slack[link.target] <= beam:
            shortfall = slack[link.target] + (nodes[link.target].score - link.score)
            if shortfall <= beam:
                slack[link.source] = min(slack[link.source], shortfall)
                first -= 1
                links[first] = link
    kept = 0
    for n in range(len(nodes)):
        if slack[n] <= beam:
            nodes[kept], numbers[n] = nodes[n], kept
            kept += 1
    for i in range(len(links) - first):
        links[i] = links[first + i]
        links[i].source, links[i].target = numbers[links[i].source], numbers[links[i].target]
    for hmm in hmms:
        hmm.origin0, hmm.origin1 = numbers[hmm.origin0], numbers[hmm.origin1]
        hmm.origin2 = numbers[hmm.origin2]
    tally.frontier -= tally.nodes - kept
    tally.nodes, tally.links = kept, len(links) - first
