"""QTL beside its special cases and scikit-learn, on the 144 tasks of BAM_DATA's newsgroups.

    python bench/newsgroups.py accuracy|peers|cases|sensitivity|cost [--every N]

A task takes a `rec` and a `sci` group as its source, and two others as its target.
"""

import argparse
import os
import time
from dataclasses import replace
from functools import cache
from itertools import permutations, product
from pathlib import Path

import numpy as np
from scipy.sparse import block_diag, csr_array, vstack
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier
from threadpoolctl import threadpool_limits

from assistant.transfer.documents import read_domain, to_matrix, vocabulary
from assistant.transfer.learning import infer_classes, rehearse
from assistant.transfer.options import TransferOptions
from assistant.transfer.weighting import weigh_all

QTL = TransferOptions(rehearse=False)
CASES = {
    "QTL": QTL,
    "Tri-TL": replace(QTL, ambiguous=0),
    "HIDC": replace(QTL, ambiguous=0, loss="divergence"),
    "DTL": replace(QTL, different=0, ambiguous=0),
}
SWEEPS = {"identical": (0, 80), "synonymous": (0, 80), "different": (0, 45), "ambiguous": (0, 8)}
TASKS = [
    ((a, b), (c, d))
    for (a, c), (b, d) in product(permutations(range(4), 2), permutations(range(4, 8), 2))
]


@cache
def groups():
    paths = sorted(Path(os.environ["BAM_DATA"], "newsgroups").glob("*.svm.gz"))
    bags = [read_domain(path, labelled=False).bags for path in paths]
    columns = vocabulary(bag for group in bags for bag in group)
    return [to_matrix(group, columns) for group in bags]


def load(task):
    """Both domains' tf-idf for the terms that the verb keeps, and their classes."""
    counts = [vstack([groups()[g] for g in pair], "csr") for pair in task]
    kept = np.flatnonzero(np.bincount(vstack(counts).indices) > 1)
    classes = [np.repeat([0, 1], [groups()[g].shape[0] for g in pair]) for pair in task]
    return [x[:, kept] for x in counts], classes


def ours(options):
    def method(counts, given):
        _, settled = rehearse(counts, [given], options)
        return infer_classes(counts, [given], settled)[0]

    return method


def regression(counts, given):
    return LogisticRegression(max_iter=1000).fit(counts[0], given).predict(counts[1])


def self_training(counts, given):
    source, target = weigh_all(counts)
    model = SelfTrainingClassifier(LogisticRegression(alpha=0.1))
    model.fit(vstack([source, target]), np.append(given, np.full(target.shape[0], -1)))
    return model.predict(target)


def report(methods, tasks):
    print(f"| Over {len(tasks)} tasks | Mean | Median | Under 90% | Worst | CPU seconds a task |")
    for name, method in methods.items():
        scores, seconds = [], 0
        for counts, (given, truth) in map(load, tasks):
            start = time.process_time()
            scores.append(100 * np.mean(method(counts, given) == truth))
            seconds += time.process_time() - start
        failed = sum(score < 90 for score in scores)
        print(
            f"| {name} | {np.mean(scores):.2f} | {np.median(scores):.2f} | {failed} |"
            f" {min(scores):.1f} | {seconds / len(tasks):.2f} |",
            flush=True,
        )


def accuracy(tasks):
    report({"QTL": ours(TransferOptions())}, tasks)


def peers(tasks):
    report({"logistic regression": regression, "self-training": self_training}, tasks)


def cases(tasks):
    report({name: ours(options) for name, options in CASES.items()}, tasks)


def sensitivity(tasks):
    changes = [{name: value} for name, values in SWEEPS.items() for value in values]
    report({str(change): ours(replace(QTL, **change)) for change in [{}, *changes]}, tasks)


def cost(tasks):
    """Copies of a task on a diagonal: non-zeros grow as the copies, and cells as their square."""
    print("| Documents | Features | Non-zeros | CPU seconds |")
    counts, (given, _) = load(tasks[0])
    ours(replace(QTL, iterations=1))(counts, given)
    for copies in 1, 2, 4:
        large = [csr_array(block_diag([x] * copies)) for x in counts]
        start, whole = time.process_time(), vstack(large)
        ours(QTL)(large, np.tile(given, copies))
        sizes = " | ".join(f"{size:,}" for size in (*whole.shape, whole.nnz))
        print(f"| {sizes} | {time.process_time() - start:.1f} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, peers, cases, sensitivity, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--every", type=int, default=1, help="take every Nth task")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        parts[arguments.part](TASKS[:: arguments.every])
