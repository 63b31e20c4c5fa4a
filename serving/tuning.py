"""Choosing the weights and calibrating the confidences on a development set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize

from alignment.corpus.utterance import Corpus
from alignment.decoding import Decoded
from alignment.hypotheses import LIST_SIZE
from bam.errors import InputError
from bam.nbest import NBest
from bam.parallel import ordered_map
from bam.weights import Weights, logit
from bam.wer import correct_words, list_errors
from serving.evaluation import scored_words
from serving.ranking import Evidence

_PRIOR_ERRORS = 0.05
"""What one squared step of the grid away from the defaults must save, in word errors."""


class Contest:
    """Lists whose errors are known, so that any weights can be tried on them quickly."""

    def __init__(self, corpus: Corpus, lists: Iterable[NBest]) -> None:
        pairs = _with_references(corpus, lists)
        self.evidence = Evidence.of([h for nbest, _ in pairs for h in nbest.hypotheses])
        self.words = sum(len(truth) for _, truth in pairs)
        self._sizes = np.array([len(nbest.hypotheses) for nbest, _ in pairs])
        self.starts = np.cumsum(self._sizes) - self._sizes
        self._errors = np.concatenate(
            [list_errors(truth, [scored_words(h.text) for h in n.hypotheses]) for n, truth in pairs]
        )

    def errors(self, weights: Weights) -> int:
        scores = self.evidence.scores(weights)
        tops = np.repeat(np.maximum.reduceat(scores, self.starts), self._sizes)
        winners = np.flatnonzero(scores == tops)
        return int(self._errors[winners[winners.searchsorted(self.starts)]].sum())

    def rate(self, weights: Weights) -> float:
        """The WER, in percent."""
        return 100 * self.errors(weights) / self.words


def tune(corpus: Corpus, lists: Iterable[NBest]) -> tuple[Weights, float]:
    """The weights of fewest word errors on these lists, and the WER under them, in percent.

    The errors are smoothed over a grid of weights, so that a lucky point does not win.
    """
    contest = Contest(corpus, lists)
    axes = _axes(contest.evidence, contest.starts)
    grid = [Weights(**dict(zip(axes, point, strict=True))) for point in product(*axes.values())]
    counts = np.reshape([contest.errors(w) for w in grid], [len(axis) for axis in axes.values()])
    costs = gaussian_filter(counts.astype(float), sigma=1, mode="nearest")
    for place, (name, axis) in zip(np.indices(counts.shape), axes.items(), strict=True):
        default = np.abs(np.array(axis) - getattr(Weights, name)).argmin()
        costs += _PRIOR_ERRORS * (place - default) ** 2
    best = grid[costs.argmin()]
    return best, contest.rate(best)


def tune_on_lattices(
    corpus: Corpus,
    lattices: Sequence[Decoded],
    listed: Callable[[Decoded, Weights, int], NBest],
    jobs: int | None = None,
) -> Weights:
    """Tune and calibrate, where `listed` draws a list of some size from a lattice."""

    def lists(weights: Weights, size: int) -> Iterator[NBest]:
        return ordered_map(lambda decoded: listed(decoded, weights, size), lattices, jobs)

    weights, _ = tune(corpus, lists(Weights(), LIST_SIZE))
    return calibrate(corpus, lists(weights, 1), weights)


def _axes(evidence: Evidence, starts: np.ndarray) -> dict[str, list[float]]:
    """The values to try for each weight that matters to these lists."""
    axes = {"word_bonus": np.arange(-4, 2.1, 0.5)}
    if (evidence.first != evidence.bam).any():
        axes["first_pass"] = np.linspace(0, 1, 11)
    if evidence.lm.any() or not evidence.total.any():
        axes["lm_weight"] = Weights.lm_weight * 1.1 ** np.arange(-9, 10)
    if evidence.total.any():
        # A lone score comes on any scale, so its range is set by how much it varies in a list.
        highest, lowest = (f.reduceat(evidence.total, starts) for f in (np.maximum, np.minimum))
        axes["total_weight"] = np.geomspace(0.1, 300, 24) / (np.mean(highest - lowest) or 1)
    return {name: [float(f"{value:.3g}") for value in axis] for name, axis in axes.items()}


def calibrate(corpus: Corpus, lists: Iterable[NBest], weights: Weights) -> Weights:
    """Refit the calibration of `weights`, under which these lists got their confidences."""
    confidences, right = list[float](), list[bool]()
    for nbest, truth in _with_references(corpus, lists):
        words = [" ".join(scored_words(word)) for word in nbest.text.split()]
        if nbest.word_confidences:
            confidences += nbest.word_confidences
            right += correct_words(truth, words).tolist()
    start = np.array([weights.confidence_slope, weights.confidence_offset])
    odds = logit(weights.posteriors(np.array(confidences)))
    signs = np.where(right, 1, -1)

    def loss(point: np.ndarray) -> float:
        surprise = np.logaddexp(0, -signs * (point[0] * odds + point[1])).sum()
        return surprise + np.square(point - start).sum()

    slope, offset = minimize(loss, start, bounds=[(0.05, None), (None, None)]).x.round(4).tolist()
    return replace(weights, confidence_slope=slope, confidence_offset=offset)


def _with_references(corpus: Corpus, lists: Iterable[NBest]) -> Sequence[tuple[NBest, list[str]]]:
    texts = {u.id: u.text for u in corpus.utterances if u.text}
    pairs = [(n, scored_words(texts[n.id])) for n in lists if n.id in texts and n.hypotheses]
    if not any(truth for _, truth in pairs):
        raise InputError(
            "No list has a transcript to tune on", "Give the lists' transcribed corpus"
        )
    return pairs
