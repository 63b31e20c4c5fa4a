"""Ordering a list by its weighted scores."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bam.arrays import Doubles
from bam.nbest import Hypothesis
from bam.weights import Weights


class Evidence(NamedTuple):
    """What is known of each hypothesis, in arrays of one shape."""

    first: Doubles
    bam: Doubles
    lm: Doubles
    total: Doubles
    words: Doubles

    @classmethod
    def of(cls, hypotheses: Sequence[Hypothesis]) -> Self:
        """Where only one of `am` and `bam` is known, it stands for both."""
        rows = [
            (
                _either(h.am, h.bam),
                _either(h.bam, h.am),
                h.lm or 0,
                h.total or 0,
                len(h.text.split()),
            )
            for h in hypotheses
        ]
        return cls(*np.array(rows, np.float64).reshape(-1, len(cls._fields)).T)

    def scores(self, weights: Weights) -> Doubles:
        lm = self.lm + weights.total_weight * self.total
        return weights.score(self.first, self.bam, lm, self.words)


def rank(
    hypotheses: Sequence[Hypothesis], bam: Doubles, weights: Weights
) -> tuple[list[int], list[Hypothesis]]:
    """The order of the hypotheses, and them in that order with their `bam` and `score`.

    Where `bam` is NaN the model has no opinion: that hypothesis moves as the list's median does.
    """
    first = np.array([h.am or 0.0 for h in hypotheses])
    judged = ~np.isnan(bam)
    bam = np.where(judged, bam, first + (np.median((bam - first)[judged]) if judged.any() else 0))
    values = zip(hypotheses, bam.tolist(), strict=True)
    scored = [Hypothesis(h.text, h.am, h.lm, value, None, h.total) for h, value in values]
    scores = Evidence.of(scored).scores(weights).tolist()
    order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    ranked = ((scored[i], scores[i]) for i in order)
    return order, [Hypothesis(h.text, h.am, h.lm, h.bam, score, h.total) for h, score in ranked]


def _either(score: float | None, other: float | None) -> float:
    return (other or 0.0) if score is None else score
