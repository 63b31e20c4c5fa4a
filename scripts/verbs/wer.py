from pathlib import Path
from typing import Annotated

from alignment.corpus.reading import ReadOptions, check_losses, read_corpus
from serving.evaluation import evaluate
from serving.formats import read_lists

from ..arguments import FLAT, CorpusPath, Json, Lists
from ..skips import say_skipped
from ..terminal import print_fields


def wer(
    corpus: CorpusPath,
    lists: Lists,
    /,
    *,
    baseline: Path | None = None,
    json: Json = False,
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
) -> None:
    """Count the word errors of each list's first hypothesis, and of its best (the oracle).

    Rates are in percent. Each `_low` and `_high` pair is a 95% bootstrap interval.

    Args:
        baseline: Other lists of the same utterances, to give the difference from.
    """
    references = read_corpus(corpus, reading, measure=False)
    check_losses(references.skipped, len(references.skipped) + len(references.utterances))
    say_skipped(references.skipped)
    other = evaluate(references, read_lists(baseline, reading.encoding)) if baseline else None
    print_fields(evaluate(references, read_lists(lists, reading.encoding)).to_json(other), json)
