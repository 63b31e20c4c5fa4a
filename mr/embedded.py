"""The default runner: a pool of processes, and a sort that spills to disk.

A finished task leaves its tally in the workspace, so a job that was killed goes on from there.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from bam.progress import Progress
from bam.shard import ShardWriter
from bam.storage import list_files, write_bytes
from mr.aligner import Aligner
from mr.chunks import Chunk
from mr.pool import process_map
from mr.records import Record
from mr.reducer import reduce_records
from mr.shuffle import merge_runs, write_run
from mr.source import Source
from mr.spec import JobSpec
from mr.tasks import Tally, map_chunk
from mr.workspace import workspace


def run_embedded(job: JobSpec, source: Source, jobs: int, progress: Progress) -> Tally:
    total = Tally()
    with workspace(job, source) as work, process_map(min(jobs, len(source.chunks))) as run_all:
        aligner = source.aligner_in(work)
        _forget_lost_shards(work, job)
        runs = [work / f"run-{number}" for number in range(len(source.chunks))]
        stages = {
            "map": [
                partial(_map, *pair, aligner, job) for pair in zip(source.chunks, runs, strict=True)
            ],
            "reduce": [partial(_reduce, runs, reducer, job) for reducer in range(job.reducers)],
        }
        for stage, tasks in stages.items():
            progress(stage, 0, len(tasks))
            named = [(work / f"{stage}-{number}.json", task) for number, task in enumerate(tasks)]
            for done, tally in enumerate(run_all(_run_once, named), 1):
                total.add(tally)
                progress(stage, done, len(tasks))
    return total


def _forget_lost_shards(work: Path, job: JobSpec) -> None:
    present = list_files(job.output)
    for path in work.glob("reduce-*.json"):
        if any(shard.name not in present for shard in Tally.from_json(path.read_bytes()).shards):
            path.unlink()


def _run_once(named: tuple[Path, Callable[[], Tally]]) -> Tally:
    path, task = named
    if path.exists():
        tally = Tally.from_json(path.read_bytes())
        tally.counters.update(resumed_tasks=1)
        return tally
    tally = task()
    write_bytes(path, tally.to_json())
    return tally


def _map(chunk: Chunk, run: Path, aligner: Aligner, job: JobSpec) -> Tally:
    records, tally = map_chunk(chunk, aligner, job)
    with tally.timing("shuffle"):
        write_run(run, records, job)
    tally.counters.update(shuffled_bytes=run.stat().st_size)
    return tally


def _reduce(runs: Sequence[Path], reducer: int, job: JobSpec) -> Tally:
    tally, writer = Tally(), ShardWriter(job.output)

    def records() -> Iterator[Record]:
        batches = merge_runs(runs, reducer, job)
        while True:
            with tally.timing("shuffle"):
                batch = next(batches, None)
            if batch is None:
                return
            yield from batch

    with tally.timing("reduce"):
        writer.extend(reduce_records(records(), job))
    tally.counters["reduce_cpu_ms"] -= tally.counters["shuffle_cpu_ms"]
    tally.close_reducer(writer)
    return tally
