"""Forced alignment: the best path for words that are given."""

from collections.abc import Sequence

from alignment.acoustic_model import AcousticModel
from alignment.language.lexicon import Lexicon
from alignment.search.beam import Search, SearchOptions
from alignment.search.graph import Graph, alternatives_graph
from alignment.search.lattice import Route
from bam.arrays import Floats, Ints

BEAMS = 12.0, 50.0, 400.0
"""Tried in turn, until a path reaches the end of the transcript."""
SHARED_BEAMS = 30.0, 60.0, 400.0
"""For hypotheses that compete in one search, of which the worse must survive too."""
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


def align_alternatives(
    lexicon: Lexicon, sentences: Sequence[Ints], model: AcousticModel, frames: Floats
) -> list[Route | None]:
    """Align the hypotheses of a list in one search, and again those that fell out of its beam."""
    routes: list[Route | None] = [None] * len(sentences)
    pending = list(range(len(sentences)))
    for beam in SHARED_BEAMS:
        graph = alternatives_graph(lexicon, [sentences[i] for i in pending])
        options = SearchOptions(beam, lattice_beam=beam, lm_weight=LM_WEIGHT)
        if lattice := Search(graph, model, options).lattice(frames):
            scores = lattice.scores(LM_WEIGHT)
            for i in pending:
                links = lattice.following(scores, sentences[i])
                routes[i] = None if links is None else lattice.route(links)
        if not (pending := [i for i in pending if routes[i] is None]):
            break
    return routes
