from pathlib import Path
from typing import Annotated

from alignment.corpus.check import check_corpus
from alignment.corpus.reading import ReadOptions, check_losses, read_corpus
from alignment.language.arpa import read_arpa
from alignment.language.lexicon import read_lexicon
from alignment.language.vocabulary import choose_vocabulary

from ..arguments import FLAT, CorpusPath, Jobs, LexiconPath
from ..terminal import progress_bars


def check(
    corpus: CorpusPath,
    /,
    *,
    lexicon: LexiconPath = None,
    lm: Path | None = None,
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
    jobs: Jobs = None,
) -> None:
    """Report everything that is wrong with a corpus, before any training.

    Args:
        lm: An ARPA language model, to compare with the lexicon.
    """
    given = read_lexicon(lexicon, reading.encoding) if lexicon else None
    speech = read_corpus(corpus, reading)
    lm_words = read_arpa(lm).words if lm else None
    words = choose_vocabulary(speech.texts, given).covering(lm_words or ())
    with progress_bars() as progress:
        findings = check_corpus(speech, words, lm_words, jobs=jobs, progress=progress)
    # The lists may be long, so the summary comes last, where it stays on the screen.
    for word, count in findings.unknown_words.items():
        print(f"Unknown word: {word} ({count:,})")
    for skip in findings.skipped:
        print(f"Skipped {skip.id}: {skip.reason}")
    print(findings.summary)
    print("\n".join(map(str, findings.problems)) or "No problems found.")
    check_losses(findings.skipped, findings.utterances + len(findings.skipped))
