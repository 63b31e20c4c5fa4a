"""The word error rate of N-best lists against the transcripts of a corpus."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from alignment.corpus.utterance import Corpus
from alignment.language.spelling import fold, split_words
from bam.errors import InputError
from bam.nbest import NBest
from bam.wer import WordErrors, bootstrap, list_errors, word_errors


@dataclass(frozen=True)
class Evaluation:
    best: WordErrors
    """Of each list's first hypothesis."""
    oracle: WordErrors
    """Of each list's hypothesis with the fewest errors."""
    utterances: int
    missing: int
    """Utterances without a list. All their words count as deleted."""
    each: dict[str, WordErrors]
    """`best`, by utterance."""

    def interval(self, baseline: Evaluation | None = None) -> tuple[float, float]:
        """A 95% interval for the WER, or for its difference from a baseline on the same corpus."""
        errors = np.array([own.errors for own in self.each.values()])
        if baseline:
            errors -= [baseline.each[name].errors for name in self.each]
        return bootstrap(errors, np.array([own.words for own in self.each.values()]))

    def to_json(self, baseline: Evaluation | None = None) -> dict[str, float]:
        """The rates in percent, and the counts behind them."""
        fields = {"wer": self.best.rate}
        fields["wer_low"], fields["wer_high"] = self.interval()
        if baseline:
            fields["difference"] = self.best.rate - baseline.best.rate
            fields["difference_low"], fields["difference_high"] = self.interval(baseline)
        counts = {"utterances": self.utterances, "missing": self.missing}
        return fields | {"oracle_wer": self.oracle.rate} | asdict(self.best) | counts


def scored_words(text: str) -> list[str]:
    """The words of `text` in the form in which they are compared."""
    if text.isascii() and text.replace(" ", "").isalnum():
        return text.lower().split()
    return [fold(word) for word in split_words(text)]


def stranger(name: str) -> InputError:
    problem = f"There is a list for {name!r}, but the corpus has no such utterance"
    return InputError(problem, "Give the corpus that the lists were decoded from")


def evaluate(corpus: Corpus, lists: Iterable[NBest]) -> Evaluation:
    """Score the lists, whatever their letter case and punctuation.

    A list whose utterance was skipped, or has no transcript, is not scored.
    """
    pending = {u.id: scored_words(u.text) for u in corpus.utterances if u.text is not None}
    if not any(pending.values()):
        raise InputError("The corpus has no transcripts", "Score against a transcribed corpus")
    ids = {u.id for u in corpus.utterances} | {skip.id for skip in corpus.skipped}
    best, oracle = dict.fromkeys(pending, WordErrors()), WordErrors()
    for nbest in lists:
        if nbest.id not in ids:
            raise stranger(nbest.id)
        if (reference := pending.pop(nbest.id, None)) is not None:
            hypotheses = [scored_words(h.text) for h in nbest.hypotheses] or [[]]
            best[nbest.id] = word_errors(reference, hypotheses[0])
            place = list_errors(reference, hypotheses).argmin() if len(hypotheses) > 1 else 0
            oracle += word_errors(reference, hypotheses[place]) if place else best[nbest.id]
    for name, reference in pending.items():
        best[name] = word_errors(reference, [])
        oracle += best[name]
    return Evaluation(sum(best.values(), WordErrors()), oracle, len(best), len(pending), best)
