"""The word error rate of N-best lists against the transcripts of a corpus."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from alignment.corpus.utterance import Corpus
from alignment.language.spelling import fold, split_words
from bam.errors import InputError
from bam.nbest import NBest
from bam.wer import WordErrors, list_errors, word_errors


@dataclass(frozen=True)
class Evaluation:
    best: WordErrors
    """Of each list's first hypothesis."""
    oracle: WordErrors
    """Of each list's hypothesis with the fewest errors."""
    utterances: int
    missing: int
    """Utterances without a list. All their words count as deleted."""

    def to_json(self) -> dict[str, float]:
        """The rates in percent, and the counts behind them."""
        return {
            "wer": self.best.rate,
            "oracle_wer": self.oracle.rate,
            **asdict(self.best),
            "utterances": self.utterances,
            "missing": self.missing,
        }


def scored_words(text: str) -> list[str]:
    """The words of `text` in the form in which they are compared."""
    return [fold(word) for word in split_words(text)]


def evaluate(corpus: Corpus, lists: Iterable[NBest]) -> Evaluation:
    """Score the lists, whatever their letter case and punctuation.

    A list whose utterance was skipped, or has no transcript, is not scored.
    """
    pending = {u.id: scored_words(u.text) for u in corpus.utterances if u.text is not None}
    if not any(pending.values()):
        raise InputError("The corpus has no transcripts", "Score against a transcribed corpus")
    utterances = len(pending)
    ids = {u.id for u in corpus.utterances} | {skip.id for skip in corpus.skipped}
    best = oracle = WordErrors()
    for nbest in lists:
        if nbest.id not in ids:
            problem = f"There is a list for {nbest.id!r}, but the corpus has no such utterance"
            raise InputError(problem, "Give the corpus that the lists were decoded from")
        if (reference := pending.pop(nbest.id, None)) is not None:
            hypotheses = [scored_words(h.text) for h in nbest.hypotheses] or [[]]
            best += word_errors(reference, hypotheses[0])
            oracle += word_errors(
                reference, hypotheses[list_errors(reference, hypotheses).argmin()]
            )
    lost = sum((word_errors(reference, []) for reference in pending.values()), WordErrors())
    return Evaluation(best + lost, oracle + lost, utterances, len(pending))
