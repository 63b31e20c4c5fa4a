"""Sphinx corpora: `etc/NAME.fileids`, `etc/NAME.transcription`, and audio under `wav/`."""

import os
from collections.abc import Iterator
from pathlib import Path

from alignment.corpus.entries import (
    AUDIO_SUFFIXES,
    Entry,
    Line,
    ReadOptions,
    filled_lines,
    index_lines,
    short_ids,
    without_audio,
)
from alignment.corpus.utterance import Utterance
from alignment.language.spelling import SILENCE_MARKS, VARIANT_MARK
from bam.errors import Skip


def read_sphinx(path: Path, options: ReadOptions) -> Iterator[Entry | Skip]:
    files = index_lines(
        (line.text.replace("\\", "/"), line) for line in filled_lines(path, options)
    )
    stems = list(files)
    transcription = path.with_suffix(".transcription")
    lines = filled_lines(transcription, options) if transcription.exists() else []
    texts = _match(stems, [_parse_transcript(line) for line in lines])
    folders = [path.parent.parent / "wav", path.parent / "wav", path.parent, path.parent.parent]
    for stem, name in zip(stems, short_ids(stems), strict=True):
        utterance = Utterance(name, _find_audio(stem, folders), stem.rpartition("/")[0] or name)
        yield Entry(utterance, texts.pop(stem, Line("", transcription)))
    yield from (without_audio(name, line) for name, line in texts.items())


def _parse_transcript(line: Line) -> tuple[str, Line]:
    """The id and the words of `<s> WORDS </s> (id)`."""
    text, bracket, name = line.text.rpartition("(")
    if not (bracket and name.endswith(")")):
        raise line.error("The line does not end with an id", "Write: WORDS (id)")
    words = (VARIANT_MARK.sub("", w) for w in text.split() if w.lower() not in SILENCE_MARKS)
    return name[:-1].strip(), line._replace(text=" ".join(words))


def _match(stems: list[str], transcripts: list[tuple[str, Line]]) -> dict[str, Line]:
    """Transcripts by file: line for line, which tells two files of one name apart, else by id."""
    if len(stems) == len(transcripts):
        pairs = list(zip(stems, transcripts, strict=True))
        if all(f"/{stem}".endswith(f"/{name}") for stem, (name, _) in pairs):
            return {stem: line for stem, (_, line) in pairs}
    named = dict(zip(short_ids(stems), stems, strict=True))
    return index_lines((named.get(name, name), line) for name, line in transcripts)


def _find_audio(stem: str, folders: list[Path]) -> str:
    bases = [stem] if stem.startswith("/") else [f"{folder}/{stem}" for folder in folders]
    suffixes = (*AUDIO_SUFFIXES, *map(str.upper, AUDIO_SUFFIXES), "")
    candidates = (base + suffix for base in bases for suffix in suffixes)
    return next(filter(os.path.isfile, candidates), f"{bases[0]}.wav")
