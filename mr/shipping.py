"""The code that a job takes to the nodes."""

import tarfile
from collections.abc import Iterable, Iterator
from importlib import import_module, metadata
from pathlib import Path

from packaging.requirements import Requirement

_PACKAGES = ("bam", "alignment", "mr")


def requirements() -> list[str]:
    """What the tasks need from a package index, with markers for each version of Python."""
    return [line for line in metadata.requires("bam-asr") or () if "extra ==" not in line]


def pack(path: Path, dependencies: bool) -> Path:
    """Write a tar archive to unpack on Python's path. Dependencies go as they are installed here,
    so the nodes compute with the same libraries, and need the same platform and Python."""
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
        for package in _PACKAGES:
            folder = Path(import_module(package).__path__[0])
            for file in sorted(folder.rglob("*.py")):
                archive.add(file, file.relative_to(folder.parent))
        for distribution in _closure(requirements() if dependencies else (), set()):
            for name in distribution.files or ():
                if {"..", "tests"}.isdisjoint(name.parts) and (
                    file := Path(name.locate())
                ).exists():
                    archive.add(file, name)
    return path


def _closure(lines: Iterable[str], seen: set[str]) -> Iterator[metadata.Distribution]:
    for requirement in map(Requirement, lines):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            distribution = metadata.distribution(requirement.name)
            if distribution.name not in seen:
                seen.add(distribution.name)
                yield distribution
                yield from _closure(distribution.requires or (), seen)
