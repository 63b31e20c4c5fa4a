"""Word and phone times as JSON Lines, CTM or Praat TextGrids."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from alignment.features.mfcc import FRAME_RATE
from alignment.language.spelling import fold
from bam.storage import Location, join
from bam.text_output import as_field, atomic_text

Format = Literal["jsonl", "textgrid", "ctm"]
_Span = tuple[float, float, str]


@dataclass(frozen=True, slots=True)
class Interval:
    """A word or a phone, from frame `start` up to frame `end`."""

    label: str
    start: int
    end: int
    score: float


@dataclass(frozen=True)
class Timing:
    """An aligned utterance that lasts `seconds`. Pauses are the gaps between its intervals."""

    id: str
    seconds: float
    score: float
    words: tuple[Interval, ...]
    phones: tuple[Interval, ...]


def write_timings(timings: Iterable[Timing], folder: Location, format: Format) -> int:
    """Write the timings into `folder` as they come, and return how many there were."""
    write = {"jsonl": _write_jsonl, "ctm": _write_ctm, "textgrid": _write_textgrids}[format]
    return write(timings, folder)


_field = lru_cache(1 << 16)(as_field)
_json_string = json.JSONEncoder(ensure_ascii=False).encode


def _write_jsonl(timings: Iterable[Timing], folder: Location) -> int:
    count = 0
    with atomic_text(join(folder, "alignments.jsonl")) as file:
        for timing in timings:
            file.write(
                f'{{"id": {_json_string(timing.id)}, "seconds": {timing.seconds}, '
                f'"score": {timing.score:.3f}, "words": [{_json_objects(timing.words)}], '
                f'"phones": [{_json_objects(timing.phones)}]}}\n'
            )
            count += 1
    return count


def _json_objects(intervals: Iterable[Interval]) -> str:
    return ", ".join(
        f'{{"label": {_json_string(i.label)}, "start": {i.start / FRAME_RATE:.2f}, '
        f'"end": {i.end / FRAME_RATE:.2f}, "score": {i.score:.3f}}}'
        for i in intervals
    )


def _write_ctm(timings: Iterable[Timing], folder: Location) -> int:
    count = 0
    with (
        atomic_text(join(folder, "words.ctm")) as words,
        atomic_text(join(folder, "phones.ctm")) as phones,
    ):
        for timing in timings:
            words.write(_ctm_lines(as_field(timing.id), timing.words))
            phones.write(_ctm_lines(as_field(timing.id), timing.phones))
            count += 1
    return count


def write_word_ctm(timings: Iterable[Timing], path: str | Path) -> None:
    with atomic_text(path) as file:
        file.writelines(_ctm_lines(as_field(timing.id), timing.words) for timing in timings)


def _ctm_lines(name: str, intervals: Iterable[Interval]) -> str:
    return "".join(
        f"{name} 1 {i.start / FRAME_RATE:.2f} {(i.end - i.start) / FRAME_RATE:.2f} "
        f"{_field(i.label)} {i.score:.3f}\n"
        for i in intervals
    )


def _write_textgrids(timings: Iterable[Timing], folder: Location) -> int:
    taken: set[str] = set()
    for timing in timings:
        stem = re.sub(r"^\.|[^\w.-]", "_", timing.id).encode()[:200].decode(errors="ignore")
        # Some file systems do not tell letter cases or Unicode forms apart.
        if stem != timing.id or fold(stem) in taken:
            stem += "+" + hashlib.sha256(timing.id.encode()).hexdigest()[:16]
        taken.add(fold(stem))
        with atomic_text(join(folder, f"{stem}.TextGrid")) as file:
            file.writelines(_textgrid(timing))
    return len(taken)


def _textgrid(timing: Timing) -> Iterator[str]:
    """The text of Praat's long format."""
    end = timing.seconds
    tiers = {
        "words": _tier(timing.words, "{0.label}", end),
        "phones": _tier(timing.phones, "{0.label}", end),
        "word scores": _tier(timing.words, "{0.score:.3f}", end),
        "phone scores": _tier(timing.phones, "{0.score:.3f}", end),
        "utterance score": [(0.0, end, f"{timing.score:.3f}")],
    }
    yield (
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = {end}\n'
        f"tiers? <exists>\nsize = {len(tiers)}\nitem []:\n"
    )
    for number, (name, spans) in enumerate(tiers.items(), 1):
        yield (
            f'    item [{number}]:\n        class = "IntervalTier"\n        name = "{name}"\n'
            f"        xmin = 0\n        xmax = {end}\n        intervals: size = {len(spans)}\n"
        )
        for index, (first, last, text) in enumerate(spans, 1):
            escaped = text.replace('"', '""')
            yield (
                f"        intervals [{index}]:\n            xmin = {first}\n"
                f'            xmax = {last}\n            text = "{escaped}"\n'
            )


def _tier(intervals: Iterable[Interval], template: str, seconds: float) -> list[_Span]:
    """Spans that cover the recording exactly: empty in the gaps, and cut at its end."""
    spans: list[_Span] = []
    time = 0.0
    for interval in intervals:
        start = min(interval.start / FRAME_RATE, seconds)
        end = min(interval.end / FRAME_RATE, seconds)
        spans += (time, start, ""), (start, end, template.format(interval))
        time = end
    return [span for span in (*spans, (time, seconds, "")) if span[0] < span[1]]
