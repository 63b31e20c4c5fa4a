"""The service's requests, kept as a corpus.

LOG/USER/ID.flac         the audio
LOG/USER/ID.txt          its transcript, if the user has sent a correction
LOG/recognitions.jsonl   an N-best file, whose lines also have the speaker, the best text, and the
                         carrier: that text with tags in the place of the user's own entries
"""

import fcntl
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from io import BytesIO
from itertools import islice
from pathlib import Path
from shutil import rmtree

import soundfile

from assistant.user_store import private_folder
from bam.arrays import Floats
from bam.errors import InputError
from bam.nbest import NBest, read_nbest
from bam.storage import atomic_path, write_bytes, writing

RECOGNITIONS = "recognitions.jsonl"
_USER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@+-]{0,127}")
_RESERVED = RECOGNITIONS, "wav.scp"
"""A folder with a `wav.scp` is read as Kaldi's."""
_ID = re.compile(r"\d{8}-\d{12}-[0-9a-f]{12}")


def require_user(name: str) -> str:
    """Refuse an id that is not safe as the name of a folder in the log."""
    if not _USER.fullmatch(name) or name in _RESERVED:
        remedy = "Use up to 128 ASCII letters, digits and _.@+-, and begin with a letter or digit"
        raise InputError("This cannot be a user id", remedy)
    return name


def request_id() -> str:
    """Ids sort by time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S%f}-{secrets.token_hex(6)}"


def is_empty_log(corpus: Path) -> bool:
    """As that of a site which has had no request yet."""
    return (corpus / RECOGNITIONS).is_file() and not (corpus / RECOGNITIONS).stat().st_size


def logged_recognitions(corpus: Path) -> list[NBest]:
    """The lists that lie beside a corpus, if it is a log."""
    if not (corpus / RECOGNITIONS).is_file():
        return []
    # Counting under the lock leaves out any line that is half written during the parsing.
    with _locked(corpus), (corpus / RECOGNITIONS).open("rb") as file:
        count = sum(1 for _ in file)
    return list(islice(read_nbest(corpus / RECOGNITIONS), count))


class RequestLog:
    """Threads and processes may share a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lists = folder, folder / RECOGNITIONS
        self._open: dict[str, str] = {}
        private_folder(folder)
        # Deleting a user removes the folder of their name, so nothing else may be here.
        if not self._lists.exists() and any(folder.iterdir()):
            raise InputError("The folder is not a log, and not empty", "Name a new one", folder)
        with writing(self._lists):
            self._lists.touch()
        if (folder / RECOGNITIONS.upper()).exists():
            problem = "This volume ignores case, so two users could get one folder"
            raise InputError(problem, "Keep the log on a case-sensitive volume", folder)

    @contextmanager
    def expecting(self, user: str, name: str) -> Iterator[None]:
        """`record` keeps a request within this block, unless its user is erased first."""
        self._open[name] = user
        try:
            yield
        finally:
            self._open.pop(name, None)

    def record(self, samples: Floats, rate: int, nbest: NBest, carrier: str) -> None:
        audio = BytesIO()
        soundfile.write(audio, samples.clip(-1, 1), rate, "PCM_16", format="FLAC")
        with _locked(self.folder):
            if (user := self._open.get(nbest.id)) is None:
                return
            fields = asdict(nbest) | {"speaker": user, "text": nbest.text, "carrier": carrier}
            line = json.dumps(fields, default=float).encode() + b"\n"
            write_bytes(self._folder(user) / f"{nbest.id}.flac", audio.getvalue())
            with self._lists.open("ab", buffering=0) as file:
                if (written := file.write(line)) < len(line):
                    file.truncate(file.tell() - written)
                    raise OSError(f"{self._lists}: The disk is full.")

    def correct(self, user: str, name: str, text: str) -> bool:
        """Whether the user has such a request."""
        with _locked(self.folder):
            if not (_ID.fullmatch(name) and (self._folder(user) / f"{name}.flac").exists()):
                return False
            write_bytes(self._folder(user) / f"{name}.txt", f"{text}\n".encode())
        return True

    def erase(self, user: str) -> None:
        with _locked(self.folder):
            for name, owner in self._open.copy().items():
                if owner == user:
                    self._open.pop(name, None)
            mark = f'"speaker": "{require_user(user)}"'.encode()
            with (
                self._lists.open("rb") as old,
                atomic_path(self._lists) as new,
                new.open("wb") as kept,
            ):
                kept.writelines(line for line in old if mark not in line)
            if (folder := self._folder(user)).is_dir():
                rmtree(folder)

    def _folder(self, user: str) -> Path:
        return self.folder / require_user(user)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
