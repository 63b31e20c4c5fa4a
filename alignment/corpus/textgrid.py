"""Segments from Praat's TextGrids: a tier for each speaker, an interval for each utterance."""

from dataclasses import replace
from pathlib import Path

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from alignment.corpus.entries import Entry, Line, ReadOptions, parse_segment
from alignment.corpus.utterance import Utterance
from bam.textfile import read_lines

_NOT_SPEAKERS = frozenset({"notes", "comments", "words", "phones"})


def read_textgrid(path: Path, recording: Utterance, options: ReadOptions) -> list[Entry]:
    """The labelled intervals of `recording`, numbered in order of time."""
    place = Line("", path)
    text = "".join(f"{line}\n" for _, line in read_lines(path, options.encoding))
    try:
        labelled = [
            (*parse_segment(start, end, place), str(tier["name"]), str(label))
            for tier in parseTextgridStr(text)["tiers"]
            if tier["class"] == "IntervalTier" and _is_speaker(tier["name"])
            for start, end, label in tier["entries"]
        ]
    except (PraatioException, ValueError, LookupError, AttributeError, TypeError, RecursionError):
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


def _is_speaker(tier: str) -> bool:
    return tier.lower().rpartition(" - ")[2] not in _NOT_SPEAKERS
