"""The kinds of language model, and which of them a file holds."""

from pathlib import Path

from alignment.language.arpa import read_arpa
from alignment.language.ngram import NGramModel
from alignment.language.phrases import Phrases, read_grammar
from bam.textfile import read_lines

LanguageModel = NGramModel | Phrases


def read_language_model(path: str | Path) -> LanguageModel:
    """A `.grammar` file, a `.list` file with an entry a line, or else ARPA."""
    suffix = Path(path).suffix.lower()
    if suffix == ".list":
        return Phrases.of_entries(line for _, line in read_lines(path))
    return read_grammar(path) if suffix == ".grammar" else read_arpa(path)
