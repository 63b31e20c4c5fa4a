from pathlib import Path

from ..report import write_report
from ..terminal import say


def report(folder: Path, /) -> None:
    """Write a run's results as one self-contained HTML page.

    Args:
        folder: What `bam run` wrote.
    """
    say(f"Wrote {write_report(folder)}")
