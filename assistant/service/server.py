"""Putting a site on a port."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn

from assistant.service.access import SECRET, Tokens, is_loopback
from assistant.service.app import make_app
from assistant.service.site import Site
from bam.errors import InputError
from serving.address import Node

HOST, PORT = "127.0.0.1", 8000
MAX_MESSAGE_BYTES = 1 << 20
_GRACE_SECONDS = 30


def reserve(tokens: Tokens, host: str = HOST, port: int = 0) -> socket.socket:
    """A bound socket. It refuses connections until `serve`, so clients go elsewhere meanwhile."""
    if not (tokens.secret or is_loopback(host)):
        problem = f"On {host or 'every interface'}, anyone could read and delete users' data"
        raise InputError(problem, f"Set {SECRET} to a secret of the operator's")
    # asyncio switches Nagle's algorithm off only on sockets that name their protocol.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        problem = f"Cannot listen on {Node(host, port)} ({error})"
        raise InputError(problem, "Choose another --host or --port") from None
    return listener


@contextmanager
def serve(site: Site, listener: socket.socket | None = None) -> Iterator[str]:
    """Yield the URL, by default on a free loopback port. Leaving waits for open requests."""
    listener = listener or reserve(site.tokens)
    site.warm()
    config = uvicorn.Config(
        make_app(site),
        log_level="warning",  # An access log would keep users' ids past their deletion.
        access_log=False,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server, url = uvicorn.Server(config), f"http://{Node(*listener.getsockname()[:2])}"
    thread = Thread(target=server.run, args=([listener],), name="http")
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise OSError(f"The server at {url} did not start.")
            time.sleep(0.01)
        yield url
    finally:
        server.should_exit = True
        thread.join()
        listener.close()
