"""The default runner: a pool of processes, and a sort that spills to disk.

A finished task leaves its tally in the work folder, so a job that was killed goes on from there.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bam.progress import Progress
from bam.shard import ShardWriter
from bam.storage import write_bytes
from mr.aligner import Aligner
from mr.chunks import Chunk
from mr.pool import process_map
from mr.reducer import reduce_records
from mr.shuffle import merge_runs, write_run
from mr.spec import JobSpec
from mr.tasks import Tally, map_chunk


def run_embedded(
    job: JobSpec,
    chunks: Sequence[Chunk],
    aligner: Aligner,
    work: Path,
    jobs: int,
    progress: Progress,
) -> Tally:
    """`work` must be a folder for this very job, with these chunks and this aligner."""
    runs = [work / f"run-{number}" for number in range(len(chunks))]
    stages = {
        "map": [partial(_map, *pair, aligner, job) for pair in zip(chunks, runs, strict=True)],
        "reduce": [partial(_reduce, runs, reducer, job) for reducer in range(job.reducers)],
    }
    tallies = []
    with process_map(min(jobs, len(chunks))) as run_all:
        for stage, tasks in stages.items():
            progress(stage, 0, len(tasks))
            named = [(work / f"{stage}-{number}.json", task) for number, task in enumerate(tasks)]
            for done, tally in enumerate(run_all(_run_once, named), 1):
                tallies.append(tally)
                progress(stage, done, len(tasks))
    return Tally.total(tallies)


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
    write_run(run, records, job)
    tally.counters.update(shuffled_bytes=run.stat().st_size)
    return tally


def _reduce(runs: Sequence[Path], reducer: int, job: JobSpec) -> Tally:
    writer = ShardWriter(job.output)
    writer.extend(reduce_records(merge_runs(runs, reducer, job), job))
    return Tally.of_shards(writer.flush())
