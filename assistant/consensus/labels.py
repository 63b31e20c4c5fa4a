"""Inferring each task's class from noisy and biased votes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from assistant.consensus.answers import Answers, Consensus, Method
from bam.arrays import Doubles, Longs
from bam.errors import InputError

MAX_CLASSES = 1000
ITERATIONS, TOLERANCE = 100, 1e-3


@dataclass(frozen=True)
class Votes:
    """N votes on T tasks for C classes."""

    task: Longs
    worker: Longs
    label: Longs

    @cached_property
    def counts(self) -> Doubles:
        """(T, C)"""
        return _tally(self.task, self.label).toarray()

    @cached_property
    def shares(self) -> Doubles:
        """(T, C)"""
        return _normalised(self.counts)


def majority(votes: Votes) -> Doubles:
    """(T, C) each class's share of the votes."""
    return votes.shares


def dawid_skene(votes: Votes, pooling: float = 0.0, anchor: float = 0.0) -> Doubles:
    """(T, C) posteriors by EM, with a confusion matrix for each worker (Dawid and Skene, 1979).

    Args:
        pooling: Each row of a worker's matrix begins with so many votes like the whole crowd's.
        anchor: The votes' own share of the estimate that the matrices are learned from. Without
            it, workers who err together can pull a class away from its meaning.
    """
    classes = votes.counts.shape[1]
    # A worker's matrix is needed only at the labels that they gave.
    pairs, pair = np.unique(votes.worker * classes + votes.label, return_inverse=True)
    (worker, label), each = np.divmod(pairs, classes), np.arange(len(pairs))
    by_task, by_worker, by_label = (
        _tally(votes.task, pair),
        _tally(worker, each),
        _tally(label, each),
    )

    belief, posteriors = votes.shares, votes.shares
    for _ in range(ITERATIONS):
        counts, prior = by_task.T @ belief, belief.mean(axis=0) + 1e-12
        crowd = _normalised((by_label @ counts).T + 1 / classes).T
        weight = pooling + 1e-6
        confusion = (counts + weight * crowd[label]) / ((by_worker @ counts)[worker] + weight)
        last, posteriors = posteriors, _softmax(by_task @ np.log(confusion) + np.log(prior))
        belief = (1 - anchor) * posteriors + anchor * votes.shares
        if np.abs(posteriors - last).max() < TOLERANCE:
            break
    return posteriors


def auto(votes: Votes) -> Doubles:
    """Dawid-Skene, guarded against workers with few votes and against errors that workers share."""
    return dawid_skene(votes, pooling=5.0, anchor=0.25)


def plat(votes: Votes) -> Doubles:
    """Two classes: move the threshold on the rarer label's share, after Zhang, Wu and Sheng (2015).

    Biased workers leave the rare class's tasks short of a majority. The threshold goes to the
    valley between the two peaks of the shares' histogram, or just past a lone peak. Shares are
    stretched so that it lies at one half.
    """
    if votes.counts.shape[1] > 2:
        raise InputError("The method plat is for two classes", "Use gtic or auto")
    rare = votes.counts.sum(axis=0).argmin()
    share, steps = votes.shares[:, rare], int(np.median(votes.counts.sum(axis=1)))
    heights = np.bincount(np.rint(share * steps).astype(int), minlength=steps + 1)
    peak = heights[: steps // 2 + 1].argmax()
    rise = heights[peak:] - np.minimum.accumulate(heights[peak:])
    if rise.max() > 0:
        last_common = peak + heights[peak : peak + rise.argmax()].argmin()
    else:
        last_common = max(peak, heights.cumsum().searchsorted(len(share) / 2))
    threshold = min(0.5, (last_common + 0.5) / steps)
    belief = np.interp(share, (0, threshold, 1), (0, 0.5, 1))[:, None]
    return np.where(np.arange(votes.counts.shape[1]) == rare, belief, 1 - belief)


def gtic(votes: Votes) -> Doubles:
    """Any classes: cluster the tasks by their votes, after Zhang, Sheng, Wu and Wu (2016).

    K-means starts from each class's clearest task, and clusters get the classes that their votes
    favour. A cluster's centre takes on the crowd's bias, and so shifts the borders.
    """
    from scipy.optimize import linear_sum_assignment

    shares, classes = votes.shares, votes.counts.shape[1]
    centres, nearest = shares[shares.argmax(axis=0)], np.full(len(shares), -1)
    for _ in range(ITERATIONS):
        distances = (shares**2).sum(axis=1)[:, None] - 2 * shares @ centres.T + (centres**2).sum(1)
        if np.array_equal(nearest, nearest := distances.argmin(axis=1)):
            break
        for cluster in np.unique(nearest):
            centres[cluster] = shares[nearest == cluster].mean(axis=0)
    _, clusters = linear_sum_assignment(centres.T, maximize=True)
    variance = distances.min(axis=1).mean() / max(classes - 1, 1) + 1e-6
    return _softmax(-distances[:, clusters] / (2 * variance))


METHODS: dict[Method, Callable[[Votes], Doubles]] = {
    "auto": auto,
    "majority": majority,
    "dawid-skene": dawid_skene,
    "plat": plat,
    "gtic": gtic,
}


def merge_labels(answers: Answers, method: Method = "auto") -> Consensus:
    """One label a task. A tie goes to the label that is commoner overall."""
    names, label, totals = np.unique(
        np.array(answers.values, object), return_inverse=True, return_counts=True
    )
    if len(names) > MAX_CLASSES:
        problem = f"There are {len(names):,} different labels, which is over {MAX_CLASSES:,}"
        raise InputError(problem, "If they are transcripts, name their column text", answers.path)
    beliefs = METHODS[method](Votes(answers.task, answers.worker, label))
    best = (beliefs + 1e-9 * totals / totals.sum()).argmax(axis=1)
    # Laplace's rule keeps one lucky vote from making a perfect worker.
    right = np.bincount(answers.worker, beliefs[answers.task, label])
    qualities = (right + 1) / (np.bincount(answers.worker) + 2)
    return Consensus(answers, names[best].tolist(), beliefs.max(axis=1), qualities)


def _tally(rows: Longs, columns: Longs) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)))


def _normalised(weights: Doubles) -> Doubles:
    return weights / weights.sum(axis=1, keepdims=True)


def _softmax(scores: Doubles) -> Doubles:
    return _normalised(np.exp(scores - scores.max(axis=1, keepdims=True)))
