"""From labelled sources and unlabelled targets to the targets' labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from assistant.transfer import qtl
from assistant.transfer.classifier import TextClassifier
from assistant.transfer.documents import Domain, Form, to_matrix, vocabulary
from assistant.transfer.options import TransferOptions
from assistant.transfer.weighting import feature_scales, weigh, weigh_all
from bam.arrays import Floats, Longs
from bam.errors import InputError
from bam.parallel import blas
from bam.progress import Progress, silent

MAX_CLASSES = 1000
PENALTY = 0.1
"""Of the regressions' squared weights. Documents have length one, so it need not vary."""
START_PENALTY = 1.0
"""QTL needs only a direction, and one that rests on many words carries further."""
REHEARSAL_ITERATIONS = 30
LEAST_DOCUMENTS = 10
"""For each class, in a target whose clusters are to mean something."""


@dataclass(frozen=True)
class Transferred:
    form: Form
    names: list[str]
    """(C,) the labels."""
    columns: Mapping[str, int]
    counts: Sequence[csr_array]
    """Each domain's documents, the sources first."""
    classes: Sequence[Longs]
    """Of each domain's documents: given or inferred."""
    sources: int
    warning: str
    """Why the labels are the regression's and not QTL's, if they are."""

    @property
    def labels(self) -> list[list[str]]:
        """Of each target's documents."""
        return [[self.names[c] for c in classes] for classes in self.classes[self.sources :]]

    def classifier(self) -> TextClassifier:
        """For new documents: a regression on the given and the inferred labels together."""
        scales = feature_scales(self.counts)
        documents = weigh(vstack(self.counts, "csr"), scales)
        weights, biases = _regress(documents, np.concatenate(self.classes))
        return TextClassifier(self.form, self.names, self.columns, scales, weights, biases)


def transfer_labels(
    sources: Sequence[Domain],
    targets: Sequence[Domain],
    options: TransferOptions = TransferOptions(),
    progress: Progress = silent,
) -> Transferred:
    """Label the targets by QTL, which starts from a logistic regression on the sources."""
    every, names = [*sources, *targets], sorted({*chain.from_iterable(s.labels for s in sources)})
    # A term of one document links it to no other.
    columns = vocabulary(chain.from_iterable(domain.bags for domain in every), least=2)
    counts = [to_matrix(domain.bags, columns) for domain in every]
    _check(every, counts, len(sources), len(names))
    numbers = {name: number for number, name in enumerate(names)}
    given = [np.array([numbers[label] for label in source.labels]) for source in sources]

    with blas().limit(limits=1):
        warning, options = rehearse(counts, given, options)
        classes = [*given, *infer_classes(counts, given, options, progress)]
    form = every[0].form
    return Transferred(form, names, columns, counts, classes, len(sources), warning)


def rehearse(
    counts: Sequence[csr_array], given: Sequence[Longs], options: TransferOptions
) -> tuple[str, TransferOptions]:
    """A warning or "", and the options to go on with.

    QTL drifts towards the documents' main clusters, whether or not those are the classes. So half
    of the sources' documents play the target. QTL may trail the regression there by as much as
    the regression will lose on the real targets, which shows as a loss of its confidence.
    """
    if not (options.rehearse and options.iterations):
        return "", options
    classes, regression = np.concatenate(given), replace(options, iterations=0)
    least = LEAST_DOCUMENTS * (classes.max() + 1)
    if any(x.shape[0] < least for x in counts[len(given) :]):
        return f"A target has under {least:,} documents", regression
    order = np.argsort(classes, kind="stable")
    odd = (np.arange(len(order)) - classes[order].searchsorted(classes[order])) % 2 == 1
    if not odd.any():
        return "", options
    documents, shown, hidden = vstack(weigh_all(counts), "csr"), order[~odd], order[odd]
    weights, biases = _regress(documents[shown], classes[shown])
    beliefs = softmax(documents @ weights + biases, axis=1)
    shift = beliefs[hidden].max(axis=1).mean() - beliefs[len(classes) :].max(axis=1).mean()

    brief = replace(options, iterations=min(options.iterations, REHEARSAL_ITERATIONS))
    sources = vstack(counts[: len(given)], "csr")
    (inferred,) = infer_classes([sources[shown], sources[hidden]], [classes[shown]], brief)
    plain, drifted = beliefs[hidden].argmax(axis=1) == classes[hidden], inferred == classes[hidden]
    noise = np.sqrt((plain != drifted).sum()) / len(hidden)
    if plain.mean() - drifted.mean() <= max(shift, 0) + noise:
        return "", options
    return (
        f"Within the sources QTL gets {drifted.mean():.0%}, against {plain.mean():.0%}",
        regression,
    )


