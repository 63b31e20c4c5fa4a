"""From labelled sources and unlabelled targets to the targets' labels."""

from collections.abc import Mapping, Sequence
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
from assistant.transfer.weighting import feature_scales, weigh
from bam.arrays import Doubles, Floats, Longs
from bam.errors import InputError
from bam.parallel import blas
from bam.progress import Progress, silent

MAX_CLASSES = 1000
PENALTY = 0.1
"""Of the regressions' squared weights. Documents have length one, so it need not vary."""
START_PENALTY = 1.0
"""QTL needs only a direction, and one that rests on many words carries further."""
REHEARSAL_ITERATIONS = 30


@dataclass(frozen=True)
class Transferred:
    form: Form
    names: list[str]
    """(C,) the labels."""
    columns: Mapping[str, int]
    scales: Floats
    domains: Sequence[csr_array]
    """The weighted documents, the sources first."""
    classes: Sequence[Longs]
    """Of each domain's documents: given or inferred."""
    sources: int
    warning: str
    """Why the labels are not QTL's, if they are not."""

    @property
    def labels(self) -> list[list[str]]:
        """Of each target's documents."""
        return [[self.names[c] for c in classes] for classes in self.classes[self.sources :]]

    def classifier(self) -> TextClassifier:
        """For new documents: a regression on the given and the inferred labels together."""
        weights, biases = _regress(vstack(self.domains, "csr"), np.concatenate(self.classes))
        return TextClassifier(self.form, self.names, self.columns, self.scales, weights, biases)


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
    scales = feature_scales(counts)
    domains = [weigh(x, scales) for x in counts]
    numbers = {name: number for number, name in enumerate(names)}
    given = [np.array([numbers[label] for label in source.labels]) for source in sources]

    with blas().limit(limits=1):
        warning, options = rehearse(domains, given, options)
        classes = [*given, *infer_classes(domains, given, options, progress)]
    form = every[0].form
    return Transferred(form, names, columns, scales, domains, classes, len(sources), warning)


def rehearse(
    domains: Sequence[csr_array], given: Sequence[Longs], options: TransferOptions
) -> tuple[str, TransferOptions]:
    """A warning or "", and the options to go on with.

    QTL drifts towards the documents' main clusters, whether or not those are the classes. So half
    of the sources' documents play the target. QTL may trail the regression there by as much as
    the regression will lose on the real targets, which shows as a loss of its confidence.
    """
    classes = np.concatenate(given)
    order = np.argsort(classes, kind="stable")
    odd = (np.arange(len(order)) - classes[order].searchsorted(classes[order])) % 2 == 1
    if not (options.rehearse and options.iterations and odd.any()):
        return "", options
    documents, shown, hidden = vstack(domains, "csr"), order[~odd], order[odd]
    weights, biases = _regress(documents[shown], classes[shown])
    beliefs = softmax(documents @ weights + biases, axis=1)
    shift = beliefs[hidden].max(axis=1).mean() - beliefs[len(classes) :].max(axis=1).mean()

    brief = replace(options, iterations=min(options.iterations, REHEARSAL_ITERATIONS))
    (inferred,) = infer_classes([documents[shown], documents[hidden]], [classes[shown]], brief)
    plain, drifted = beliefs[hidden].argmax(axis=1) == classes[hidden], inferred == classes[hidden]
    noise = np.sqrt((plain != drifted).sum()) / len(hidden)
    if plain.mean() - drifted.mean() <= max(shift, 0) + noise:
        return "", options
    return (
        f"Within the sources QTL gets {drifted.mean():.0%} right, and logistic regression"
        f" {plain.mean():.0%}, so the labels are the regression's"
    ), replace(options, iterations=0)


def infer_classes(
    domains: Sequence[csr_array],
    given: Sequence[Longs],
    options: TransferOptions = TransferOptions(),
    progress: Progress = silent,
) -> list[Longs]:
    """The classes of the weighted `domains` that follow those whose classes are `given`."""
    sources = len(given)
    penalty = START_PENALTY if options.iterations else PENALTY
    weights, biases = _regress(vstack(domains[:sources], "csr"), np.concatenate(given), penalty)
    scores = [x @ weights + biases for x in domains[sources:]]
    if not options.iterations:
        return [own.argmax(axis=1) for own in scores]
    known = [np.eye(len(biases))[classes] for classes in given]
    factors = qtl.start(domains, [*known, *map(_first_memberships, scores)], options)
    for done in qtl.descend(factors, domains, sources, options):
        progress("factorising", done, options.iterations)
    return [v.argmax(axis=1) for v in factors.memberships[sources:]]


def _regress(
    documents: csr_array, classes: Longs, penalty: float = PENALTY
) -> tuple[Floats, Floats]:
    """Weights (M, C) and biases (C,)."""
    model = LogisticRegression(C=1 / penalty, max_iter=1000).fit(documents, classes)
    weights, biases = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:
        weights, biases = weights * [-0.5, 0.5], biases * [-0.5, 0.5]
    return np.ascontiguousarray(weights, np.float32), biases.astype(np.float32)


def _first_memberships(scores: Floats) -> Doubles:
    """A new domain shifts and shrinks all scores alike, which says nothing about a document."""
    centred = scores - scores.mean(axis=0)
    return softmax(centred / (2 * centred.std() + 1e-9), axis=1)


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
