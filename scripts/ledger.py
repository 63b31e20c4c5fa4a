"""What a run has finished, so that the next one goes on from there."""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bam.errors import InputError
from bam.folder import seal, unseal
from bam.storage import read_bytes, write_bytes

VERSION = 1


class Ledger:
    """A stage is done again unless its inputs and its outputs are just as they were."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / ".bam-run.json"
        self._entries: dict[str, Any] = {}
        self.seconds: dict[str, float] = {}
        with suppress(InputError):
            self._entries = unseal(read_bytes(self._path), VERSION, self._path)

    def stage(
        self, name: str, inputs: object, outputs: Sequence[str], make: Callable[[], None]
    ) -> str:
        """Call `make` if need be. Returns a digest of the outputs, for later stages' `inputs`."""
        key = hashlib.sha256(repr((version("bam-asr"), inputs)).encode()).hexdigest()
        entry = self._entries.get(name, {})
        if (entry.get("inputs"), entry.get("outputs")) != (key, self._digest(outputs)):
            start = time.perf_counter()
            make()
            seconds = round(time.perf_counter() - start, 2)
            entry = {"inputs": key, "outputs": self._digest(outputs), "seconds": seconds}
            self._entries[name] = entry
            write_bytes(self._path, seal(self._entries, VERSION))
        self.seconds[name] = entry["seconds"]
        return entry["outputs"]

    def _digest(self, names: Sequence[str]) -> str:
        return " ".join(content_digest(self._folder / name) or "missing" for name in names)


def content_digest(path: Path | None) -> str | None:
    if path is None or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
