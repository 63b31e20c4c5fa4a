"""Writing text files."""

import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from bam.storage import atomic_path


@contextmanager
def atomic_text(path: str | Path) -> Iterator[TextIO]:
    """A UTF-8 file, gzipped if its name ends in `.gz`, that appears only once it is whole."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        # Without a name and a time in the header, equal texts give equal files.
        packed = Path(path).suffix.lower() == ".gz"
        stream = gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) if packed else file
        with io.TextIOWrapper(stream, "utf-8", newline="\n") as text:
            yield text


def as_field(text: str) -> str:
    """`text` with its white space percent-encoded, for formats that split lines at it."""
    return re.sub(r"\s|%(?=[0-9A-F]{2})", lambda match: quote(match[0]), text)
