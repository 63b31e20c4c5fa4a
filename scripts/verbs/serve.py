import signal
import sys
from contextlib import ExitStack, suppress

from serving import launcher

from ..terminal import progress_bars, say


def serve(model: str, /, *, shards: int, replicas: int = 0, port: int | None = None) -> None:
    """Start a Redis or Valkey Cluster on loopback, load a model, and print its address.

    Args:
        model: A model's folder.
        shards: Servers that each hold a share of the model.
        replicas: Copies of each, that take over if it fails.
        port: The first server's. By default a free one.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ExitStack() as stack:
        with progress_bars() as progress:
            address = stack.enter_context(launcher.serve(model, shards, replicas, port, progress))
        print(address, flush=True)
        say("Serving. Press Ctrl-C to stop.")
        with suppress(KeyboardInterrupt):
            while True:
                signal.pause()
