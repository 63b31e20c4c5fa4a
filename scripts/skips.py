"""What was left out of the outputs in a folder: utterances with their reasons, and words."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from alignment.corpus.check import count_words, unknown_problem, unknown_words
from alignment.corpus.reading import check_losses
from alignment.corpus.utterance import Corpus
from alignment.language.lexicon import Lexicon
from bam.errors import InputError, Skip
from bam.progress import Progress
from bam.storage import Location, join, read_bytes, remove_file, write_bytes

from .terminal import say

NAME, UNKNOWN_NAME = "skipped.jsonl", "unknown-words.txt"


def sift[Result](
    results: Iterable[Result | Skip],
    corpus: Corpus,
    skips: list[Skip],
    stage: str,
    progress: Progress,
) -> Iterator[Result]:
    """Pass a corpus's results on, and add its skips to `skips`. Fails if they are over half."""
    total, own = len(corpus.utterances) + len(corpus.skipped), list(corpus.skipped)
    check_losses(own, total)
    progress(stage, 0, len(corpus.utterances))
    for done, result in enumerate(results, 1):
        if isinstance(result, Skip):
            own.append(result)
        else:
            yield result
        progress(stage, done, len(corpus.utterances))
    skips += own
    check_losses(own, total)


def record_skips(skips: Sequence[Skip], folder: Location, output: str) -> None:
    """List and count the skips of one output. Those of the folder's other outputs stay listed."""
    path, lines, skips = join(folder, NAME), [], list(dict.fromkeys(skips))
    tag = json.dumps({"output": output})[1:].encode()
    with suppress(InputError):
        lines = read_bytes(path).splitlines()
    kept = [line for line in lines if not line.endswith(tag)]
    kept += [json.dumps({**vars(skip), "output": output}).encode() for skip in skips]
    if kept:
        write_bytes(path, b"\n".join(kept) + b"\n")
    elif lines:
        remove_file(path)
    if skips:
        say(f"{output}: skipped {len(skips):,} utterance{'s' * (len(skips) > 1)}; see {path}")


def say_skipped(skips: Iterable[Skip]) -> None:
    """For a verb that has no folder to list them in."""
    for skip in skips:
        say(f"Skipped {skip.id}: {skip.reason}")


def report_unknown(corpus: Corpus, lexicon: Lexicon) -> dict[str, int]:
    """Say how much of the transcripts the lexicon lacks, and return those words with counts."""
    said = count_words(corpus.texts, lexicon)
    if unknown := unknown_words(said, lexicon):
        say(str(unknown_problem(unknown, said.total())))
    return unknown


def record_unknown(unknown: Mapping[str, int], folder: Location) -> None:
    path = join(folder, UNKNOWN_NAME)
    if unknown:
        write_bytes(path, "".join(f"{count} {word}\n" for word, count in unknown.items()).encode())
        say(f"All {len(unknown):,} unknown words are in {path}")
    else:
        remove_file(path)


def record_beside(skips: Sequence[Skip], file: Location) -> None:
    folder, slash, name = str(file).rpartition("/")
    record_skips(skips, folder if slash else ".", name)
