"""Any recogniser's N-best lists in, and the best hypotheses out for other tools."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from bam.errors import InputError
from bam.nbest import NBest, read_nbest, write_nbest
from bam.text_output import as_field, atomic_text
from bam.textfile import read_lines
from serving import kaldi_lists, sphinx_lists

TextFormat = Literal["jsonl", "text", "trn"]


def read_lists(path: str | Path, encoding: str = "utf-8") -> Iterator[NBest]:
    """Read Kaldi's archives, PocketSphinx's files or JSON Lines, as the name of `path` says.

    JSON Lines are UTF-8 whatever the `encoding`, since bam writes them so.
    """
    path = Path(path)
    if holds_json(path):  # `dev.nbest` is a likely name for our own lists too.
        return read_nbest(path)
    if path.suffix in kaldi_lists.SUFFIXES:
        return kaldi_lists.read_kaldi_lists(path.with_suffix(""), encoding)
    if not path.is_file() and Path(f"{path}.words").is_file():
        return kaldi_lists.read_kaldi_lists(path, encoding)
    if path.is_dir() or path.suffix.lower() in sphinx_lists.SUFFIXES:
        return sphinx_lists.read_sphinx_lists(path, encoding)
    return read_nbest(path)


def holds_json(path: Path, encoding: str = "utf-8") -> bool:
    """Whether this is a file whose first filled line begins an object."""
    with suppress(InputError):
        lines = (line.lstrip() for _, line in read_lines(path, encoding))
        return path.is_file() and re.match(r'\{\s*"', next(filter(None, lines), "")) is not None
    return False


def write_lists(lists: Iterable[NBest], path: str | Path, format: TextFormat = "jsonl") -> None:
    {"jsonl": write_nbest, "text": write_kaldi_text, "trn": write_trn}[format](lists, path)


def write_kaldi_text(lists: Iterable[NBest], path: str | Path) -> None:
    """Write `id words` for the best hypothesis of each list."""
    with atomic_text(path) as file:
        for nbest in lists:
            file.write(" ".join([as_field(nbest.id), *nbest.text.split()]) + "\n")


def write_trn(lists: Iterable[NBest], path: str | Path) -> None:
    """Write sclite's `words (id)` for the best hypothesis of each list."""
    with atomic_text(path) as file:
        for nbest in lists:
            name = as_field(nbest.id).replace("(", "%28").replace(")", "%29")
            file.write(" ".join([*nbest.text.split(), f"({name})"]) + "\n")
