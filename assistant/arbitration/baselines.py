"""The network's rivals. scikit-learn fits them, and they are kept and applied as plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from assistant.arbitration.encoding import Inputs
from assistant.arbitration.network import Examples
from assistant.arbitration.options import Method
from bam.arrays import Doubles, Floats, Ints, Longs, offsets_of

MAX_EXAMPLES = 20_000
"""A sample of this size is used. Kernels and trees grow faster than their data."""
TREES = 500


@dataclass(frozen=True)
class Baseline:
    method: Method
    columns: Longs
    """The one-hot columns that training saw."""
    arrays: tuple[np.ndarray, ...]

    def margins(self, inputs: Inputs) -> Doubles:
        """Positive for the cloud."""
        return _MARGINS.get(self.method, _linear)(table(inputs, self.columns), *self.arrays)


def table(inputs: Inputs, columns: Longs) -> Floats:
    return np.hstack((inputs.numbers, inputs.one_hot()[:, columns].toarray()), dtype=np.float32)


def make_estimator(method: Method) -> Any:
    from sklearn import ensemble, linear_model, naive_bayes, svm

    return {
        "bayes": naive_bayes.GaussianNB(var_smoothing=0.01),
        "logistic": linear_model.LogisticRegression(max_iter=1000),
        "linear-svm": svm.LinearSVC(dual=False),
        "rbf-svm": svm.SVC(gamma="auto"),
        "forest": ensemble.RandomForestClassifier(TREES, random_state=0),
    }[method]


def train_baseline(method: Method, examples: Examples) -> Baseline:
    """For labels that are 0 or 1."""
    if (count := len(examples.labels)) > MAX_EXAMPLES:
        examples = examples.take(np.random.default_rng(0).choice(count, MAX_EXAMPLES, False))
    columns = np.unique(examples.inputs.one_hot().indices).astype(np.int64)
    x = table(examples.inputs, columns)
    fitted = make_estimator(method).fit(x, examples.labels, sample_weight=examples.weights)
    if method == "bayes":
        arrays = fitted.theta_, fitted.var_, fitted.class_prior_
    elif method == "rbf-svm":
        arrays = fitted.support_vectors_, fitted.dual_coef_[0], fitted.intercept_
    elif method == "forest":
        return Baseline(method, columns, _nodes([tree.tree_ for tree in fitted.estimators_]))
    else:
        return Baseline(method, columns, (fitted.coef_[0], fitted.intercept_))
    return Baseline(method, columns, arrays)


def _nodes(trees: list[Any]) -> tuple[np.ndarray, ...]:
    """All trees end to end. A leaf is its own child."""
    sizes = [tree.node_count for tree in trees]
    roots = offsets_of(sizes)[:-1]
    left, right, features, thresholds, values = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold", "value")
    )
    children = np.where(left < 0, np.arange(len(left)), np.add([left, right], roots.repeat(sizes)))
    return (
        roots,
        children.astype(np.int32),
        features.clip(0).astype(np.int32),
        thresholds,
        values[:, 0, 1],
    )


def _linear(x: Floats, weights: Doubles, bias: Doubles) -> Doubles:
    return x @ weights + bias


def _bayes(x: Floats, means: Doubles, variances: Doubles, priors: Doubles) -> Doubles:
    costs = ((x[:, None] - means) ** 2 / variances + np.log(variances)).sum(axis=2)
    return np.diff(np.log(priors) - costs / 2)[:, 0]


def _kernel(x: Floats, supports: Doubles, weights: Doubles, bias: Doubles) -> Doubles:
    return np.exp(-cdist(x, supports, "sqeuclidean") / x.shape[1]) @ weights + bias


def _forest(
    x: Floats, roots: Longs, children: Ints, features: Ints, thresholds: Doubles, shares: Doubles
) -> Doubles:
    nodes = np.tile(roots, (len(x), 1))
    while (children[0, nodes] != nodes).any():
        right = np.take_along_axis(x, features[nodes], axis=1) > thresholds[nodes]
        nodes = children[right.astype(int), nodes]
    return shares[nodes].mean(axis=1) - 0.5


_MARGINS: dict[Method, Callable[..., Doubles]] = {
    "bayes": _bayes,
    "rbf-svm": _kernel,
    "forest": _forest,
}
