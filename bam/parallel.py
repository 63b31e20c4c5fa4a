"""Threads for kernels that release the GIL, with results that do not depend on their number."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

from threadpoolctl import ThreadpoolController


def count_jobs(jobs: int | None) -> int:
    """`jobs`, or every core that this process may use."""
    if jobs is not None:
        return jobs
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def blas() -> ThreadpoolController:
    """The loaded BLAS libraries. Finding them takes milliseconds, so it is done once."""
    return ThreadpoolController()


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result]:
    """Yield `function(item)` in the order of `items`, holding only a few results at a time."""
    jobs = count_jobs(jobs)
    with blas().limit(limits=1):
        if jobs == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(jobs)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 4 * jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def meanwhile[Item, Result](
    function: Callable[[Item], Result], item: Item, jobs: int | None
) -> Future[Result]:
    """Start `function(item)` beside the caller's other work. With one job, finish it first."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, item)
    pool.shutdown(wait=count_jobs(jobs) == 1)
    return future
