"""The best path through a transcript's graph."""

from alignment.acoustic_model import AcousticModel
from alignment.search.beam import Search, SearchOptions
from alignment.search.graph import Graph
from alignment.search.lattice import Route
from bam.arrays import Floats

BEAMS = 12.0, 50.0, 400.0
"""Tried in turn, until a path reaches the end of the transcript."""
LM_WEIGHT = 10.0
"""Of pronunciations and pauses against the acoustic score."""


def align(
    graph: Graph, model: AcousticModel, frames: Floats, lm_weight: float = LM_WEIGHT
) -> Route | None:
    """None if the transcript cannot be fitted to the frames."""
    for beam in BEAMS:
        options = SearchOptions(beam, lattice_beam=0, max_active=2000, lm_weight=lm_weight)
        if lattice := Search(graph, model, options).lattice(frames):
            return lattice.route(lattice.best(lattice.scores(lm_weight)))
    return None
