"""From a lattice to an N-best list with confidences."""

from collections.abc import Sequence

import numpy as np

from alignment.language.lexicon import Lexicon
from alignment.search.confusion import confusion_network
from alignment.search.lattice import NO_WORD, Lattice
from bam.arrays import Doubles, Longs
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
    scores = lattice.scores(weights.lm_weight, weights.word_bonus)
    paths = lattice.n_best(scores, size)
    hypotheses = [hypothesis(lattice, path, lexicon) for path in paths]
    posteriors = word_posteriors(lattice, scores, paths[0])
    return with_confidences(name, hypotheses, weights.confidences(posteriors))


def hypothesis(lattice: Lattice, path: Longs, lexicon: Lexicon) -> Hypothesis:
    words = lattice.words[path]
    text = " ".join([lexicon.words[word] for word in words[words != NO_WORD].tolist()])
    return Hypothesis(text, float(lattice.am[path].sum()), float(lattice.lm[path].sum()))
