"""What the workers answered, and what is made of it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal, Self
from unicodedata import normalize

import numpy as np

from assistant.tables import read_table, write_table
from bam.arrays import Doubles, Longs
from bam.errors import InputError

Kind = Literal["label", "text"]
Method = Literal["auto", "majority", "dawid-skene", "plat", "gtic"]


@dataclass(frozen=True)
class Answers:
    """N answers to T tasks by W workers, both in order of first appearance."""

    kind: Kind
    tasks: list[str]
    workers: list[str]
    task: Longs
    """(N,)"""
    worker: Longs
    """(N,)"""
    values: Sequence[str]
    """(N,) labels or transcripts."""
    path: str | Path | None = None

    @classmethod
    def of(cls, kind: Kind, rows: Iterable[Sequence[str]], path: str | Path | None = None) -> Self:
        """From (task, worker, value). A repeated row counts once, and a blank label not at all."""
        kept = dict.fromkeys(tuple(row) for row in rows if row[2] or kind == "text")
        if not kept:
            raise InputError("There are no answers", f"Give rows of task,worker,{kind}", path)
        tasks, workers, values = zip(*kept, strict=True)
        (task_names, task), (worker_names, worker) = numbered(tasks), numbered(workers)
        return cls(kind, task_names, worker_names, task, worker, values, path)


@dataclass(frozen=True)
class Consensus:
    answers: Answers
    values: Sequence[str]
    """(T,) each task's label or transcript."""
    confidences: Doubles
    """(T,) from 0 to 1."""
    qualities: Doubles
    """(W,) the estimated share of each worker's labels or words that are right."""

    def write(self, path: str | Path, confidence: bool = False, least: float = 0.0) -> int:
        """Write the tasks whose confidence is `least` or more as CSV, and return their number."""
        width = 3 if confidence else 2
        rows = zip(self.answers.tasks, self.values, self.confidences.tolist(), strict=True)
        kept = [row[:width] for row in rows if row[2] >= least]
        write_table(path, ("task", self.answers.kind, "confidence")[:width], kept)
        return len(kept)

    def write_workers(self, path: str | Path) -> None:
        counts = np.bincount(self.answers.worker).tolist()
        rows = zip(self.answers.workers, counts, self.qualities.tolist(), strict=True)
        write_table(path, ("worker", "answers", "quality"), rows)


def read_answers(path: str | Path, encoding: str = "utf-8") -> Answers:
    """Read CSV of task,worker,label or of task,worker,text. With both, the label counts."""
    layouts = ("task", "worker", "label"), ("task", "worker", "text")
    table, rows = read_table(path, *layouts, encoding=encoding), []
    for line, row in table.rows:
        if not (row[0] and row[1]):
            problem = f"The row has no {'worker' if row[0] else 'task'}"
            raise InputError(problem, "Fill it in on every row", path, line)
        rows.append((row[0], normalize("NFC", row[1]), normalize("NFC", row[2])))
    return Answers.of("label" if "label" in table.columns else "text", rows, path)


def numbered[Value: Hashable](values: Sequence[Value]) -> tuple[list[Value], Longs]:
    """The distinct values in order of first appearance, and each value's place among them."""
    places: dict[Value, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(places.__getitem__, values), np.int64, len(values))
    return list(places), numbers
