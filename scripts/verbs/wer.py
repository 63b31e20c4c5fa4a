from typing import Annotated

from alignment.corpus.reading import ReadOptions, read_corpus
from serving.evaluation import evaluate
from serving.formats import read_lists

from ..arguments import FLAT, CorpusPath, Json, Lists
from ..terminal import print_fields


def wer(
    corpus: CorpusPath,
    lists: Lists,
    /,
    *,
    json: Json = False,
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
) -> None:
    """Count the word errors of each list's first hypothesis, and of its best (the oracle)."""
    references = read_corpus(corpus, reading, measure=False)
    print_fields(evaluate(references, read_lists(lists, reading.encoding)).to_json(), json)
