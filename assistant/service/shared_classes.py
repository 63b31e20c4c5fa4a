"""The classes of users who have none of their own.

FOLDER/name.list                    the default for `_NAME`; also .grammar, .arpa, .arpa.gz
FOLDER/device/car/name.list         for requests from that class of device
FOLDER/location/paris/name.list     for requests from that place
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Self

from alignment.first_pass import FirstPass
from alignment.language.models import read_language_model
from alignment.language.tags import class_tag
from alignment.search.fillers import Filler, compile_filler
from bam.errors import InputError

Source = Literal["user", "device", "location", "default"]
_SUFFIXES = ".list", ".grammar", ".arpa", ".arpa.gz"
_LAYOUT = "Keep NAME.list, .grammar or .arpa in the folder, its device/KIND or its location/PLACE"


class Choice(NamedTuple):
    fillers: dict[str, Filler]
    sources: dict[str, Source]


@dataclass(frozen=True)
class SharedClasses:
    groups: Mapping[tuple[str, ...], Mapping[str, Filler]] = field(default_factory=dict)
    """By the folder that they came from, in lower case."""

    @classmethod
    def read(cls, folder: Path, first_pass: FirstPass, tags: Collection[str]) -> Self:
        groups: dict[tuple[str, ...], dict[str, Filler]] = {}
        for path in sorted(folder.rglob("*")):
            *group, name = (part.lower() for part in path.relative_to(folder).parts)
            if not name.endswith(_SUFFIXES) or any(p.startswith(".") for p in (*group, name)):
                continue
            if group and (len(group) != 2 or group[0] not in ("device", "location")):
                raise InputError("The class is in an unknown folder", _LAYOUT, path)
            tag, fillers = class_tag(name.partition(".")[0]), groups.setdefault(tuple(group), {})
            if tag not in tags:
                remedy = f"Name the file after one of its tags: {' '.join(tags) or 'it has none'}"
                raise InputError(f"The language model has no {tag}", remedy, path)
            if tag in fillers:
                raise InputError(f"The folder has two files for {tag}", "Remove one", path)
            try:
                fillers[tag] = compile_filler(first_pass, read_language_model(path))
            except InputError as error:
                raise InputError(error.problem, error.remedy, path, error.line) from None
        if not groups:
            raise InputError("There are no classes here", _LAYOUT, folder)
        return cls(groups)

    def choose(self, own: Mapping[str, Filler], device: str = "", location: str = "") -> Choice:
        """For each tag the user's class, else the device's, the location's or the default."""
        ranked: dict[Source, Mapping[str, Filler]] = {
            "default": self.groups.get((), {}),
            "location": self.groups.get(("location", location.lower()), {}),
            "device": self.groups.get(("device", device.lower()), {}),
            "user": own,
        }
        sources = {tag: source for source, fillers in ranked.items() for tag in fillers}
        return Choice({tag: ranked[source][tag] for tag, source in sources.items()}, sources)
