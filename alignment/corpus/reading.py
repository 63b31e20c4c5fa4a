"""Reading a corpus in any of its layouts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from alignment.corpus.audio import measure_audio
from alignment.corpus.entries import AUDIO_SUFFIXES, Entry, ReadOptions
from alignment.corpus.folders import read_audio_file, read_folder
from alignment.corpus.json_lines import read_json_lines
from alignment.corpus.kaldi import read_kaldi
from alignment.corpus.sphinx import read_sphinx
from alignment.corpus.utterance import Corpus, Utterance
from bam.errors import InputError, Skip
from bam.parallel import ordered_map
from bam.storage import is_remote

__all__ = ["ReadOptions", "check_losses", "group_skips", "is_corpus", "read_corpus"]

_LAYOUTS = (
    "Give a Kaldi data directory, a Sphinx .fileids file, a LibriSpeech tree,"
    " a folder of audio with .lab, .txt or .TextGrid files, a .jsonl file, or one audio file"
)
_JSON_NAMES = tuple(f".{kind}{gz}" for kind in ("jsonl", "ndjson", "json") for gz in ("", ".gz"))
_COMMAND_THREADS, _FETCH_THREADS = 4, 32
_PARTICULARS = re.compile(r"^.*?: (?=[A-Z])|\d+")
"""The place that a reason begins with, and the numbers in it."""


def read_corpus(
    path: str | PathLike[str],
    options: ReadOptions = ReadOptions(),
    *,
    transcribed: bool = True,
    measure: bool = True,
) -> Corpus:
    """Read a corpus, and list the utterances that cannot be used with their reasons.

    Unless `transcribed`, an utterance may lack its text. With `measure`, audio headers give each
    utterance its `samples` and `rate`, unless the manifest does. Without it, no audio is opened
    and no command is run.
    """
    items = [
        entry.resolve(transcribed) if isinstance(entry, Entry) else entry
        for entry in _read_layout(Path(path).absolute(), options, measure)
    ]
    if not items:
        raise InputError("The corpus has no utterances", _LAYOUTS, path)
    if not measure:
        return Corpus.of(items)
    # Threads pay only where there is a network or a command to wait for.
    unmeasured = [item for item in items if isinstance(item, Utterance) and not item.rate]
    if any(utterance.command for utterance in unmeasured):
        return Corpus.of(ordered_map(_measured, items, _COMMAND_THREADS))
    if any(is_remote(utterance.audio) for utterance in unmeasured):
        return Corpus.of(ordered_map(_measured, items, _FETCH_THREADS))
    return Corpus.of(map(_measured, items))


def is_corpus(path: Path) -> bool:
    """Whether `path` is a folder or a manifest, and so not plain text."""
    return path.is_dir() or path.name.lower().endswith((".fileids", *_JSON_NAMES))


def group_skips(skipped: Iterable[Skip]) -> list[list[Skip]]:
    """Skips by their kind of reason, the commonest first."""
    kinds = defaultdict(list)
    for skip in skipped:
        kinds[_PARTICULARS.sub("", skip.reason)].append(skip)
    return sorted(kinds.values(), key=len, reverse=True)


def check_losses(skipped: Sequence[Skip], total: int) -> None:
    """Refuse to go on if over half of `total` utterances, the skipped included, are lost."""
    if 2 * len(skipped) > total:
        commonest = group_skips(skipped)[0]
        raise InputError(
            f"{len(skipped):,} of {total:,} utterances were skipped, which is over half",
            f"{len(commonest):,} of them for the same reason as {commonest[0].id}:"
            f" {commonest[0].reason.rstrip('.')}",
        )


def _read_layout(path: Path, options: ReadOptions, needs_audio: bool) -> Iterable[Entry | Skip]:
    try:
        path.stat()
        is_kaldi = (path / "wav.scp").exists()
    except OSError as error:
        raise InputError(
            f"Cannot read the corpus ({error.strerror})", "Check the path", path
        ) from None
    name = path.name.lower()
    if is_kaldi:
        return read_kaldi(path, options, needs_audio)
    if path.is_dir():
        return read_folder(path, options)
    if name.endswith(".fileids"):
        return read_sphinx(path, options)
    if name.endswith(_JSON_NAMES):
        return read_json_lines(path, options, needs_audio)
    if name.endswith(AUDIO_SUFFIXES):
        return read_audio_file(path, options)
    raise InputError("The file is not a corpus of a known layout", _LAYOUTS, path)


def _measured(item: Utterance | Skip) -> Utterance | Skip:
    try:
        return measure_audio(item) if isinstance(item, Utterance) and not item.rate else item
    except InputError as error:
        return Skip(item.id, str(error))
