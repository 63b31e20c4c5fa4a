"""Segments from Praat's TextGrids: a tier for each speaker, an interval for each utterance."""

import codecs
import re
from dataclasses import replace
from pathlib import Path

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from alignment.corpus.entries import Entry, Line, ReadOptions, parse_segment
from alignment.corpus.utterance import Utterance
from bam.storage import read_bytes
from bam.textfile import read_lines

_NOT_SPEAKERS = frozenset(
    {"notes", "comments", "words", "phones", "word scores", "phone scores", "utterance score"}
)
_UTF16_MARKS = codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE
_TIER_COUNT = re.compile(r"<exists>\s+(?:size ?= ?)?(\d+)")
_ENTRY_COUNT = re.compile(
    r'^[ \t]*(?:(?:intervals|points): ?size ?= ?|"(?:Interval|Text)Tier"\n.*\n.*\n.*\n)(\d+)', re.M
)
"""In the long form, and in the short."""


def read_textgrid(path: Path, recording: Utterance, options: ReadOptions) -> list[Entry]:
    """The labelled intervals of `recording`, numbered in order of time."""
    place = Line("", path)
    # Praat saves ASCII where it can and UTF-16 elsewhere, so one corpus has both.
    encoding = "utf-16" if read_bytes(path).startswith(_UTF16_MARKS) else options.encoding
    text = "".join(f"{line}\n" for _, line in read_lines(path, encoding))
    try:
        tiers = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
        if _is_cut_short(text, [len(tier["entries"]) for tier in tiers]):
            raise place.error("The TextGrid is truncated", "Copy or save it again")
        labelled = [
            (*parse_segment(start, end, place), str(tier["name"]), str(label))
            for tier in tiers
            if tier["class"] == "IntervalTier" and _is_speaker(tier["name"])
            for start, end, label in tier["entries"]
            if label
        ]
    except PraatioException, ValueError, LookupError, AttributeError, TypeError, RecursionError:
        raise place.error(
            "The TextGrid is malformed", "Save it from Praat as a text file"
        ) from None
    labelled.sort(key=lambda interval: (interval[0], interval[2]))
    several = len({tier for _, _, tier, _ in labelled}) > 1
    return [
        Entry(
            replace(
                recording,
                id=f"{recording.id}-{number:04}",
                speaker=tier if several else recording.speaker,
                start=start,
                end=end,
            ),
            Line(label, path),
        )
        for number, (start, end, tier, label) in enumerate(labelled, 1)
    ] or [Entry(recording, place)]


def _is_cut_short(text: str, counts: list[int]) -> bool:
    """praatio reads what is there, without a look at the numbers that the file declares."""
    tiers, declared = _TIER_COUNT.search(text), [*map(int, _ENTRY_COUNT.findall(text))]
    return bool(tiers and 0 < len(declared) < int(tiers[1])) or sum(counts) < sum(declared)


def _is_speaker(tier: str) -> bool:
    return tier.lower().rpartition(" - ")[2] not in _NOT_SPEAKERS
