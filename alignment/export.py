"""Word and phone times as JSON Lines, CTM or Praat TextGrids."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from alignment.corpus.audio import recording_seconds
from alignment.corpus.utterance import Utterance
from alignment.features.mfcc import FRAME_RATE
from alignment.language.spelling import fold
from alignment.praat import Tiers, format_textgrid
from bam.errors import InputError
from bam.storage import Location, join
from bam.text_output import as_field, atomic_text

Format = Literal["jsonl", "textgrid", "ctm"]
_SCORE_TIER = "utterance score"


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


def write_timings(
    timings: Iterable[Timing],
    folder: Location,
    format: Format,
    utterances: Iterable[Utterance] = (),
) -> int:
    """Write the timings into `folder` as they come, and return how many there were.

    Those of `utterances` that are segments of one recording share its TextGrid.
    """
    if format == "textgrid":
        return _write_textgrids(timings, folder, utterances)
    return {"jsonl": _write_jsonl, "ctm": _write_ctm}[format](timings, folder)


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


def _write_textgrids(
    timings: Iterable[Timing], folder: Location, utterances: Iterable[Utterance]
) -> int:
    segments = {u.id: u for u in utterances if u.start or u.end is not None}
    count = 0
    taken: set[str] = set()
    for parts in _by_recording(timings, segments):
        name = identity = parts[0].id
        seconds, tiers = parts[0].seconds, _tiers(parts, segments)
        if segment := segments.get(name):
            name, identity = name if segment.command else Path(segment.audio).stem, segment.audio
            seconds = recording_seconds(segment)
        stem = re.sub(r"^\.|[^\w.-]", "_", name).encode()[:200].decode(errors="ignore")
        # Some file systems do not tell letter cases or Unicode forms apart.
        if stem != name or fold(stem) in taken:
            stem += "+" + hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
        taken.add(fold(stem))
        path = Path(location := join(folder, f"{stem}.TextGrid"))
        if path.is_file() and f'{_SCORE_TIER}"'.encode() not in path.read_bytes():
            raise InputError("This TextGrid is not bam's own", "Choose another output", path)
        with atomic_text(location) as file:
            file.writelines(format_textgrid(tiers, seconds))
        count += len(parts)
    return count


def _by_recording(
    timings: Iterable[Timing], segments: Mapping[str, Utterance]
) -> Iterator[list[Timing]]:
    """Each recording's timings in order of time, as soon as no more can come."""
    expected = Counter(segment.audio for segment in segments.values())
    waiting: dict[str, list[Timing]] = defaultdict(list)

    def in_order(parts: list[Timing]) -> list[Timing]:
        return sorted(parts, key=lambda timing: (segments[timing.id].start, timing.id))

    for timing in timings:
        if timing.id not in segments:
            yield [timing]
            continue
        waiting[audio := segments[timing.id].audio].append(timing)
        if len(waiting[audio]) == expected[audio]:
            yield in_order(waiting.pop(audio))
    yield from map(in_order, waiting.values())


def _tiers(parts: list[Timing], segments: Mapping[str, Utterance]) -> Tiers:
    """Five tiers for each speaker or else channel, under its name if there are several."""
    own = [segments[timing.id] for timing in parts if timing.id in segments]
    speakers = {u.id: f"channel {u.channel} - " for u in own if u.channel is not None}
    speakers |= {u.id: f"{u.speaker} - " for u in own if u.speaker != u.id}
    several = len(set(speakers.values())) > 1
    tiers: Tiers = defaultdict(list)
    for timing in parts:
        speaker = speakers.get(timing.id, "") if several else ""
        start = segments[timing.id].start if own else 0.0
        for name, intervals, template in (
            ("words", timing.words, "{0.label}"),
            ("phones", timing.phones, "{0.label}"),
            ("word scores", timing.words, "{0.score:.3f}"),
            ("phone scores", timing.phones, "{0.score:.3f}"),
        ):
            tiers[speaker + name] += (
                (_time(start, i.start), _time(start, i.end), template.format(i)) for i in intervals
            )
        tiers[speaker + _SCORE_TIER].append((start, start + timing.seconds, f"{timing.score:.3f}"))
    return tiers


def _time(start: float, frame: int) -> float:
    return round(start + frame / FRAME_RATE, 6)
