"""Files on this machine, S3 or HDFS, written so that no reader ever sees half of one.

A location is a path, or a `str` that begins with `s3://` or `hdfs://`. What the user can mend
raises `InputError`. An outage that outlasts the retries raises `ConnectionError`, so that it
fails a task instead of passing for a bad file.
"""

import errno
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO, Protocol
from uuid import uuid4

from bam.errors import InputError, without_passwords

Location = str | Path

_READ_AHEAD = 1 << 20


class Remote(Protocol):
    """A file service, addressed by whole URLs."""

    def size(self, url: str) -> int: ...
    def read(self, url: str, start: int, length: int) -> bytes: ...
    def upload(self, path: Path, url: str) -> None: ...
    def remove(self, url: str) -> None: ...
    def files(self, folder: str) -> dict[str, int]: ...


def is_remote(location: Location) -> bool:
    return "://" in str(location)


def join(folder: Location, name: str) -> str:
    return f"{str(folder).rstrip('/')}/{name}"


def absolute(location: Location) -> str:
    """The location as other processes can use it."""
    return str(location if is_remote(location) else Path(location).resolve())


def partial_name(location: Location) -> str:
    """A unique hidden name for a file that is being written, with the same suffix."""
    return f".{uuid4().hex}.partial{Path(location).suffix}"


@contextmanager
def atomic_path(path: Location) -> Iterator[Path]:
    """Yield a temporary local path that becomes `path` if the block succeeds."""
    if is_remote(path):
        remote = _remote(path)
        with TemporaryDirectory() as folder:
            temporary = Path(folder, partial_name(path))
            yield temporary
            remote.upload(temporary, str(path))
        return
    temporary = Path(path).parent / partial_name(path)
    with writing(Path(path)):
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make a local file's folder, and explain any failure to write in the block."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except ConnectionError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space and run the command again" if full else "Choose another output"
        raise InputError(f"Cannot be written: {error.strerror or error}", remedy, path) from error


def require_writable(path: Path) -> None:
    """Refuse a path that `atomic_path` could not, or must not, replace by a new file."""
    with writing(path):
        if (path.exists() and not path.is_file()) or path.parent == Path("/dev"):
            raise InputError("The output is a folder or a device", "Name a file", path)
        TemporaryFile(dir=path.parent).close()


def open_binary(location: Location) -> BinaryIO:
    """Open a file for reading. The result is seekable."""
    if is_remote(location):
        return io.BufferedReader(_RemoteFile(_remote(location), str(location)), _READ_AHEAD)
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
    if is_remote(location):
        _remote(location).remove(str(location))
    else:
        Path(location).unlink(missing_ok=True)


def list_files(folder: Location) -> dict[str, int]:
    """The name and size of each file directly in a folder. A missing folder has none."""
    if is_remote(folder):
        return _remote(folder).files(join(folder, ""))
    sizes = {}
    for path in filter(Path.is_file, Path(folder).glob("*")):
        with suppress(FileNotFoundError):  # A task may still be renaming its partial file.
            sizes[path.name] = path.stat().st_size
    return sizes


def file_stamp(location: Location) -> list[int] | None:
    """What any write to a file changes. A URL or a command is known by its text alone."""
    with suppress(OSError):
        status = Path(location).stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return None


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bam")


def local_copy(location: Location) -> Path:
    """A local path to a file that is named after its content. A remote one is fetched once."""
    if not is_remote(location):
        return Path(location)
    path = cache_folder() / "files" / Path(location).name
    if not path.exists():
        with open_binary(location) as source, atomic_path(path) as copy, copy.open("wb") as file:
            shutil.copyfileobj(source, file, 16 * _READ_AHEAD)
    return path


def _remote(url: Location) -> Remote:
    scheme = str(url).partition("://")[0]
    if scheme not in ("s3", "hdfs"):
        place = without_passwords(str(url))
        raise InputError(f"{scheme}:// is not supported", "Use a path, s3:// or hdfs://", place)
    return _connect(scheme, os.getpid())


@cache
def _connect(scheme: str, process: int) -> Remote:
    """One client a process: a forked one must not share its parent's connections."""
    if scheme == "s3":
        from bam.s3 import S3

        return S3()
    from bam.webhdfs import WebHdfs

    return WebHdfs()


class _RemoteFile(io.RawIOBase):
    """Reads ranges on demand, so a segment of a long recording costs only its own bytes."""

    _outage: ConnectionError | None = None

    def __init__(self, remote: Remote, url: str) -> None:
        self._remote, self._url, self._size, self._position = remote, url, remote.size(url), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readall(self) -> bytes:
        return self._read(self._size)

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        """Raises an outage again, since libsndfile takes an error in a read for the file's end."""
        super().close()
        outage, self._outage = self._outage, None
        if outage:
            raise outage

    def _read(self, wanted: int) -> bytes:
        length = min(wanted, self._size - self._position)
        try:
            data = self._remote.read(self._url, self._position, length) if length > 0 else b""
        except ConnectionError as outage:
            self._outage = outage
            raise
        self._position += len(data)
        return data
