"""The text that a language model learns from: plain, tagged, transcribed or recognised."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from alignment.corpus.reading import ReadOptions, check_losses, is_corpus, read_corpus
from alignment.language.lexicon import Lexicon
from alignment.language.spelling import split_words
from alignment.language.tags import split_tagged
from bam.errors import InputError, Skip
from bam.nbest import read_nbest
from bam.textfile import read_lines

MIN_CONFIDENCE = 0.8


@dataclass
class SentenceReader:
    encoding: str = "utf-8"
    lexicon: Lexicon | None = None
    """Tells which punctuation belongs to words."""
    tags: frozenset[str] = frozenset()
    """The classes that stand as tags where the text marks them, as in `call [name : anna]`."""
    min_confidence: float = MIN_CONFIDENCE
    """Of a recognised sentence."""
    fills: dict[str, list[list[str]]] = field(default_factory=lambda: defaultdict(list))
    """What the sentences read so far had in the place of each tag."""
    skipped: list[Skip] = field(default_factory=list)
    """The utterances whose transcripts could not be read."""

    def read(self, paths: Iterable[str | Path]) -> Iterator[list[str]]:
        """The words of each line of a text, transcript of a corpus, or confident N-best list."""
        lexicon = self.lexicon
        split = (lambda line: lexicon.encode(line)[0]) if lexicon else split_words
        for path in paths:
            for text in self._texts(Path(path)):
                if "[" in text or "_" in text:
                    words, fills = split_tagged(text, self.tags, split)
                    for tag, fill in fills:
                        self.fills[tag].append(fill)
                else:
                    words = split(text)
                if words:
                    yield words

    def _texts(self, path: Path) -> Iterable[str]:
        if path.name == "text" and path.with_name("wav.scp").exists():
            path = path.parent  # The lines of Kaldi's `text` begin with ids.
        if not is_corpus(path):
            return (line for _, line in read_lines(path, self.encoding))
        if path.is_file() and _holds_lists(path):
            return self._confident(path)
        corpus = read_corpus(path, ReadOptions(self.encoding), measure=False)
        check_losses(corpus.skipped, len(corpus.skipped) + len(corpus.utterances))
        self.skipped += corpus.skipped
        return corpus.texts

    def _confident(self, path: Path) -> Iterator[str]:
        """The service logs a `carrier` too, with tags in the place of a user's own words."""
        records = (json.loads(line) for _, line in read_lines(path) if line.strip())
        for nbest, record in zip(read_nbest(path), records, strict=False):
            if (nbest.confidence or 0) >= self.min_confidence:
                yield str(record.get("carrier", nbest.text))


def _holds_lists(path: Path) -> bool:
    with suppress(InputError):
        lines = (line for _, line in read_lines(path) if line.strip())
        return '"hypotheses":' in next(lines, "").replace(" ", "")
    return False
