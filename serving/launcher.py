"""Starts a Redis or Valkey Cluster on this machine's loopback interface."""

import random
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import combinations, islice, pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from redis.exceptions import RedisError

from bam.errors import InputError
from bam.model import read_manifest
from bam.progress import Progress, silent
from bam.storage import Location
from serving.address import Address, Node
from serving.publishing import publish
from serving.servers import SLOTS, ask, connect, info_fields
from serving.stores import StoreError

HOST, NAME = "127.0.0.1", "model"
MAX_SERVERS = 64
QUORUM = 3
"""A failover needs the votes of most primaries, so there must be this many."""

_BUS = 10_000
"""Servers talk to each other this far above their own port."""
_START_SECONDS = 60
_CLUSTER_SETTINGS = {
    "cluster-enabled": "yes",
    "cluster-node-timeout": "3000",
    "cluster-require-full-coverage": "no",
    "repl-diskless-sync-delay": "0",
}
# The shell becomes the server. Its child waits for a line or the end of the input, which comes
# however this process dies, and then removes the server's folder and kills their process group.
_GUARD = 'exec 3<&0; { read -r _ <&3; rm -rf "$0"; kill -s KILL 0; } & exec "$@" 3<&-'


@contextmanager
def serve(
    model: Location,
    shards: int,
    replicas: int = 0,
    port: int | None = None,
    progress: Progress = silent,
) -> Iterator[str]:
    """Yield the address of a new cluster that holds the model, and stop its servers afterwards."""
    read_manifest(model)
    with local_cluster(shards, replicas, port, progress) as servers:
        publish(model, str(servers[0].address), progress)
        yield str(servers[0].address)


class LocalServer:
    """A server that keeps nothing on disk, and never outlives this process."""

    def __init__(self, port: int, settings: dict[str, str]) -> None:
        program = shutil.which("valkey-server") or shutil.which("redis-server")
        if not program:
            raise InputError(
                "Neither valkey-server nor redis-server is installed",
                "Install one, as with `apt install redis-server` or `brew install valkey`",
            )
        self.address = Address(Node(HOST, port), NAME)
        self._log = Path(mkdtemp(prefix="bam-server-"), "log")
        folder = str(self._log.parent)
        settings = {"bind": HOST, "port": str(port), "dir": folder, "save": ""} | settings
        options = [word for name, value in settings.items() for word in (f"--{name}", value)]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, folder, program, *options],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_listening(self) -> bool:
        """Goes by the log, since another program may have taken the port."""
        ended, log = self.process.poll() is not None, self._log.read_text(errors="replace")
        if ended:
            last = " ".join(log.strip().splitlines()[-2:])
            raise StoreError(f"The server at {self.address.node} has ended: {last}")
        return "Ready to accept connections" in log

    def ask(self, *words: str | int) -> Any:
        link = connect(self.address.node, self.address)
        try:
            return ask(link, *words)
        except RedisError as error:
            raise StoreError(f"The server at {self.address.node} fails: {error}") from None
        finally:
            link.disconnect()

    def close(self) -> None:
        if self.process.stdin and not self.process.stdin.closed:
            self.process.communicate(b"\n")


@contextmanager
def local_cluster(
    shards: int, replicas: int = 0, port: int | None = None, progress: Progress = silent
) -> Iterator[list[LocalServer]]:
    """Yield the servers of an empty cluster: the shards' primaries, then any voters and replicas.

    Voters make up the quorum for fewer than three shards. Each has one slot, and so no stripes.
    """
    voters = max(QUORUM - shards, 0) if replicas else 0
    total = shards * (1 + replicas) + voters
    if shards < 1 or replicas < 0 or total > MAX_SERVERS:
        raise InputError(
            f"Cannot start {shards} shards with {replicas} replicas each",
            f"Ask for 1 shard or more, 0 replicas or more, and at most {MAX_SERVERS} servers",
        )
    with ExitStack() as stack:
        servers = []
        for number in free_ports(total, port):
            servers.append(LocalServer(number, _CLUSTER_SETTINGS))
            stack.callback(servers[-1].close)
        progress("Starting servers", 0, total)
        for server in servers:
            wait_until(server.is_listening)
        bounds = [(SLOTS - voters) * n // shards for n in range(shards)]
        bounds += range(SLOTS - voters, SLOTS + 1)
        for epoch, (server, span) in enumerate(zip(servers, pairwise(bounds), strict=False), 1):
            server.ask("CLUSTER", "ADDSLOTS", *range(*span))
            server.ask("CLUSTER", "SET-CONFIG-EPOCH", epoch)
        for one, other in combinations(servers, 2):
            one.ask("CLUSTER", "MEET", *other.address.node)
        for number, replica in enumerate(servers[shards + voters :]):
            _replicate(replica, servers[number % shards])
        for done, server in enumerate(servers, 1):
            wait_until(partial(_is_ready, server, shards + voters, shards * replicas))
            progress("Starting servers", done, total)
        yield servers


def free_ports(count: int, first: int | None = None) -> list[int]:
    """Ports whose bus ports are free too, from below the range of outgoing connections."""
    if first is not None and not 0 < first < (1 << 16) - _BUS:
        raise InputError(f"Port {first} is out of range", f"Choose 1 to {(1 << 16) - _BUS - 1}")
    with ExitStack() as held:

        def reserve(port: int) -> bool:
            try:
                for number in (port, port + _BUS):
                    held.enter_context(socket.create_server((HOST, number)))
            except OSError:
                return False
            return True

        if first is not None and not reserve(first):
            problem = f"Port {first} or {first + _BUS} is in use, or is not allowed"
            raise InputError(problem, "Choose another, or leave the choice to the program")
        ports = [first] if first else []
        candidates = filter(reserve, random.SystemRandom().sample(range(_BUS, 2 * _BUS), _BUS))
        return ports + list(islice(candidates, count - len(ports)))


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise StoreError(f"The servers are not ready after {_START_SECONDS} s. Try fewer.")
        time.sleep(0.05)


def _replicate(replica: LocalServer, primary: LocalServer) -> None:
    name = primary.ask("CLUSTER", "MYID")
    wait_until(lambda: name in replica.ask("CLUSTER", "NODES"))
    replica.ask("CLUSTER", "REPLICATE", name)


def _is_ready(server: LocalServer, primaries: int, replicas: int) -> bool:
    """Whether it serves, is in step with its primary if it has one, and knows everyone's role."""
    flags = [line.split()[2] for line in server.ask("CLUSTER", "NODES").splitlines()]
    roles = [sum(role in flag for flag in flags) for role in (b"master", b"slave")]
    state = info_fields(server.ask("CLUSTER", "INFO") + server.ask("INFO", "replication"))
    return (
        roles == [primaries, replicas]
        and state["cluster_state"] == "ok"
        and int(state["cluster_slots_ok"]) == SLOTS
        and state.get("master_link_status", "up") == "up"
    )
