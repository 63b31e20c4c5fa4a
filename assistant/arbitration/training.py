"""Training an arbiter on transcribed requests."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import bdtr

from assistant.arbitration.arbiter import Arbiter, Judge
from assistant.arbitration.baselines import train_baseline
from assistant.arbitration.encoding import Encoder, Inputs
from assistant.arbitration.network import Examples, Network, train_network
from assistant.arbitration.nlu import Meaning, train_nlu
from assistant.arbitration.options import ArbiterOptions, Ties
from assistant.arbitration.requests import Request
from bam.arrays import Doubles, Flags, Longs
from bam.errors import InputError
from bam.parallel import blas
from bam.progress import Progress, silent

NETWORKS = 5
"""Trained from different seeds, and averaged."""
DEV_SHARE = 0.25
MIN_WINS = 5
ASSURANCE = 0.8
"""How sure it must be, from the dev set, that new requests keep to the budget."""


def train_arbiter(
    train: Sequence[Request],
    dev: Sequence[Request] | None = None,
    options: ArbiterOptions = ArbiterOptions(),
    progress: Progress = silent,
) -> Arbiter:
    """`dev` stops the training and sets the threshold. Without it, speakers are held out."""
    if dev is None:
        train, dev = hold_out(train)
    elif shared := {r.id for r in train} & {r.id for r in dev}:
        problem = f"The utterance {min(shared)!r} is in the dev set too"
        raise InputError(problem, "Keep the two apart, or leave out --dev")
    progress("Arbiter", 0, 3)
    nlu = train_nlu(_labelled(train))
    train, dev = ([r.understood(nlu) for r in decidable(part)] for part in (train, dev))
    progress("Arbiter", 1, 3)
    selector = train_judge(train, dev, options)
    progress("Arbiter", 2, 3)
    gate, threshold = train_gate(train, dev, options)
    progress("Arbiter", 3, 3)
    return Arbiter(nlu, selector, gate, threshold)


def train_judge(train: Sequence[Request], dev: Sequence[Request], options: ArbiterOptions) -> Judge:
    """The judge of which result is better, from requests that are `understood`."""
    _require_both_sides(train, dev)
    if options.ties == "drop":
        train, dev = ([r for r in part if r.errors[0] != r.errors[1]] for part in (train, dev))
    neural = options.method == "network"
    encoder, inputs = Encoder.fit(train, options.features, waited=True, embeds_words=neural)
    examples, classes = _choices(train, inputs, options.ties), 2 + (options.ties == "class")
    if neural:
        held = _choices(dev, encoder.encode(dev), options.ties)
        return Judge(encoder, _networks(examples, held, classes))
    with blas().limit(limits=1):
        # The three classes have an order, so two cuts between them tell them apart.
        cuts = (examples._replace(labels=1 * (examples.labels > k)) for k in range(classes - 1))
        return Judge(encoder, tuple(train_baseline(options.method, cut) for cut in cuts))


def train_gate(
    train: Sequence[Request], dev: Sequence[Request], options: ArbiterOptions
) -> tuple[Judge, float | None]:
    """The judge of whether the cloud is worth waiting for, and its threshold."""
    _require_both_sides(train, dev)
    encoder, inputs = Encoder.fit(train, options.features, waited=False, embeds_words=True)
    examples, held = _faults(train, inputs), _faults(dev, encoder.encode(dev))
    gate = Judge(encoder, _networks(examples, held, classes=2))
    return gate, choose_threshold(gate.margins(dev), gains(dev) > 0, options.budget)


def choose_threshold(margins: Doubles, cloud_better: Flags, budget: float) -> float | None:
    """The highest that keeps to the budget. None if there are too few requests to be sure of any.

    Below the margin of false positive k + 1 lie k of N. The true rate there is over the budget b
    with the probability `P(Binomial(N, b) ≤ k)`.
    """
    wrong = np.sort(margins[cloud_better])
    safe = wrong[bdtr(np.arange(len(wrong)), len(margins), budget / 100) <= 1 - ASSURANCE]
    return float(safe[-1]) - 1e-4 if len(safe) else None  # A batch's size moves the last digits.


def decidable(requests: Sequence[Request]) -> list[Request]:
    """Where a side has no words there is nothing to decide, and so nothing to learn."""
    return [request for request in requests if request.embedded.words and request.cloud.words]


def gains(requests: Sequence[Request]) -> Longs:
    """The errors that taking the cloud's result saves."""
    return np.array([r.errors[0] - r.errors[1] for r in requests], np.int64)


def targets(saved: Longs, ties: Ties) -> Longs:
    """Class 0 where the embedded result is better, and the last class where the cloud's is."""
    if ties == "class":
        return 1 + np.sign(saved)
    return (saved >= 0 if ties == "cloud" else saved > 0).astype(np.int64)


def hold_out(requests: Sequence[Request]) -> tuple[list[Request], list[Request]]:
    """Train and dev sets of different speakers or, with too few of them, of other utterances."""
    for keys in [r.speaker or r.id for r in requests], [r.id for r in requests]:
        counts, held, size = Counter(keys), set(), 0
        for key in sorted(counts, key=lambda key: zlib.crc32(key.encode())):
            if size < DEV_SHARE * len(keys):
                held.add(key)
                size += counts[key]
        if 2 * size <= len(keys):
            break
    pairs = list(zip(requests, keys, strict=True))
    return [r for r, key in pairs if key not in held], [r for r, key in pairs if key in held]


def _networks(examples: Examples, held: Examples, classes: int) -> tuple[Network, ...]:
    with blas().limit(limits=1):
        return tuple(train_network(examples, held, classes, seed) for seed in range(NETWORKS))


def _faults(requests: Sequence[Request], inputs: Inputs) -> Examples:
    """Where the embedded result has any error. Whether the cloud would then do better is mostly
    chance, and blurs the lesson. All weigh the same, since the budget counts requests."""
    faulty = np.array([request.errors[0] > 0 for request in requests], np.int64)
    return Examples(inputs, faulty, np.ones(len(requests), np.float32))


def _choices(requests: Sequence[Request], inputs: Inputs, ties: Ties) -> Examples:
    """A wrong choice costs the errors that it adds."""
    saved = gains(requests)
    weights = np.maximum(abs(saved), 1).astype(np.float32)
    return Examples(inputs, targets(saved, ties), weights / weights.mean())


def _labelled(requests: Sequence[Request]) -> Iterator[tuple[str, Meaning, str]]:
    """The transcripts that have a meaning, and the results that came with one."""
    for request in requests:
        speaker = request.speaker or request.id
        if request.meaning:
            yield request.text or "", request.meaning, speaker
        sides = request.embedded, request.cloud
        yield from ((side.nbest.text, side.meaning, speaker) for side in sides if side.meaning)


def _require_both_sides(train: Sequence[Request], dev: Sequence[Request]) -> None:
    _require_wins(train, "training", MIN_WINS)
    _require_wins(dev, "dev", 1)


def _require_wins(requests: Sequence[Request], part: str, needed: int) -> None:
    saved = gains(requests)
    for side, wins in ("embedded", (saved < 0).sum()), ("cloud", (saved > 0).sum()):
        if wins < needed:
            raise InputError(
                f"The {side} result is the better in {wins} of {len(saved):,} {part} requests",
                f"Give more requests, until each side wins {needed} or more",
            )
