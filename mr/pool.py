"""Worker processes on this machine."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

from bam.errors import InputError
from bam.parallel import blas

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""The environment of every task: results must not depend on how BLAS splits its work."""


@contextmanager
def process_map(jobs: int) -> Iterator[Map]:
    """Yield a `map` that runs in `jobs` processes, or in this one if that is 1."""
    if jobs == 1:
        with blas().limit(limits=1):
            yield map
        return
    # loky neither forks, which is unsafe once there are threads, nor imports the caller's script.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(jobs, env=ONE_THREAD, initializer=_follow, initargs=(os.getpid(),))
    try:
        yield pool.map
    except BrokenExecutor as error:
        remedy = "If memory ran out, use fewer --jobs. Training goes on from where it stopped"
        raise InputError("A worker process was killed", remedy) from error
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown(wait=False)


def _follow(driver: int) -> None:
    """End this worker once its driver is killed. It would wait for ever on their queues."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