def infer_classes(
    counts: Sequence[csr_array],
    given: Sequence[Longs],
    options: TransferOptions = TransferOptions(),
    progress: Progress = silent,
) -> list[Longs]:
    """The classes of the domains (N, M) that follow those whose classes are `given`."""
    sources, classes, domains = len(given), np.concatenate(given), weigh_all(counts)
    if not options.iterations:
        weights, biases = _regress(vstack(domains[:sources], "csr"), classes)
        return [(x @ weights + biases).argmax(axis=1) for x in domains[sources:]]
    known = [np.eye(classes.max() + 1, dtype=np.float32)[own] for own in given]
    guessed = _first_memberships(vstack(counts[:sources], "csr"), classes, counts[sources:])
    factors = qtl.start(domains, [*known, *guessed], options)
    for done in qtl.descend(factors, domains, sources, options):
        progress("factorising", done, options.iterations)
    return [v.argmax(axis=1) for v in factors.memberships[sources:]]


def _regress(
    documents: csr_array, classes: Longs, penalty: float = PENALTY
) -> tuple[Floats, Floats]:
    """Weights (M, C) and biases (C,)."""
    model = LogisticRegression(alpha=penalty, max_iter=1000).fit(documents, classes)
    weights, biases = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:
        weights, biases = weights * [-0.5, 0.5], biases * [-0.5, 0.5]
    return np.ascontiguousarray(weights, np.float32), biases.astype(np.float32)


def _first_memberships(
    source: csr_array, classes: Longs, targets: Sequence[csr_array]
) -> Iterator[Floats]:
    """Each target's V by logistic regression. It decides which cluster gets which label.

    The source's own topic words mislead in a new domain. So a word counts as far as it is equally
    common in both, and a cube root keeps a few strong words from outvoting many weak ones.
    """
    source = weigh(source)
    weights = np.cbrt(_regress(source, classes, START_PENALTY)[0])
    for target in map(weigh, targets):
        rarer, commoner = np.sort([source.mean(axis=0), target.mean(axis=0)], axis=0)
        scores = target @ (weights * (rarer / (commoner + 1e-12))[:, None] ** 2)
        scores -= scores.mean(axis=0)
        yield softmax(scores / (2 * scores.std() + 1e-9), axis=1)


def _check(every: Sequence[Domain], counts: Sequence[csr_array], sources: int, names: int) -> None:
    if not 0 < sources < len(every):
        raise InputError("A source or a target is missing", "Give at least one of each")
    if odd := [domain for domain in every if domain.form != every[0].form]:
        raise InputError("Text and SVMlight are mixed", "Give all files in one form", odd[0].path)
    if not 2 <= names <= MAX_CLASSES:
        problem = f"The number of different labels in the sources is {names:,}"
        raise InputError(problem, f"Give 2 to {MAX_CLASSES:,} classes", every[0].path)
    seen = np.concatenate([x.indices for x in counts[:sources]])
    for domain, x in zip(every[sources:], counts[sources:], strict=True):
        if not np.isin(x.indices, seen).any():
            remedy = "Give domains in one language, or with their features numbered alike"
            raise InputError("The target shares no term with the sources", remedy, domain.path)
