"""How well requests are decided."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assistant.arbitration.arbiter import Arbiter, take_cloud
from assistant.arbitration.requests import Request
from bam.arrays import Flags
from serving.evaluation import scored_words


@dataclass(frozen=True)
class Rates:
    """In percent."""

    cer: float
    """Wrong choices, of the requests on which one side is better."""
    wer: float
    ser: float
    """Requests with any error."""


@dataclass(frozen=True)
class Evaluation:
    requests: int
    rates: dict[str, Rates]
    """By the way of choosing."""
    skipped: float
    """The percentage of the requests that do not wait."""
    false_positives: float
    """The percentage of the requests that do not wait, though the cloud is better."""
    intent_accuracy: float | None
    """The percentage of the labelled requests whose chosen result has their domain and action."""


def rates(requests: Sequence[Request], cloud: Flags) -> Rates:
    """Of taking the cloud's result where `cloud` says so."""
    own, far = np.array([request.errors for request in requests]).T
    errors = own + cloud * (far - own)
    words = sum(len(scored_words(r.text or "")) for r in requests)
    wrong = (errors > np.minimum(own, far)).sum() / max((own != far).sum(), 1)
    return Rates(
        *(100 * float(x) for x in (wrong, errors.sum() / max(words, 1), (errors > 0).mean()))
    )


def evaluate(arbiter: Arbiter, requests: Sequence[Request]) -> Evaluation:
    """The arbiter on transcribed requests, between the simple rules and the best possible."""
    requests = arbiter.understood(requests)
    chosen, skips = arbiter.choices(requests), arbiter.skips(requests)
    better = np.array([r.errors[1] < r.errors[0] for r in requests])
    ways = {"embedded": np.zeros_like(chosen), "cloud": np.ones_like(chosen)}
    confidences = np.array(
        [(r.embedded.nbest.confidence, r.cloud.nbest.confidence) for r in requests], float
    )
    if np.isfinite(lead := np.diff(confidences)[:, 0]).any():
        ways["higher confidence"] = take_cloud(requests, lead)
    ways |= {"arbiter": chosen, "arbiter, short-circuiting": chosen & ~skips, "oracle": better}
    understood = [
        (found.domain, found.action) == (r.meaning.domain, r.meaning.action)
        for r, cloud in zip(requests, chosen, strict=True)
        if r.meaning and (found := (r.cloud if cloud else r.embedded).meaning)
    ]
    return Evaluation(
        len(requests),
        {name: rates(requests, cloud) for name, cloud in ways.items()},
        100 * float(skips.mean()),
        100 * float((skips & better).mean()),
        100 * float(np.mean(understood)) if understood else None,
    )
