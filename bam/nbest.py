"""N-best lists, and their files: JSON Lines with one list a line."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bam.errors import InputError
from bam.text_output import atomic_text
from bam.textfile import read_lines

VERSION = 1
"""A line without a `version` field has this one."""
MAX_HYPOTHESES = 10_000
MAX_WORDS = 50_000
MAX_MAGNITUDE = 1e38
"""Scores must fit single precision."""

_SCORES = ("am", "lm", "bam", "score", "total")
_SHAPE = 'Write {"id": "...", "hypotheses": [{"text": "...", "am": -1.5, "lm": -2.5}]} on each line'


@dataclass(frozen=True)
class Hypothesis:
    """One guess at what was said. `am`, `lm` and `bam` are unscaled natural logarithms."""

    text: str
    am: float | None
    lm: float | None
    bam: float | None = None
    score: float | None = None
    """What rescoring ranked by."""
    total: float | None = None
    """The score of a recogniser that gives just one; `am` and `lm` are then None."""


@dataclass(frozen=True)
class NBest:
    """An utterance's hypotheses, best first. The confidences describe the first."""

    id: str
    hypotheses: tuple[Hypothesis, ...]
    confidence: float | None = None
    word_confidences: tuple[float, ...] | None = None

    @property
    def text(self) -> str:
        """The best hypothesis, or nothing if the list is empty."""
        return self.hypotheses[0].text if self.hypotheses else ""


def read_nbest(path: str | Path) -> Iterator[NBest]:
    """Yield the lists of a file. A `score` that comes without `am` and `lm` is read as `total`."""
    first_lines: dict[str, int] = {}
    for number, line in read_lines(path):
        if not line.strip():
            continue
        try:
            nbest = _parse_list(line)
        except InputError as error:
            raise InputError(error.problem, error.remedy, path, number) from None
        if (first := first_lines.setdefault(nbest.id, number)) != number:
            problem = f"The id {nbest.id!r} is on line {first} too"
            raise InputError(problem, "Keep one list an utterance", path, number)
        yield nbest
    if not first_lines:
        raise InputError("The file has no lists", "Check the program that wrote it", path)


def write_nbest(lists: Iterable[NBest], path: str | Path) -> None:
    with atomic_text(path) as file:
        for nbest in lists:
            record = _present(nbest) | {"hypotheses": [_present(h) for h in nbest.hypotheses]}
            file.write(
                json.dumps(record, ensure_ascii=False, allow_nan=False, default=float) + "\n"
            )


def check_limits(count: int, text: str, path: Path | None = None, line: int | None = None) -> None:
    """Refuse `text` as a list's hypothesis number `count` if either is past its limit."""
    if count > MAX_HYPOTHESES:
        problem = f"The list has over {MAX_HYPOTHESES:,} hypotheses"
        raise InputError(problem, "Keep the best ones", path, line)
    if len(text) > MAX_WORDS and len(text.split()) > MAX_WORDS:
        problem = f"A hypothesis has over {MAX_WORDS:,} words"
        raise InputError(problem, "Cut the recording into segments", path, line)


def _present(value: NBest | Hypothesis) -> dict[str, Any]:
    return {name: field for name, field in vars(value).items() if field is not None}


def _parse_list(line: str) -> NBest:
    try:
        record = json.loads(line.strip())
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not JSON ({getattr(error, 'msg', error)})", _SHAPE) from None
    if not isinstance(record, dict) or not isinstance(record.get("hypotheses"), list):
        raise InputError('There is no list of "hypotheses"', _SHAPE)
    if record.get("version", VERSION) != VERSION:
        raise InputError(f"The format's version is not {VERSION}", "Upgrade bam")
    name = record.get("id")
    name = _text(str(name) if type(name) is int else name, "id")
    if not name:
        raise InputError('The "id" is empty', "Give the id of the utterance in its corpus")

    hypotheses = tuple(_parse_hypothesis(h, rank) for rank, h in enumerate(record["hypotheses"], 1))
    if len({hypothesis.am is None for hypothesis in hypotheses}) > 1:
        raise InputError('Only some hypotheses have "am" and "lm"', "Score a whole list one way")
    overall, each = record.get("confidence"), record.get("word_confidences")
    if each is not None:
        words = hypotheses[0].text.split() if hypotheses else []
        if not isinstance(each, list) or len(each) != len(words):
            problem = '"word_confidences" does not match the first hypothesis'
            raise InputError(problem, "Give a list with one number a word")
        each = tuple(_number(value, "word_confidences") for value in each)
    return NBest(
        name, hypotheses, None if overall is None else _number(overall, "confidence"), each
    )


def _parse_hypothesis(record: object, rank: int) -> Hypothesis:
    if not isinstance(record, dict):
        raise InputError(f"Hypothesis {rank} is not an object", _SHAPE)
    text = _text(record.get("text"), "text")
    check_limits(rank, text)
    am, lm, bam, score, total = (
        None if (value := record.get(name)) is None else _number(value, name) for name in _SCORES
    )
    if am is None and total is None:
        score, total = None, score
    if (am is None) != (lm is None) or (am is None and total is None):
        raise InputError(f"Hypothesis {rank} lacks a score", 'Give "am" and "lm", or one "score"')
    return Hypothesis(text, am, lm, bam, score, total)


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f'"{name}" is missing or is not a string', _SHAPE)
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(f'"{name}" holds half a surrogate pair', "Mend its \\u escapes") from None
    return value


def _number(value: Any, name: str) -> float:
    if type(value) not in (float, int) or not abs(value) <= MAX_MAGNITUDE:
        problem = f'"{name}" is {value!r:.40}, which is not a usable number'
        raise InputError(problem, "Give a finite number, without quotes")
    return float(value)
