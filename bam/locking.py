"""One writer at a time for an output."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bam.errors import InputError
from bam.storage import Location, is_remote


@contextmanager
def exclusive(folder: Location) -> Iterator[None]:
    """Make a local folder and hold it. The system lets go if the process dies."""
    if is_remote(folder):
        yield
        return
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        problem = f"Cannot be used as a folder: {error.strerror}"
        raise InputError(problem, "Choose another output", folder) from None
    try:
        hold(handle, folder)
        yield
    finally:
        os.close(handle)


def hold(handle: int, output: Location) -> None:
    """Claim an open file or folder until it is closed."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        problem = "Another run is writing here"
        raise InputError(problem, "Wait for it, or choose another output", output) from None
