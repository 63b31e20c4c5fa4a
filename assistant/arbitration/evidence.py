"""What a decision rests on: numbers, and bags of names and words. NaN stands for "not given"."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from assistant.arbitration.nlu import Meaning
from assistant.arbitration.options import Features
from assistant.arbitration.requests import Request, Result
from bam.nbest import Hypothesis
from bam.weights import Weights
from serving.evaluation import scored_words

_UNSCORED = Hypothesis("", None, None)


class Bag(NamedTuple):
    kind: str
    """Bags of one kind share their embeddings."""
    tokens: Sequence[str]


class Evidence(NamedTuple):
    numbers: list[float]
    names: list[Bag]
    words: list[Bag]


def gather(request: Request, features: Features, waited: bool) -> Evidence:
    """Unless it has `waited`, a decision knows nothing of the cloud's result."""
    embedded, cloud = request.embedded, request.cloud
    sides = {"embedded": embedded, "cloud": cloud} if waited else {"embedded": embedded}
    found = Evidence([x for side in sides.values() for x in _confidence(side)], [], [])
    if features == "confidence":
        return found._replace(names=[Bag("context", ())])  # No array is then without columns.
    meanings = [side.meaning or Meaning() for side in sides.values()]
    found.names.append(Bag("context", request.context.split()))
    for m in meanings:
        fields = {"domain": [m.domain], "action": [m.action], "entity": m.entities}
        found.names.extend(Bag(name, values) for name, values in fields.items())
    if features == "nlu":
        return found
    for kind, side in sides.items():
        found.numbers.extend(_shape(side))
        steady = set(side.words).intersection(*side.sentences[1:2])
        doubtful = [word for word in side.words if word not in steady]
        found.words.extend((Bag(kind, side.words), Bag(kind, doubtful)))
    if waited:
        for kind, side, other in ("embedded", embedded, cloud), ("cloud", cloud, embedded):
            theirs = set(other.words)
            found.numbers.extend(_dispute(side, other))
            found.words.append(Bag(kind, [word for word in side.words if word not in theirs]))
        (am, lm, _), (far_am, far_lm, _) = (_scores(side, 0) for side in sides.values())
        found.numbers.extend(
            (math.asinh((am - far_am) / Weights.lm_weight), math.asinh(lm - far_lm))
        )
    return found


def _confidence(side: Result) -> list[float]:
    """The utterance's, and that of its weakest word."""
    overall, each = side.nbest.confidence, side.nbest.word_confidences
    if overall is None:
        overall = fmean(each) if each else math.nan
    weakest = min(each) if each else math.nan
    return [overall, weakest, _log_doubt(overall), _log_doubt(weakest)]


def _log_doubt(confidence: float) -> float:
    """Spreads out the values near 1, which short-circuiting must tell apart."""
    return math.log(max(1 - confidence, 0) + 1e-3)


def _shape(side: Result) -> list[float]:
    """How long the best hypothesis is, how well it scores, and how far it leads."""
    words, letters = len(side.words), sum(map(len, side.words))
    am, lm, score = _scores(side, 0)
    each = side.nbest.word_confidences or (math.nan,)
    values = (
        words, letters / (words + 1), len(side.sentences), len(each) - sum(each),
        am / (letters + 1), lm / (words + 1), lm, score - _scores(side, 1)[2],
    )  # fmt: skip
    return list(map(math.asinh, values))


def _dispute(side: Result, other: Result) -> list[float]:
    """The words that the other side lacks: how many, how sure, and whether it considered them."""
    theirs, considered = set(other.words), {word for words in other.sentences for word in words}
    tokens = side.nbest.text.split()
    each = side.nbest.word_confidences or [math.nan] * len(tokens)
    sure = [c for t, c in zip(tokens, each, strict=False) if not theirs.issuperset(scored_words(t))]
    alien = sum(word not in considered for word in side.words)
    counts = map(math.asinh, (len(sure), sum(sure), len(sure) - sum(sure), alien))
    return [*counts, min(sure, default=1), max(sure, default=1), side.words in other.sentences]


def _scores(side: Result, rank: int) -> tuple[float, float, float]:
    """A hypothesis's acoustic score, its language model's, and that which ranked it."""
    h = side.nbest.hypotheses[rank] if rank < len(side.nbest.hypotheses) else _UNSCORED
    am, lm = (math.nan if x is None else x for x in (h.am, h.lm))
    usual = am / Weights.lm_weight + lm + Weights.word_bonus * len(h.text.split())
    return am, lm, next(x for x in (h.score, h.total, usual) if x is not None)
