from pathlib import Path
from typing import Annotated

from alignment.language.arpa import write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate, read_sentences
from alignment.language.lexicon import read_lexicon

from ..arguments import FLAT, LocalOutput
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
        texts: Files with a sentence a line.
        lexicon: Split the text into words as this lexicon spells them.
        encoding: Of the files that are read.
    """
    words = read_lexicon(lexicon, encoding) if lexicon else None
    model = estimate(read_sentences(texts, encoding, words), options)
    write_arpa(model, output)
    say(f"Wrote {output}: a {model.order}-gram model of {len(model.words):,} words")
