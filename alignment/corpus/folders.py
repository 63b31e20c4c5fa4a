"""Folders of audio, with `.lab`, `.txt`, `.TextGrid` or LibriSpeech's `.trans.txt` files."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from alignment.corpus.entries import (
    AUDIO_SUFFIXES,
    Entry,
    Line,
    ReadOptions,
    filled_lines,
    read_table,
    short_ids,
    without_audio,
)
from alignment.corpus.textgrid import read_textgrid
from alignment.corpus.utterance import Utterance
from bam.errors import InputError, Skip

Files = dict[str, dict[str, str]]
"""Paths by their relative stem, then by their suffix in lower case."""
_TRANSCRIPTS = ".lab", ".txt", ".textgrid"
_UNREAD_AUDIO = {".aac", ".amr", ".m4a", ".mkv", ".mov", ".mp4", ".pcm", ".raw", ".webm", ".wma"}


def read_folder(root: Path, options: ReadOptions) -> Iterator[Entry | Skip]:
    return _read_files(_list_files(root), options)


def read_audio_file(path: Path, options: ReadOptions) -> Iterator[Entry | Skip]:
    """One recording, with the transcript beside it if there is one."""
    beside = (path.with_suffix(suffix) for suffix in (".lab", ".txt", ".TextGrid"))
    found = {file.suffix.lower(): str(file) for file in (path, *beside) if file.exists()}
    return _read_files({_printable(path.stem): found}, options)


def _read_files(files: Files, options: ReadOptions) -> Iterator[Entry | Skip]:
    listed: dict[str, Line] = {}
    for stem, found in files.items():
        if stem.endswith(".trans") and ".txt" in found:
            folder = stem[: stem.rfind("/") + 1]
            table = read_table(Path(found[".txt"]), options)
            listed |= {folder + name: line for name, line in table.items()}

    stems = [stem for stem, found in files.items() if _is_utterance(found)]
    for stem, name in zip(stems, short_ids(stems), strict=True):
        found = files[stem]
        audio = next((found[suffix] for suffix in AUDIO_SUFFIXES if suffix in found), None)
        if audio is None:
            transcript = next(found[suffix] for suffix in _TRANSCRIPTS if suffix in found)
            yield without_audio(name, Line("", Path(transcript)))
        elif stem in listed:
            speaker = stem.rpartition("/")[2].partition("-")[0]
            yield Entry(Utterance(name, audio, speaker), listed.pop(stem))
        else:
            speaker = stem.rpartition("/")[0] or name
            yield from _with_transcript(Utterance(name, audio, speaker), found, options)
    yield from (without_audio(stem.rpartition("/")[2], line) for stem, line in listed.items())


def _is_utterance(found: dict[str, str]) -> bool:
    """A lone `.txt` may be a README, but one beside an `.m4a` has lost its audio."""
    transcripts = _TRANSCRIPTS if found.keys() & _UNREAD_AUDIO else (".lab", ".textgrid")
    return not found.keys().isdisjoint((*AUDIO_SUFFIXES, *transcripts))


def _with_transcript(
    utterance: Utterance, found: dict[str, str], options: ReadOptions
) -> list[Entry | Skip]:
    try:
        if transcript := found.get(".lab") or found.get(".txt"):
            text = " ".join(line.text for line in filled_lines(Path(transcript), options))
            return [Entry(utterance, Line(text, Path(transcript)))]
        if ".textgrid" in found:
            return [*read_textgrid(Path(found[".textgrid"]), utterance, options)]
    except InputError as error:
        return [Skip(utterance.id, str(error))]
    return [Entry(utterance, Line("", Path(utterance.audio).with_suffix(".lab")))]


def _list_files(root: Path) -> Files:
    """Every file that is not hidden. Links are followed, to each folder once."""
    files: Files = {}
    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        prefix = f"{Path(folder).relative_to(root).as_posix()}/".removeprefix("./")
        for name in sorted(names):
            stem, dot, suffix = name.rpartition(".")
            if stem and not stem.startswith("."):
                found = files.setdefault(_printable(prefix + stem), {})
                found[dot + suffix.lower()] = f"{folder}/{name}"
    return files


def _printable(name: str) -> str:
    """A file name as an id: macOS decomposes accents, and old archives are not UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _refuse(error: OSError) -> None:
    problem = f"Cannot list the folder ({error.strerror})"
    raise InputError(problem, "Check its permissions", error.filename)
