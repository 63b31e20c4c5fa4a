"""The lines of a text file that a user brought."""

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import partial
from os import PathLike, fspath

from bam.errors import InputError

MAX_LINE_CHARACTERS = 1 << 24

# An undecodable byte arrives as a lone surrogate, which tells the line that it stands on.
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(path: str | PathLike[str], encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text without the ending. Reads `.gz` too."""
    opener = gzip.open if fspath(path).lower().endswith(".gz") else open
    number = 0
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape") as file:
            for line in iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""):
                number += 1
                line = line.removesuffix("\n")
                if "\0" in line or (not line.isascii() and _UNDECODED.search(line)):
                    raise _wrong_encoding(encoding, path, number)
                if len(line) > MAX_LINE_CHARACTERS:
                    problem = f"The line is longer than {MAX_LINE_CHARACTERS:,} characters"
                    raise InputError(problem, "Put one entry on each line", path, number)
                # Files that were joined with `cat` have byte order marks past their first line.
                yield number, line.removeprefix("\ufeff")
    except UnicodeError:
        raise _wrong_encoding(encoding, path, number + 1) from None
    except LookupError:
        problem = f"There is no text encoding named {encoding!r}"
        raise InputError(problem, "Give --encoding a name such as utf-16", path) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        problem = f"The gzip data is damaged ({error})"
        raise InputError(problem, "Copy or compress the file again", path) from None
    except OSError as error:
        problem = f"Cannot read the file ({error.strerror})"
        raise InputError(problem, "Check the path and its permissions", path) from None


def _wrong_encoding(encoding: str, path: str | PathLike[str], line: int) -> InputError:
    return InputError(
        f"The file is not text in the {encoding} encoding",
        "Save it as UTF-8. Unless it is a language model or N-best JSON, --encoding may name"
        " another (such as utf-16 or latin-1)",
        path,
        line,
    )
