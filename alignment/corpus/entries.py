"""What the readers of all corpus layouts share: options, ids, paths, times and transcripts."""

# Building a `Path` for each utterance would take longer than reading its audio header.
# ruff: noqa: PTH111, PTH118

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from alignment.corpus.utterance import Utterance
from bam.errors import InputError, Skip
from bam.storage import is_remote
from bam.textfile import read_lines

AUDIO_SUFFIXES = (".wav", ".flac", ".sph", ".nist", ".aiff", ".aif", ".ogg", ".opus", ".mp3")
"""In order of preference, where a recording is there in two formats."""


@dataclass(frozen=True)
class ReadOptions:
    encoding: str = "utf-8"
    """Of every text file in the corpus."""
    allow_commands: bool = False
    """Run the shell commands in a `wav.scp`."""


class Line(NamedTuple):
    """Text from a file, and where it stands."""

    text: str
    path: Path
    number: int | None = None

    def error(self, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy, self.path, self.number)

    def skip(self, name: str, problem: str, remedy: str) -> Skip:
        return Skip(name, str(self.error(problem, remedy)))


class Entry(NamedTuple):
    """An utterance that a layout lists, and its transcript or the place that lacks one."""

    utterance: Utterance
    transcript: Line

    def resolve(self, transcribed: bool) -> Utterance | Skip:
        """The utterance with its text, which it must have if the corpus is `transcribed`."""
        if text := " ".join(self.transcript.text.split()):
            return replace(self.utterance, text=text)
        if not transcribed:
            return self.utterance
        problem, remedy = "The transcript is missing or empty", "Write down what is said"
        return self.transcript.skip(self.utterance.id, problem, remedy)


def filled_lines(path: Path, options: ReadOptions) -> list[Line]:
    """The lines that are not blank, without the space around them."""
    lines = read_lines(path, options.encoding)
    return [Line(text, path, number) for number, line in lines if (text := line.strip())]


def index_lines(pairs: Iterable[tuple[str, Line]]) -> dict[str, Line]:
    """Lines by their ids, which must differ."""
    index: dict[str, Line] = {}
    for name, line in pairs:
        if name in index:
            problem = f"The id {name!r} is a duplicate of the one on line {index[name].number}"
            raise line.error(problem, "Remove or rename one of them")
        index[name] = line
    return index


def read_table(path: Path, options: ReadOptions) -> dict[str, Line]:
    """The rest of each `id rest` line, by id."""
    keyed = ((line.text.split(maxsplit=1)[0], line) for line in filled_lines(path, options))
    return index_lines(
        (name, Line(line.text[len(name) :].lstrip(), path, line.number)) for name, line in keyed
    )


def without_audio(name: str, transcript: Line) -> Skip:
    return transcript.skip(name, "The transcript has no audio", "Add the audio, or check the id")


def short_ids(stems: Sequence[str]) -> list[str]:
    """Each relative path's last part, or all of it where two paths end alike."""
    names = [stem.rpartition("/")[2] for stem in stems]
    counts = Counter(names)
    return [name if counts[name] == 1 else stem for name, stem in zip(names, stems, strict=True)]


def locate(audio: str, folders: Sequence[Path]) -> str:
    """A URL as it is, or a path from the first of the absolute `folders` that has the file."""
    if is_remote(audio) or audio.startswith("/"):
        return audio
    spellings = (os.path.expanduser(audio), audio.replace("\\", "/"))
    candidates = (os.path.join(folder, spelling) for folder in folders for spelling in spellings)
    return next(filter(os.path.exists, candidates), os.path.join(folders[0], audio))


def parse_segment(start: object, end: object, line: Line) -> tuple[float, float | None]:
    """A segment's times in seconds. An end of None or -1 is the end of the recording."""
    try:
        first, last = float(str(start)), -1.0 if end is None else float(str(end))
    except ValueError:
        first = last = math.nan
    if not (0 <= first < 1e9 and (last == -1 or first <= last < 1e9)):
        problem = f"The segment from {start} to {end} is not a stretch of time"
        raise line.error(problem, "Give its start and then its end in seconds, such as 1.5 and 4")
    return first, None if last == -1 else last


def parse_channel(channel: object, line: Line) -> int | None:
    if channel is None:
        return None
    name = {"A": "0", "B": "1"}.get(str(channel), str(channel))
    if not (name.isdecimal() and len(name) < 5):
        raise line.error(f"{channel!r} is not a channel", "Count channels from 0, or write A or B")
    return int(name)
