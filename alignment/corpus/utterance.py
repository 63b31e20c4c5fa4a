"""Utterances, and corpora of them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from bam.errors import InputError, Skip
from bam.folder import json_digest
from bam.storage import file_stamp

MANIFEST_VERSION = 1


@dataclass(frozen=True)
class Utterance:
    """A stretch of one recording, and what was said in it."""

    id: str
    audio: str
    """An absolute path, a URL, or with `command` a shell command that writes the recording."""
    speaker: str
    text: str | None = None
    start: float = 0.0
    """Seconds into the recording, as a manifest states them before the rate is known."""
    end: float | None = None
    """None for the end of the recording."""
    channel: int | None = None
    """Counted from 0. None mixes all channels."""
    command: bool = False
    samples: int = 0
    """From `start` to `end` at the recording's own `rate`. Both are 0 until measured."""
    rate: int = 0

    @property
    def seconds(self) -> float:
        return self.samples / self.rate if self.rate else 0.0

    def to_json(self) -> str:
        """One line of ASCII without tabs."""
        return json.dumps({"version": MANIFEST_VERSION, **vars(self)})

    @classmethod
    def from_json(cls, line: str | bytes) -> Utterance:
        """The inverse of `to_json`. Users' manifests go through `read_corpus` instead."""
        fields = json.loads(line)
        if fields.pop("version", None) != MANIFEST_VERSION:
            raise InputError(
                "The job's manifest comes from another version of bam",
                "Install the same version on every machine",
            )
        return cls(**fields)


@dataclass(frozen=True)
class Corpus:
    """Utterances in id order, and those that were left out."""

    utterances: tuple[Utterance, ...]
    skipped: tuple[Skip, ...] = ()

    @property
    def texts(self) -> list[str]:
        return [utterance.text for utterance in self.utterances if utterance.text]

    @property
    def stamp(self) -> str:
        """Changes with any transcript, segment or audio file."""
        return json_digest([(u.to_json(), file_stamp(u.audio)) for u in self.utterances])

    @classmethod
    def of(cls, items: Iterable[Utterance | Skip]) -> Corpus:
        """Sort utterances and skips that come mixed and in any order."""
        ordered = sorted(items, key=lambda item: item.id)
        return cls(
            tuple(item for item in ordered if isinstance(item, Utterance)),
            tuple(item for item in ordered if isinstance(item, Skip)),
        )


def merge(corpora: Iterable[Corpus]) -> Corpus:
    """Join corpora. Audio that an earlier one holds counts once, under any id or path.

    A different utterance whose id is taken becomes `id~2`, `id~3` and so on.
    """
    corpora = list(corpora)
    if len(corpora) == 1:
        return corpora[0]
    recordings = _first_copies({u.audio for corpus in corpora for u in corpus.utterances})
    kept: dict[str, Utterance] = {}
    earlier: dict[tuple[object, ...], str] = {}
    for corpus in corpora:
        added: dict[tuple[object, ...], str] = {}
        for utterance in corpus.utterances:
            length = utterance.samples or utterance.end
            span = (recordings[utterance.audio], utterance.start, length, utterance.channel)
            if span not in earlier:
                added[span] = name = _free_id(utterance.id, kept)
                kept[name] = replace(utterance, id=name)
            elif kept[name := earlier[span]].text is None:
                kept[name] = replace(kept[name], text=utterance.text)
        earlier |= added
    skipped = dict.fromkeys(skip for corpus in corpora for skip in corpus.skipped)
    return Corpus.of([*kept.values(), *skipped])


def _free_id(wanted: str, taken: dict[str, Utterance]) -> str:
    name, count = wanted, 1
    while name in taken:
        count += 1
        name = f"{wanted}~{count}"
    return name


def _first_copies(locations: set[str]) -> dict[str, str]:
    """Map locations that hold the same bytes to one of them. Only files of one size are read."""
    first = {location: location for location in locations}
    by_size = defaultdict(list)
    for location in locations:
        with suppress(OSError):  # A URL or a command is known by its text alone.
            by_size[Path(location).stat().st_size].append(location)
    by_digest: dict[bytes, str] = {}
    for location in chain.from_iterable(same for same in by_size.values() if len(same) > 1):
        with suppress(OSError), Path(location).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
            first[location] = by_digest.setdefault(digest, location)
    return first
