"""Batches of commands for a Redis or Valkey Cluster, or for a single server.

A batch is one pipelined round trip a shard, and is sent to all shards before any reply is read.
redis-py's own cluster pipeline spends Python time on every argument; here hiredis packs them.
"""

import math
import os
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, Self

import hiredis
import numpy as np
import redis
from redis import exceptions
from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS
from redis.crc import key_slot

from bam.arrays import Longs
from bam.errors import InputError
from serving.address import Address, Node
from serving.stores import StoreError

PATIENCE = 30.0
"""Seconds for which a batch is retried. A failover takes about 20 with a cluster's defaults."""
TIMEOUT = 5.0
"""Seconds of silence after which a server counts as unreachable."""

_PASSING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ClusterDownError,
    exceptions.AskError,  # Also MOVED.
    exceptions.TryAgainError,
)


class Command(NamedTuple):
    """Words for the primary that owns a slot. A command must be harmless when repeated."""

    slot: int
    words: tuple[Any, ...]

    @classmethod
    def on(cls, verb: str, key: str, *arguments: str | bytes | int) -> Self:
        return cls(key_slot(key.encode()), (verb, key, *arguments))


class Servers:
    """The servers behind an address, for any number of threads."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._known = {address.node}
        self._idle: dict[tuple[int, Node], list[redis.Connection]] = defaultdict(list)
        self._replicas: dict[Node, int] = {}
        self._gave_up = -math.inf
        try:
            self._owners = self._ask_owners(address.node)
        except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
            remedy = "Check the user, the password and the user's permissions"
            problem = f"The server refuses access ({_quote(error)})"
            raise InputError(problem, remedy, str(address)) from None
        except exceptions.RedisError as error:
            remedy = "Check the address and that the server runs. TLS needs rediss://"
            problem = f"No Redis or Valkey server answers ({_quote(error)})"
            raise InputError(problem, remedy, str(address)) from None

    def shards(self) -> list[Longs]:
        """The slots of each primary."""
        owners = np.array([str(node) for node in self._owners])
        return [np.flatnonzero(owners == node) for node in np.unique(owners)]

    def info(self, section: str) -> list[dict[str, str]]:
        """One section of each primary's INFO."""
        replies = self.run([Command(int(slots[0]), ("INFO", section)) for slots in self.shards()])
        return [info_fields(reply) for reply in replies]

    def run(self, commands: Sequence[Command], replicated: bool = False) -> list[Any]:
        """The reply to each command. With `replicated`, the replicas have the writes too."""
        start, pause = time.monotonic(), 0.0
        # Batches that queued up behind a failed one do not each wait out the same outage.
        deadline = start if start < self._gave_up + 1 else start + PATIENCE
        while True:
            try:
                return self._exchange(commands, replicated)
            except _PASSING as error:
                self._idle.clear()
                self._find_owners()
                if time.monotonic() >= deadline:
                    self._gave_up = time.monotonic()
                    raise StoreError(
                        f"{self.address}: A shard is unavailable ({_quote(error)}). "
                        "Bring its servers back, and run the command again."
                    ) from None
            except exceptions.OutOfMemoryError:
                raise StoreError(
                    f"{self.address}: A server is full. Raise its maxmemory or add shards: "
                    "a load needs room beside the live and the previous version."
                ) from None
            except exceptions.RedisError as error:
                raise StoreError(
                    f"{self.address}: A server refuses a command ({_quote(error)}). "
                    "Check that it is a primary, and the user's permissions."
                ) from None
            time.sleep(pause)
            pause = min(2 * pause + 0.02, 0.5)

    def _exchange(self, commands: Sequence[Command], replicated: bool) -> list[Any]:
        owners, places = self._owners, defaultdict(list)
        for place, command in enumerate(commands):
            if (node := owners[command.slot]) is None:
                raise exceptions.ClusterDownError(f"no server has slot {command.slot}")
            places[node].append(place)
        replies: list[Any] = [None] * len(commands)
        with ExitStack() as stack:
            links = {node: stack.enter_context(self._connection(node)) for node in places}
            for node, link in links.items():
                packed = (hiredis.pack_command(commands[place].words) for place in places[node])
                link.send_packed_command([b"".join(packed)])
            for node, link in links.items():
                for place in places[node]:
                    replies[place] = link.read_response()
                if replicated:
                    self._await_replicas(node, link)
        return replies

    def _await_replicas(self, node: Node, link: redis.Connection) -> None:
        """Every replica that the primary has had since the first write must keep up."""
        connected = int(info_fields(ask(link, "INFO", "replication"))["connected_slaves"])
        wanted = self._replicas[node] = max(connected, self._replicas.get(node, 0))
        if wanted and ask(link, "WAIT", wanted, int(1000 * TIMEOUT / 2)) < wanted:
            raise exceptions.TimeoutError(f"a replica of {node} does not confirm the writes")

    @contextmanager
    def _connection(self, node: Node) -> Iterator[redis.Connection]:
        """After an error a connection may have replies pending, so it is not used again."""
        idle = self._idle[os.getpid(), node]
        try:
            link = idle.pop()
        except IndexError:
            link = connect(node, self.address)
        try:
            yield link
        except BaseException:
            link.disconnect()
            raise
        idle.append(link)

    def _find_owners(self) -> None:
        """Asks in random order, since a server that is cut off has an old map."""
        known = list(self._known)
        for node in random.sample(known, len(known)):
            with suppress(exceptions.RedisError):
                self._owners = self._ask_owners(node)
                return

    def _ask_owners(self, asked: Node) -> list[Node | None]:
        """The primary of each slot."""
        with self._connection(asked) as link:
            try:
                spans = ask(link, "CLUSTER", "SLOTS")
            except exceptions.ResponseError as error:
                if "cluster support disabled" not in str(error):
                    raise
                return [asked] * SLOTS
        owners: list[Node | None] = [None] * SLOTS
        for first, last, *members in spans:
            nodes = [Node((host or b"").decode() or asked.host, port) for host, port, *_ in members]
            owners[first : last + 1] = nodes[:1] * (last + 1 - first)
            self._known = self._known.union(nodes)
        return owners


def _quote(error: Exception) -> str:
    """Without the arguments of a rejected command, since one may be a password."""
    return str(error).partition(", with args")[0].rstrip(". ")


def connect(node: Node, address: Address) -> redis.Connection:
    """A connection that opens at first use, with the address's credentials."""
    return (redis.SSLConnection if address.tls else redis.Connection)(
        host=node.host,
        port=node.port,
        # A server without a password accepts any, if it comes with the default user's name.
        username=address.user or ("default" if address.password else None),
        password=address.password or None,
        protocol=2,
        socket_timeout=TIMEOUT,
        socket_connect_timeout=TIMEOUT,
        socket_read_size=1 << 18,
    )


def ask(link: redis.Connection, *words: str | int) -> Any:
    link.send_command(*words)
    return link.read_response()


def info_fields(reply: bytes) -> dict[str, str]:
    lines = reply.decode(errors="replace").splitlines()
    return {name: value for name, _, value in (line.partition(":") for line in lines)}
