"""Reading files, and writing them so that no reader ever sees half of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from bam.errors import InputError

Location = str | Path


@contextmanager
def atomic_path(path: Location) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds."""
    target = Path(path)
    temporary = target.with_name(f".{uuid4().hex}.partial{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot be written: {error.strerror or error}", "Choose another output", path
        ) from error


def open_binary(location: Location) -> BinaryIO:
    """Open a file for reading. The result is seekable."""
    try:
        return Path(location).open("rb")
    except OSError as error:
        raise InputError(f"Cannot be read: {error.strerror}", "Check the path", location) from error


def read_bytes(location: Location) -> bytes:
    with open_binary(location) as file:
        return file.read()


def write_bytes(location: Location, data: bytes) -> None:
    """Write a whole file atomically."""
    with atomic_path(location) as path:
        path.write_bytes(data)


def remove_file(location: Location) -> None:
    Path(location).unlink(missing_ok=True)


def list_files(folder: Location) -> dict[str, int]:
    """The name and size of each file directly in a folder. A missing folder has none."""
    return {path.name: path.stat().st_size for path in Path(folder).glob("*") if path.is_file()}


def join(folder: Location, name: str) -> str:
    return f"{str(folder).rstrip('/')}/{name}"
