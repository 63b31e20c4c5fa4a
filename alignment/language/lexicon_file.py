"""The lines of a pronunciation dictionary: `word [probabilities] phone ...`."""

import re
import unicodedata
from itertools import dropwhile
from os import PathLike

from alignment.language.spelling import SILENCE_MARKS, VARIANT_MARK, fold, is_tag
from bam.errors import InputError
from bam.textfile import read_lines

Pronunciation = tuple[str, ...]
Row = tuple[int, tuple[str, ...]]
"""A line's number and its fields."""
Tabbed = dict[int, list[list[str]]]
"""By line number, the fields between the tabs of each line that has a space before its last tab."""

MAX_WORD_PHONES = 1000

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]\d+)?", re.ASCII)
_NO_NUMBER = re.compile(r"-?(nan|inf)|#?n/a|null|none|#[A-Z].*[!?]", re.IGNORECASE)
"""What programs and spreadsheets write for a number that they lack."""
_CSV = re.compile('[,;]|^".+"$')
_HEADING_ROWS = 3
_SILENCE_COLUMNS = 3
"""The Montreal Forced Aligner follows a probability with this many numbers about pauses."""


def read_pronunciations(
    path: str | PathLike[str], encoding: str
) -> dict[str, dict[Pronunciation, float]]:
    """Each word's pronunciations, with their probabilities."""
    rows, tabbed = _read_rows(path, encoding)
    _refuse_csv(rows, path)
    rows = _without_headings(rows)
    _refuse_columns(rows, tabbed, path)
    weighted = _has_probabilities({fields[1] for _, fields in rows if len(fields) > 1})
    entries: dict[str, dict[Pronunciation, float]] = {}
    for number, fields in rows:
        word, phones, probability = fields[0], fields[1:], 1.0
        first = phones[0] if weighted and phones else ""
        if first and ((numeric := _NUMBER.fullmatch(first)) or _NO_NUMBER.fullmatch(first)):
            probability = float(first.replace(",", ".")) if numeric else 0.0
            if not 1e-30 < probability < 1e30:
                problem = f"{word!r} has the probability {phones[0]}"
                raise InputError(problem, "Give it one above 0 and at most 1", path, number)
            phones = _without_silence_columns(phones[1:])
        elif weighted and any(map(_is_fraction, phones)):
            problem = f"{word[:80]!r} is followed by {phones[0][:80]!r}, and only then by a number"
            raise InputError(problem, "Write one word, its probability, its phones", path, number)
        if not phones:
            remedy = "Write the word, then its phones, with spaces or tabs between them"
            raise InputError(f"{word[:80]!r} has no phones", remedy, path, number)
        if len(phones) > MAX_WORD_PHONES:
            problem = f"{word[:80]!r} has more than {MAX_WORD_PHONES:,} phones"
            raise InputError(problem, "Put one pronunciation on each line", path, number)
        if word[-1] == ")":
            word = VARIANT_MARK.sub("", word)
        if word not in entries:
            if word[0].isalpha() or not _is_built_in(word, phones):
                entries[word] = {phones: probability}
        elif probability > entries[word].get(phones, 0.0):
            entries[word][phones] = probability
    if not entries:
        raise InputError("The lexicon has no words", "Write a word and its phones a line", path)
    return entries


