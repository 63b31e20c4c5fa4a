"""The job's input: chunks of whole speaker groups."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from alignment.corpus.groups import Group, speaker_groups
from alignment.corpus.utterance import Utterance


@dataclass(frozen=True)
class Chunk:
    """What a mapper holds at a time."""

    groups: tuple[Group, ...] = ()
    min_confidence: float | None = None
    """Set for untranscribed logs, which are recognised before they are aligned."""
    saved: str | None = None
    """In place of groups, a file of saved speech, or of Kaldi's alignments."""
    features: dict[str, str] = field(default_factory=dict)
    """With Kaldi's alignments, the utterances to take, and the `path:offset` of their frames."""

    @property
    def logs(self) -> bool:
        return self.min_confidence is not None

    @property
    def utterances(self) -> list[Utterance]:
        return [utterance for group in self.groups for utterance in group]

    @property
    def files(self) -> list[str]:
        """What its mapper reads."""
        archives = {entry.rpartition(":")[0] for entry in self.features.values()}
        audio = {utterance.audio for utterance in self.utterances}
        return sorted(audio | archives | ({self.saved} if self.saved else set()))

    def to_json(self) -> str:
        """One line of ASCII without tabs."""
        groups = [[utterance.to_json() for utterance in group] for group in self.groups]
        return json.dumps(vars(self) | {"groups": groups})

    @classmethod
    def from_json(cls, line: str | bytes) -> Self:
        fields = json.loads(line)
        groups = tuple(tuple(map(Utterance.from_json, group)) for group in fields.pop("groups"))
        return cls(groups, **fields)


def make_chunks(
    utterances: Iterable[Utterance], minutes: float, min_confidence: float | None = None
) -> Iterator[Chunk]:
    """Pack speaker groups, in their order, into chunks of at most `minutes` or one group."""
    held: list[Group] = []
    total = 0.0
    for group in speaker_groups(utterances):
        seconds = sum(utterance.seconds for utterance in group)
        if held and total + seconds > 60 * minutes:
            yield Chunk(tuple(held), min_confidence)
            held, total = [], 0.0
        held.append(group)
        total += seconds
    if held:
        yield Chunk(tuple(held), min_confidence)
