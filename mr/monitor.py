"""Following a running job through what mrjob logs of it."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from bam.progress import Progress

_LOGGERS = ("mrjob.logs.step", "mrjob.emr")
_NAME = re.compile(r"(?:Running job:|Created new cluster) (\S+)")
_PERCENTAGES = re.compile(r"map (\d+)% reduce (\d+)%")


@dataclass
class Monitor:
    progress: Progress
    name: str | None = None
    """Hadoop's id of the job, or EMR's of the cluster, once there is one."""

    def filter(self, record: logging.LogRecord) -> bool:
        """A filter that passes all: a handler would keep warnings from reaching the terminal."""
        message = record.getMessage()
        if named := _NAME.search(message):
            self.name = named[1]
            self.progress(f"submitted as {self.name}", 1, 1)
        elif done := _PERCENTAGES.search(message):
            for stage, percent in zip(("map", "reduce"), done.groups(), strict=True):
                self.progress(stage, int(percent), 100)
        return True


@contextmanager
def monitoring(progress: Progress) -> Iterator[Monitor]:
    monitor = Monitor(progress)
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            stack.callback(logger.removeFilter, monitor)
            logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
            logger.addFilter(monitor)
        yield monitor
