"""Caches of one value a user: in this process, or in a Redis or Valkey Cluster."""

from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock
from typing import Any, Protocol

import numpy as np

from assistant.user_store import user_key
from serving.address import Address
from serving.servers import SLOTS, Command, Servers
from serving.stores import StoreError

COPIES = 3
LIFETIME = 7 * 24 * 3600
"""Seconds until a cluster drops a value. Having one also lets `volatile-lru` evict it."""
PATIENCE = 0.1
"""Seconds after which a shard is passed over, until it has answered."""
_OVERHEAD = 300
_THREADS = 64


class UserCache(Protocol):
    def get(self, user: str) -> bytes | None: ...

    def put(self, user: str, value: bytes) -> None:
        """A cache may decline."""

    def drop(self, user: str) -> None:
        """Raises `ConnectionError` unless the value is gone."""


class LocalCache:
    """Keeps the values that were used last."""

    def __init__(self, size: int = 256 << 20) -> None:
        self._room, self._lock = size, Lock()
        self._values: OrderedDict[str, bytes] = OrderedDict()

    def get(self, user: str) -> bytes | None:
        with self._lock:
            if user in self._values:
                self._values.move_to_end(user)
            return self._values.get(user)

    def put(self, user: str, value: bytes) -> None:
        with self._lock:
            self._remove(user)
            self._values[user] = value
            self._room -= len(value) + _OVERHEAD
            while self._room < 0:
                self._remove(next(iter(self._values)))

    def drop(self, user: str) -> None:
        with self._lock:
            self._remove(user)

    def _remove(self, user: str) -> None:
        if user in self._values:
            self._room += len(self._values.pop(user)) + _OVERHEAD


class ClusterCache:
    """The cluster keeps the copies. While a shard fails over, its users count as not cached."""

    def __init__(self, address: str) -> None:
        self._servers = Servers(Address.parse(address))
        self._shard_of = np.zeros(SLOTS, int)
        for shard, slots in enumerate(self._servers.shards()):
            self._shard_of[slots] = shard
        self._pool, self._lock = ThreadPoolExecutor(_THREADS, "cache"), Lock()
        self._late: dict[Future, int] = {}

    def copies(self) -> int:
        """How many servers hold each value of the worst-kept shard."""
        return 1 + min(int(info["connected_slaves"]) for info in self._servers.info("replication"))

    def get(self, user: str) -> bytes | None:
        return self._try(self._command("GET", user))

    def put(self, user: str, value: bytes) -> None:
        self._try(self._command("SET", user, value, "EX", LIFETIME))

    def drop(self, user: str) -> None:
        command = self._command("DEL", user)
        wait(self._pending(command))  # A late SET would bring the value back.
        self._servers.run([command])

    def _command(self, verb: str, user: str, *arguments: str | bytes | int) -> Command:
        key = f"bam:{self._servers.address.name}:user:{user_key(user)}"
        return Command.on(verb, key, *arguments)

    def _try(self, command: Command) -> Any:
        """A late command goes on in its thread, and so finds the shard's next primary."""
        if self._pending(command):
            return None
        reply = self._pool.submit(self._servers.run, [command])
        try:
            return reply.result(PATIENCE)[0]
        except TimeoutError:
            with self._lock:
                self._late[reply] = self._shard_of[command.slot]
        except StoreError:
            pass
        return None

    def _pending(self, command: Command) -> list[Future]:
        with self._lock:
            self._late = {reply: shard for reply, shard in self._late.items() if not reply.done()}
            return [r for r, shard in self._late.items() if shard == self._shard_of[command.slot]]
