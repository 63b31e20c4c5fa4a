"""Requests: what two recognisers made of one utterance, and what was really said."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from alignment.corpus.entries import Line, ReadOptions, filled_lines
from alignment.corpus.json_lines import read_json_lines
from alignment.corpus.reading import read_corpus
from assistant.arbitration.nlu import Meaning, Nlu
from bam.errors import InputError
from bam.nbest import NBest
from bam.wer import word_errors
from serving.evaluation import scored_words
from serving.formats import holds_json, read_lists

HYPOTHESES = 5
"""Of each list, only so many are evidence."""
_ENTITY = re.compile(r"\[\s*(\w+)\s*:")


@dataclass(frozen=True)
class Result:
    nbest: NBest
    meaning: Meaning | None = None
    """As the recogniser's own NLU gave it, if it has one."""

    @cached_property
    def sentences(self) -> list[list[str]]:
        """The words of the first hypotheses. An empty list has one, without words."""
        return [scored_words(h.text) for h in self.nbest.hypotheses[:HYPOTHESES]] or [[]]

    @property
    def words(self) -> list[str]:
        return self.sentences[0]

    def understood(self, nlu: Nlu) -> Self:
        return self if self.meaning else replace(self, meaning=nlu.understand(self.nbest.text))


@dataclass(frozen=True)
class Request:
    embedded: Result
    cloud: Result
    context: str = ""
    """The names on the dialogue's stack, with spaces between them."""
    text: str | None = None
    meaning: Meaning | None = None
    """Of the text."""
    speaker: str = ""

    @property
    def id(self) -> str:
        return self.embedded.nbest.id

    @cached_property
    def errors(self) -> tuple[int, int]:
        """The embedded result's and the cloud's."""
        said = scored_words(self.text or "")
        return word_errors(said, self.embedded.words).errors, word_errors(
            said, self.cloud.words
        ).errors

    def understood(self, nlu: Nlu) -> Self:
        """With a meaning for each side that came without one."""
        if self.embedded.meaning and self.cloud.meaning:
            return self
        return replace(
            self, embedded=self.embedded.understood(nlu), cloud=self.cloud.understood(nlu)
        )


class _Fields(NamedTuple):
    context: str = ""
    meaning: Meaning | None = None


def read_requests(embedded: Path, cloud: Path, encoding: str = "utf-8") -> list[Request]:
    """Pair the lists of two files by id. A list that one file lacks counts as empty."""
    (own, own_fields), (far, far_fields) = (_read_side(p, encoding) for p in (embedded, cloud))
    if own and far and own.keys().isdisjoint(far):
        problem = f"No id is also in {embedded}: one has {min(far)!r}, the other {min(own)!r}"
        raise InputError(problem, "Give two recognisers' lists for the same utterances", cloud)
    requests = []
    for name in own | far:
        first, second = own_fields.get(name, _Fields()), far_fields.get(name, _Fields())
        results = (
            Result(lists.get(name) or NBest(name, ()), fields.meaning)
            for lists, fields in ((own, first), (far, second))
        )
        requests.append(Request(next(results), next(results), first.context or second.context))
    return requests


def with_corpus(
    requests: Sequence[Request],
    path: Path,
    options: ReadOptions = ReadOptions(),
    *,
    transcribed: bool = True,
) -> list[Request]:
    """A request for each utterance of a corpus, with its text, speaker and NLU fields."""
    utterances = read_corpus(path, options, transcribed=transcribed, measure=False).utterances
    if not utterances:
        raise InputError("The corpus has no transcripts", "Give a transcribed corpus", path)
    given, fields = {request.id: request for request in requests}, {}
    if 2 * len(lost := [u.id for u in utterances if u.id not in given]) > len(utterances):
        problem = (
            f"{len(lost):,} of {len(utterances):,} utterances have no list, such as {lost[0]!r}"
        )
        raise InputError(problem, "Give the corpus that the lists were decoded from", path)
    if holds_json(path, options.encoding):
        ids = (entry.utterance.id for entry in read_json_lines(path, options, needs_audio=False))
        fields = dict(_read_fields(path, ids, options.encoding))
    joined = []
    for u in utterances:
        nothing = Result(NBest(u.id, ()))
        request = given.get(u.id) or Request(nothing, nothing)
        context, meaning = fields.get(u.id, _Fields())
        known = request.context or context, u.text, meaning, u.speaker
        joined.append(Request(request.embedded, request.cloud, *known))
    return joined


def _read_side(path: Path, encoding: str) -> tuple[dict[str, NBest], dict[str, _Fields]]:
    lists = {nbest.id: nbest for nbest in read_lists(path, encoding)}
    for nbest in lists.values():
        for value in nbest.confidence or 0, *(nbest.word_confidences or ()):
            if not 0 <= value <= 1.001:  # Sums of posteriors overshoot by rounding.
                problem = f"The list {nbest.id!r} has the confidence {value:g}"
                raise InputError(problem, "Scale confidences to lie from 0 to 1", path)
    return lists, dict(_read_fields(path, lists, "utf-8")) if holds_json(path) else {}


def _read_fields(path: Path, ids: Iterable[str], encoding: str) -> Iterator[tuple[str, _Fields]]:
    """The NLU fields of a file that another reader has checked, and found these ids in."""
    for name, line in zip(ids, filled_lines(path, ReadOptions(encoding)), strict=True):
        record = json.loads(line.text)
        context, domain, action, entities, tagged = (
            _names(record.get(key), key, line)
            for key in ("context", "domain", "action", "entities", "tagged")
        )
        kinds = {*entities, *_ENTITY.findall(" ".join(tagged))}
        meaning = Meaning(" ".join(domain), " ".join(action), tuple(sorted(kinds)))
        yield name, _Fields(" ".join(context), meaning if meaning != Meaning() else None)


def _names(value: object, key: str, line: Line) -> list[str]:
    """A name, a list of them, or the keys of an object."""
    values = [] if value is None else value if isinstance(value, list | dict) else [value]
    names = [str(name).strip() for name in values if type(name) in (str, int)]
    if len(names) < len(values) or re.search("[\ud800-\udfff]", "".join(names)):
        raise line.error(
            f'"{key}" is not text', 'Give a name, or a list such as ["person", "date"]'
        )
    return list(filter(None, names))
