"""Kaldi's N-best lists: the text archives that `nbest-to-linear` writes."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from bam.errors import InputError
from bam.nbest import MAX_MAGNITUDE, Hypothesis, NBest, check_limits
from bam.textfile import read_lines

SUFFIXES = (".words", ".ac", ".lm")
_KEY = re.compile(r"(.+)-([1-9][0-9]{0,8})")


def read_kaldi_lists(prefix: Path, encoding: str) -> Iterator[NBest]:
    """Join the three archives by key, whatever the order of their lines."""
    words, acoustic, graph = (_Archive(Path(f"{prefix}{suffix}"), encoding) for suffix in SUFFIXES)
    for costs in (acoustic, graph):
        words.require_keys_of(costs)
        costs.require_keys_of(words)
    lists: dict[str, dict[int, Hypothesis]] = defaultdict(dict)
    for key, (number, text) in words.rows.items():
        if not (match := _KEY.fullmatch(key)):
            remedy = "Name hypotheses ID-1, ID-2 and so on, as lattice-to-nbest does"
            raise InputError(f"The key {key!r} has no rank", remedy, words.path, number)
        ranked = lists[match[1]]
        check_limits(len(ranked) + 1, text, words.path, number)
        ranked[int(match[2])] = Hypothesis(text, -acoustic.cost(key), -graph.cost(key))
    for name, ranked in lists.items():
        yield NBest(name, tuple(ranked[rank] for rank in sorted(ranked)))


class _Archive:
    """The line number and the value of each key of a text archive."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self.rows: dict[str, tuple[int, str]] = {}
        for number, line in read_lines(path, encoding):
            if not (fields := line.split()):
                continue
            if fields[0] in self.rows:
                problem = f"The key {fields[0]!r} is on line {self.rows[fields[0]][0]} too"
                raise InputError(problem, "Keep one line a key", path, number)
            self.rows[fields[0]] = number, " ".join(fields[1:])

    def require_keys_of(self, other: _Archive) -> None:
        for key, (number, _) in other.rows.items():
            if key not in self.rows:
                remedy = "Take all three archives from one run of nbest-to-linear"
                raise InputError(f"{self.path.name} has no key {key!r}", remedy, other.path, number)

    def cost(self, key: str) -> float:
        number, text = self.rows[key]
        try:
            cost = float(text)
        except ValueError:
            cost = math.nan
        if not abs(cost) <= MAX_MAGNITUDE:
            remedy = "Write a key and one finite number on each line"
            raise InputError(f"{text!r:.40} is not a cost", remedy, self.path, number)
        return cost
