from typing import Annotated

from alignment.corpus.reading import ReadOptions, read_corpus
from alignment.language.lexicon import read_lexicon
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass

from ..arguments import FLAT, CorpusPath, Jobs, LexiconPath, Output
from ..outputs import check_output
from ..skips import record_beside, report_unknown
from ..terminal import progress_bars, say


def first_pass(
    corpus: CorpusPath,
    /,
    *,
    output: Output,
    lexicon: LexiconPath = None,
    options: Annotated[FirstPassOptions, FLAT] = FirstPassOptions(),
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
    jobs: Jobs = None,
) -> None:
    """Train a recogniser from audio and transcripts."""
    check_output(output, corpus, lexicon)
    words = read_lexicon(lexicon, reading.encoding) if lexicon else None
    with progress_bars() as progress:
        speech = read_corpus(corpus, reading)
        trained, skips = train_first_pass(
            speech, words, options, jobs=jobs, progress=progress, note=say
        )
    trained.save(output)
    report_unknown(speech, trained.lexicon)
    record_beside(skips, output)
    say(f"Wrote {output}: {trained.summary}")
