"""CSV as spreadsheets save it, and CSV that is safe to open in one."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from bam.errors import InputError
from bam.text_output import atomic_text
from bam.textfile import MAX_LINE_CHARACTERS, read_lines

DELIMITERS = "\t,;|"
HEADER_LINES = 20
"""Titles and notes may stand above the header, which is one of a file's first so many lines."""

# A spreadsheet evaluates a cell that begins with one of these signs, unless it is a plain number
# or the sign alone. Apostrophes in front count too, so that reading undoes `guarded` exactly.
_FORMULA = r"'*\s*(?![+-](?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?\Z)[=+\-@]\s*\S"
_GUARD, _UNGUARD = re.compile(_FORMULA), re.compile(f"'{_FORMULA}")


class Table(NamedTuple):
    columns: Sequence[str]
    """The layout that the file has."""
    rows: Iterator[tuple[int, list[str]]]
    """The line that each row begins on, and its cells in those columns."""


def is_table(path: str | Path) -> bool:
    return str(path).lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def read_table(path: str | Path, *layouts: Sequence[str], encoding: str = "utf-8") -> Table:
    """Read the columns of the first layout that the header has, in any order and case.

    The header tells the delimiter. Cells are stripped, and empty rows and other columns ignored.
    """
    lines = (line + "\n" for _, line in read_lines(path, encoding))
    top = list(islice(lines, HEADER_LINES))
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    for number, line in enumerate(top, 1):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            header = _folded(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            for columns in filter(set(header).issuperset, layouts):
                if twice := [name for name in columns if header.count(name) > 1]:
                    raise InputError(
                        f"Two columns are named {twice[0]}", "Rename one", path, number
                    )
                body = _records(chain(top[number:], lines), delimiter, path, number)
                return Table(columns, _select(body, header, columns, path))
    wanted = " or ".join(",".join(columns) for columns in layouts)
    problem = "No header names the columns that are needed" if top else "The file is empty"
    raise InputError(problem, f"Begin the file with the line {wanted}", path, 1)


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would evaluate gets an apostrophe, which `read_table` takes off."""
    with atomic_text(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([guarded(cell) for cell in row] for row in chain([header], rows))


def guarded(value: object) -> str:
    """A cell's text. Fractions have four decimals."""
    text = f"{value:.4f}" if isinstance(value, float) else str(value)
    return f"'{text}" if _GUARD.match(text) else text


def _folded(cells: Iterable[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _records(
    lines: Iterable[str], delimiter: str, path: str | Path, above: int
) -> Iterator[tuple[int, list[str]]]:
    # Strictness keeps one stray quote from swallowing the rows below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = above + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = above + reader.line_num + 1
    except csv.Error:
        remedy = 'End a quoted cell with a quote, and write a quote inside it as ""'
        raise InputError("A quote is unmatched or misplaced", remedy, path, number) from None


def _select(
    records: Iterable[tuple[int, list[str]]],
    header: list[str],
    columns: Sequence[str],
    path: str | Path,
) -> Iterator[tuple[int, list[str]]]:
    places = [header.index(name) for name in columns]
    width, first = max(place for place, name in enumerate(header) if name) + 1, places[0]
    for number, cells in records:
        if len(cells) != width:
            if any(cells[width:]):
                problem = f"The row has more cells than the header's {width}"
                raise InputError(problem, "Put quotes around text with a separator", path, number)
            cells += [""] * (width - len(cells))
        # Files that were joined with `cat` repeat their header.
        repeated = width > 1 and cells[first].lower() == header[first] and _folded(cells) == header
        if any(cells) and not repeated:
            chosen = (cells[place] for place in places)
            yield number, [c[1:] if c[:1] == "'" and _UNGUARD.match(c) else c for c in chosen]
