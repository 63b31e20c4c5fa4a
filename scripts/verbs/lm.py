from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

from alignment.corpus.reading import ReadOptions, is_corpus, read_corpus
from alignment.language.arpa import write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate, read_sentences
from alignment.language.lexicon import read_lexicon
from alignment.language.spelling import split_words

from ..arguments import FLAT, LocalOutput
from ..outputs import check_output
from ..terminal import say


def lm(
    texts: list[Path],
    /,
    *,
    output: LocalOutput,
    lexicon: Path | None = None,
    options: Annotated[KneserNeyOptions, FLAT] = KneserNeyOptions(),
    encoding: str = "utf-8",
) -> None:
    """Build a modified Kneser-Ney n-gram model, as ARPA.

    Args:
        texts: Files with a sentence a line, or corpora for their transcripts.
        lexicon: Split the text into words as this lexicon spells them.
        encoding: Of the files that are read.
    """
    check_output(output, *texts, lexicon)
    words = read_lexicon(lexicon, encoding) if lexicon else None

    def sentences(path: Path) -> Iterator[list[str]]:
        if path.name == "text" and path.with_name("wav.scp").exists():
            path = path.parent  # The lines of Kaldi's `text` begin with ids.
        if not is_corpus(path):
            return read_sentences([path], encoding, words)
        said = read_corpus(path, ReadOptions(encoding), measure=False).texts
        return filter(
            None, (words.encode(text)[0] if words else split_words(text) for text in said)
        )

    model = estimate(chain.from_iterable(map(sentences, texts)), options)
    write_arpa(model, output)
    say(f"Wrote {output}: a {model.order}-gram model of {len(model.words):,} words")
