"""Language models that are a finite set of phrases: lists, and hand-written grammars."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from typing import Self

import numpy as np

from alignment.language.ngram import Automaton
from alignment.language.spelling import split_words
from alignment.language.tags import is_class_tag
from bam.arrays import Ints
from bam.errors import InputError
from bam.textfile import read_lines

MAX_PHRASES, MAX_WORDS, MAX_NESTING = 200_000, 100, 20
Phrase = tuple[str, ...]
_CLOSERS = {"(": ")", "[": "]"}
_SYNTAX = "Write choices as (a | b), and optional parts as [a]"


@dataclass(frozen=True)
class Phrases:
    counts: Mapping[Phrase, int]
    """A phrase is as likely as it is often given."""

    @classmethod
    def of(cls, phrases: Iterable[Sequence[str]]) -> Self:
        counts = Counter(tuple(phrase) for phrase in phrases if phrase)
        if len(counts) > MAX_PHRASES or max(map(len, counts), default=0) > MAX_WORDS:
            problem = f"There are over {MAX_PHRASES:,} phrases, or one of over {MAX_WORDS} words"
            raise InputError(problem, "Build an n-gram model of them instead")
        return cls(counts)

    @classmethod
    def of_entries(cls, entries: Iterable[str]) -> Self:
        """A list, such as of contacts. Its entries are plain text, and their signs are not said."""
        split = map(split_words, entries)
        return cls.of([word for word in words if any(map(str.isalnum, word))] for words in split)

    @cached_property
    def words(self) -> tuple[str, ...]:
        return tuple(sorted(set(chain.from_iterable(self.counts))))

    def automaton(self, labels: Ints) -> Automaton:
        """As `NGramModel.automaton`. States with the same future are one."""
        label = dict(zip(self.words, labels.tolist(), strict=True))
        spelled = (([label[word] for word in phrase], n) for phrase, n in self.counts.items())
        states: dict[tuple, int] = {}

        def state(tails: list[tuple[list[int], int]]) -> int:
            total, branches = sum(n for _, n in tails), defaultdict(list)
            for tail, n in tails:
                branches[tail[0] if tail else -1].append((tail[1:], n))
            future = tuple(
                (word, math.log(total / sum(n for _, n in rest)), state(rest) if word >= 0 else -1)
                for word, rest in sorted(branches.items())
            )
            return states.setdefault(future, len(states))

        start = state([(words, n) for words, n in spelled if min(words) >= 0])
        rows = [(number, *arc) for future, number in states.items() for arc in future]
        source, word, cost, target = np.array(rows).reshape(-1, 4).T
        never, spoken = np.full(len(states), np.inf, np.float32), word >= 0
        finals = never.copy()
        finals[source[~spoken].astype(int)] = cost[~spoken]
        source, target, word = (x[spoken].astype(np.int32) for x in (source, target, word))
        backoff = np.full(len(states), -1, np.int32)
        return Automaton(start, source, target, word, cost[spoken], backoff, never, finals)


def read_grammar(path: str | Path) -> Phrases:
    """A pattern a line, such as `(call | dial) _NAME [at home]`. `#` begins a comment."""
    phrases: list[Phrase] = []
    for number, line in read_lines(path):
        tokens = iter(re.findall(r"[()\[\]|]|[^()\[\]|\s]+", line.partition("#")[0]))
        try:
            phrases += _choices(tokens, None, 0, MAX_PHRASES - len(phrases))
        except InputError as error:
            raise InputError(error.problem, error.remedy, path, number) from None
    if not any(phrases):
        raise InputError("The grammar is empty", "Write a pattern on each line", path)
    return Phrases.of(phrases)


def _choices(tokens: Iterator[str], closer: str | None, depth: int, room: int) -> list[Phrase]:
    """Every phrase of the pattern that runs up to `closer`, if there are no more than `room`."""
    done: list[Phrase] = []
    growing: list[Phrase] = [()]
    while (token := next(tokens, None)) != closer:
        if token is None or token in ")]" or depth > MAX_NESTING:
            raise InputError("The brackets do not match, or nest too deep", _SYNTAX)
        if token == "|":
            done, growing = done + growing, [()]
            continue
        if token in _CLOSERS:
            endings = _choices(tokens, _CLOSERS[token], depth + 1, room) + [()] * (token == "[")
        else:
            endings = [(token,) if is_class_tag(token) else tuple(split_words(token))]
        if len(done) + len(growing) * len(endings) > room or len(growing[0]) > MAX_WORDS:
            problem = f"There are over {MAX_PHRASES:,} phrases, or one of over {MAX_WORDS} words"
            raise InputError(problem, "Move the long choices into classes")
        growing = [start + end for start, end in product(growing, endings)]
    return done + growing
