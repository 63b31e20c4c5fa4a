"""Progress bars, messages and tables. Results go to standard output, and the rest to error."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from bam.progress import Progress, silent

if TYPE_CHECKING:
    from rich.progress import Progress as Bars


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage that reports, if a person is watching."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress
    from rich.console import Console

    columns = *progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage[:1].upper() + stage[1:])
            bars.update(tasks[stage], completed=done, total=total)

        with _compiling(bars):
            yield report


def _compiling(bars: Bars) -> AbstractContextManager[None]:
    """Count the kernels that numba compiles, since a first run stands still for them."""
    if "numba" not in sys.modules:
        return nullcontext()
    from numba.core import event

    task, count = bars.add_task("", start=False, total=None, visible=False), itertools.count(1)

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            bars.start_task(task)
            bars.update(task, description=f"Compiling, this once: {next(count)}", visible=True)

        def on_end(self, _: event.Event) -> None:
            bars.update(task, visible=False)

    return event.install_listener("numba:compile", Listener())


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is text, and the others are figures."""
    from rich.console import Console
    from rich.table import Table

    table = Table(header[0], title=title, title_justify="left", min_width=len(title))
    for name in header[1:]:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_fields(fields: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(fields)
        return
    for name, value in fields.items():
        print(
            f"{name:<{max(map(len, fields))}}  {f'{value:.2f}' if type(value) is float else value}"
        )
