"""From a lattice to an N-best list with confidences."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from alignment.language.lexicon import Lexicon
from alignment.search.confusion import confusion_network
from alignment.search.lattice import NO_WORD, Lattice
from bam.arrays import Doubles, Longs, offsets_of
from bam.nbest import Hypothesis, NBest
from bam.weights import Weights

LIST_SIZE = 100


def word_posteriors(lattice: Lattice, scores: Doubles, path: Longs) -> Doubles:
    """For each word on a path, its share of its slot in the lattice's confusion network."""
    posteriors = []
    for piece, links, part in lattice.pieces(scores, path):
        words = lattice.words[part][lattice.words[part] != NO_WORD]
        posteriors.append(confusion_network(piece, scores[links], words).of(words))
    return np.concatenate(posteriors)


def with_confidences(name: str, hypotheses: Sequence[Hypothesis], confidences: Doubles) -> NBest:
    """An utterance's confidence is the share of its words that are expected to be right."""
    overall = float(confidences.mean()) if len(confidences) else 0.0
    return NBest(name, tuple(hypotheses), round(overall, 4), tuple(confidences.round(4).tolist()))


def best_list(
    name: str, lattice: Lattice, lexicon: Lexicon, weights: Weights, size: int = LIST_SIZE
) -> NBest:
    """The first pass's `size` best word sequences."""
    return draw_list(name, lattice, lexicon.words, weights, size)[0]


def draw_list(
    name: str, lattice: Lattice, spellings: Sequence[str], weights: Weights, size: int
) -> tuple[NBest, Longs]:
    """As `best_list`, with the links of the best."""
    scores = lattice.scores(weights.lm_weight, weights.word_bonus)
    paths = lattice.n_best(scores, size)
    posteriors = word_posteriors(lattice, scores, paths[0])
    listed = hypotheses_of(lattice, paths, spellings)
    return with_confidences(name, listed, weights.confidences(posteriors)), paths[0]


def hypotheses_of(
    lattice: Lattice, paths: Sequence[Longs], spellings: Sequence[str]
) -> list[Hypothesis]:
    links, cuts = np.concatenate(paths), offsets_of([len(path) for path in paths])
    spoken = lattice.words[links] != NO_WORD
    words = [spellings[word] for word in lattice.words[links[spoken]].tolist()]
    texts = (" ".join(words[a:b]) for a, b in pairwise(offsets_of(spoken)[cuts].tolist()))
    am, lm = (np.add.reduceat(x[links], cuts[:-1]).tolist() for x in (lattice.am, lattice.lm))
    return list(map(Hypothesis, texts, am, lm, strict=True))