def _read_rows(path: str | PathLike[str], encoding: str) -> tuple[list[Row], Tabbed]:
    """The fields of each line, without comments."""
    rows, hashed, tabbed = [], [], {}
    for number, line in read_lines(path, encoding):
        fields = line.split()
        if not line.isascii():
            fields[1:] = [unicodedata.normalize("NFC", field) for field in fields[1:]]
        if "#" in fields:
            del fields[fields.index("#") :]
        if not fields:
            continue
        if " " in line.partition("#")[0].strip().rpartition("\t")[0].strip():
            cells = [unicodedata.normalize("NFC", cell).split() for cell in line.split("\t")]
            if any(len(cell) > 1 for cell in cells[:-1]):
                tabbed[number] = cells
        if fields[0][0] == "#":
            hashed.append((number, tuple(fields)))
        elif not fields[0].startswith(";;"):
            rows.append((number, tuple(fields)))
    if hashed:
        # `#HASH HH AE SH` is an entry and `#a remark` is not: only an entry goes on with phones.
        phones = {field for _, fields in rows for field in fields[1:]}
        rows += [
            (number, fields)
            for number, fields in hashed
            if len(fields) > 1
            and (
                fields[0][1:].isdigit()
                or all(field in phones or _NUMBER.fullmatch(field) for field in fields[1:])
            )
        ]
    return rows, tabbed


def _without_headings(rows: list[Row]) -> list[Row]:
    """Drop a title or column names: first rows of long words, none a phone further down."""
    below = {field for _, fields in rows[_HEADING_ROWS:] for field in fields[1:]}
    longest = max((len(field) for field in below if not _NUMBER.fullmatch(field)), default=1000)

    def is_heading(row: Row) -> bool:
        word, *rest = row[1]
        new = [field for field in rest if field not in below and fold(word) not in fold(field)]
        long = [field for field in new if len(field) > longest + 1 and field[0].isalpha()]
        return (
            bool(long) and 2 * len(new) > len(rest) and not (is_tag(word) or _is_fraction(rest[0]))
        )

    return [*dropwhile(is_heading, rows[:_HEADING_ROWS]), *rows[_HEADING_ROWS:]]


def _refuse_columns(rows: list[Row], tabbed: Tabbed, path: str | PathLike[str]) -> None:
    """`york` in `new york<TAB>N UW …` would pass for a phone, and so would a column of remarks."""
    if not tabbed:
        return
    phones: set[str] = set()
    if 2 * len(tabbed) < len(rows):
        phones.update(*(fields[1:] for number, fields in rows if number not in tabbed))
    for cells in tabbed.values():
        phones.update(next((cell for cell in cells[1:] if len(cell) > 1), ()))
    for number, fields in rows:
        for field in fields[1:] if number in tabbed else ():
            if phones and field not in phones and not _NUMBER.fullmatch(field):
                problem = f"{field[:80]!r} stands outside the column of phones"
                raise InputError(problem, "Write one word, a tab, and its phones", path, number)


def _refuse_csv(rows: list[Row], path: str | PathLike[str]) -> None:
    """`cat,K AE T` would pass for the word `cat,K`, so a spreadsheet's export has to be caught."""
    if len(rows) > 2 and all(_CSV.search(fields[0]) for _, fields in rows[2:]):
        problem = "The columns are quoted, or separated by commas or semicolons"
        raise InputError(problem, "Separate them by tabs or spaces only", path, rows[0][0])


def _has_probabilities(second_fields: set[str]) -> bool:
    """Whole numbers are phones, unless every line has `1` or some line has a fraction."""
    given = {field for field in second_fields if not _NO_NUMBER.fullmatch(field)}
    return given == {"1"} or any(map(_is_fraction, given))


def _is_fraction(field: str) -> bool:
    return not field.isdigit() and _NUMBER.fullmatch(field) is not None


def _without_silence_columns(fields: tuple[str, ...]) -> tuple[str, ...]:
    head = fields[:_SILENCE_COLUMNS]
    if all(map(_NUMBER.fullmatch, head)) and any(map(_is_fraction, head)):
        return fields[_SILENCE_COLUMNS:]
    return fields


def _is_built_in(word: str, phones: Pronunciation) -> bool:
    """Whether the entry is another toolkit's way to say unknown word, or silence."""
    folded = fold(word)
    is_mark = is_tag(word) or folded in SILENCE_MARKS
    return folded == "<unk>" or (is_mark and len(phones) == 1 and fold(phones[0]) == "sil")
