"""Each user's voice profile and word classes: from the cache, this site's store or the main one.

A profile and the entries of a list are sources, which the main store owns. A list's graph is
derived, and named after the list and the first pass, so any site can make it anew.
"""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Buffer, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock, RLock, Semaphore
from typing import Any

import numpy as np

from alignment.adaptation.profile import Profile
from alignment.first_pass import FirstPass
from alignment.language.phrases import Phrases
from alignment.language.spelling import fold
from alignment.search.fillers import Filler, compile_filler
from assistant.user_cache import LocalCache, UserCache
from assistant.user_store import PROFILE, UserStore
from bam.errors import InputError
from bam.packing import pack, unpack
from bam.storage import Location

VERSION = 1
REFRESH = 30.0
"""Seconds after which what came from S3 is read again, behind the user's next request."""
_LIST, _GRAPH = ".entries", ".graph"
_ATTEMPTS, _LOCKS, _MAX_REFRESHES = 4, 1024, 1000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Personal:
    """What is known of a user."""

    profile: Profile | None
    fillers: Mapping[str, Filler]


class Users:
    """Threads may share it. With `main`, `store` holds this site's copies."""

    def __init__(
        self,
        first_pass: FirstPass,
        store: Location,
        cache: UserCache | None = None,
        main: Location | None = None,
        refresh: float = REFRESH,
    ) -> None:
        self.first_pass, self.cache, self._refresh = first_pass, cache or LocalCache(), refresh
        self.main = UserStore(main, create=False) if main else UserStore(store)
        self.own = UserStore(store, copy=True) if main else self.main
        self.loads: Counter[str] = Counter(cache=0, store=0, main=0)
        """How often each has been the source."""
        self._locks = [RLock() for _ in range(_LOCKS)]
        self._background, self._guard = ThreadPoolExecutor(4, "refresh"), Lock()
        self._refreshing: set[str] = set()
        self._compiling = Semaphore(2)  # More would only take memory: it mostly holds the GIL.

    def get(self, user: str) -> Personal:
        if cached := self._cached(user):
            return cached
        if self.own is not self.main and self.main.is_remote and self.own.state(user):
            personal = self._load(user, self.own)
            self._refresh_later(user)
            return personal
        try:
            return self.prefetch(user)
        except ConnectionError:
            if self.own is self.main or not self.own.state(user):
                raise
            return self._load(user, self.own)

    def prefetch(self, user: str) -> Personal:
        """Bring this site's store and cache up to date with the main store."""
        return self._load(user, self.main)

    def set_class(self, user: str, tag: str, entries: Sequence[str]) -> list[str]:
        """Replace a list, and return the entries that cannot be said. An empty one removes it."""
        name, source = tag + _LIST, pack("word list", VERSION, {"entries": list(entries)})
        filler = self._compile(entries)
        if entries and not filler:
            raise UnspeakableError
        with self._lock(user):
            self._require_main()
            if filler:
                self.main.write(user, self._graph_name(name, source), filler.to_bytes())
                self.main.write(user, name, source)
            for old in self.main.state(user):
                kept = (name, self._graph_name(name, source)) if filler else ()
                if old.startswith(f"{tag}.") and old not in kept:
                    self.main.remove(user, old)
            with suppress(ConnectionError):
                self.cache.drop(user)
            self.prefetch(user)
        known = set(map(fold, filler.words if filler else ()))
        spoken = ({*map(fold, Phrases.of_entries([entry]).words)} for entry in entries)
        return [e for e, words in zip(entries, spoken, strict=True) if not words or words - known]

    def entries(self, user: str, tag: str) -> list[str]:
        self._require_main()
        source = self.main.read(user, tag + _LIST)
        return _entries(source, self.main.path(user, tag + _LIST)) if source else []

    def erase(self, user: str) -> list[str]:
        """Remove the user from both stores and the cache, and name those that failed."""
        places = {"the main store": self.main.erase, "this site's store": self.own.erase}
        if self.own is self.main:
            places = {"the store": self.main.erase}
        failed = []
        with self._lock(user):
            for place, erase in (places | {"the cache": self.cache.drop}).items():
                try:
                    erase(user)
                except (OSError, InputError) as error:
                    _log.warning("A user could not be removed from %s: %s", place, error)
                    failed.append(place)
        return failed

    def close(self) -> None:
        self._background.shutdown(cancel_futures=True)

    def _cached(self, user: str) -> Personal | None:
        """A local store is cheap enough to ask each time whether the entry still holds."""
        try:
            entry = unpack("user", VERSION, self.cache.get(user) or b"", "A cached user")
        except InputError:
            return None
        if entry.pop("first_pass_digest") != self.first_pass.digest:
            return None
        state, age = entry.pop("state"), time.time() - entry.pop("time")
        if not self.main.is_remote and state != self.main.state(user):
            return None
        if self.main.is_remote and age > self._refresh:
            self._refresh_later(user)
        self.loads["cache"] += 1
        return _personal(entry)

    def _load(self, user: str, source: UserStore) -> Personal:
        """Repeats if the files changed meanwhile, so that no copy outlives a deletion."""
        self.loads["store" if source is self.own else "main"] += 1
        with self._lock(user):
            state, now = source.state(user), time.time() if source is self.main else 0
            for _ in range(_ATTEMPTS):
                if not state and source is self.main:
                    self._require_main()
                parts = self._gather(user, source, list(state))
                entry: dict[str, Any] = {n: np.frombuffer(x, np.uint8) for n, x in parts.items()}
                entry |= {"first_pass_digest": self.first_pass.digest, "state": state, "time": now}
                self.cache.put(user, pack("user", VERSION, entry))
                if state == (state := source.state(user)):
                    break
            return _personal(parts)

    def _gather(self, user: str, source: UserStore, names: Sequence[str]) -> dict[str, bytes]:
        """The usable profile and graphs, which this site's store is made to hold too."""
        theirs = _read(source, user, names)
        own = theirs if source is self.own else _read(self.own, user, list(self.own.state(user)))
        files = {name: data for name, data in theirs.items() if not name.endswith(_GRAPH)}
        parts = {}
        for name, data in list(files.items()):
            try:
                if name == PROFILE:
                    profile = Profile.from_bytes(data, source.path(user, name))
                    if profile.first_pass_digest == self.first_pass.digest:
                        parts[name] = data
                elif name.endswith(_LIST):
                    entries = _entries(data, source.path(user, name))
                    graph = self._graph_name(name, data)
                    if filler := _whole(own.get(graph) or theirs.get(graph)) or self._compile(
                        entries
                    ):
                        parts[name.removesuffix(_LIST)] = files[graph] = filler.to_bytes()
            except InputError as error:
                _log.warning("%s", error)
        for name, data in files.items():
            if own.get(name) != data:
                self.own.write(user, name, data)
        for name in own.keys() - files.keys():
            self.own.remove(user, name)
        return parts

    def _compile(self, entries: Sequence[str]) -> Filler | None:
        """None if no entry can be said."""
        with self._compiling, suppress(InputError):
            return compile_filler(self.first_pass, Phrases.of_entries(entries)) if entries else None
        return None

    def _graph_name(self, name: str, source: bytes) -> str:
        digest = hashlib.sha256(self.first_pass.digest.encode() + source).hexdigest()
        return f"{name.removesuffix(_LIST)}.{digest[:16]}{_GRAPH}"

    def _require_main(self) -> None:
        """A folder that is not mounted looks as if every user had been deleted."""
        if not self.main.exists():
            raise ConnectionError(f"{self.main.location}: The store cannot be reached.")

    def _refresh_later(self, user: str) -> None:
        def refresh() -> None:
            try:
                self.prefetch(user)
            except (OSError, InputError) as error:
                _log.warning("A user's copy is kept as it is: %s", error)
            finally:
                self._refreshing.discard(user)

        with self._guard:
            if user not in self._refreshing and len(self._refreshing) < _MAX_REFRESHES:
                self._refreshing.add(user)
                self._background.submit(refresh)

    def _lock(self, user: str) -> RLock:
        return self._locks[hash(user) % _LOCKS]


class UnspeakableError(InputError):
    def __init__(self) -> None:
        remedy = "Spell the entries out in the letters of the recogniser's language"
        super().__init__("No entry can be pronounced", remedy)


def _read(store: UserStore, user: str, names: Sequence[str]) -> dict[str, bytes]:
    return {name: data for name in names if (data := store.read(user, name)) is not None}


def _entries(source: bytes, origin: Location) -> list[str]:
    return unpack("word list", VERSION, source, origin)["entries"]


def _whole(graph: bytes | None) -> Filler | None:
    with suppress(InputError):
        return Filler.from_bytes(graph or b"")
    return None


def _personal(parts: Mapping[str, Buffer]) -> Personal:
    profile = Profile.from_bytes(parts[PROFILE]) if PROFILE in parts else None
    return Personal(profile, {t: Filler.from_bytes(x) for t, x in parts.items() if t != PROFILE})
