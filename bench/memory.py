"""A mapper's and a reducer's peak memory as the corpus grows, on synthetic alignments.

There is one reducer, so its input grows with the corpus, and so does its most frequent M-phone.
"""

import tempfile
import tracemalloc
from itertools import chain
from pathlib import Path

import numpy as np

from bam import shard
from bam.estimation import EstimationOptions
from bam.phones import STATES, StatePath
from mr.mapper import Speech, map_speech
from mr.options import TrainingOptions
from mr.reducer import reduce_records
from mr.shuffle import merge_runs, write_run
from mr.spec import JobSpec

PHONES, DIM = 8, 40
CHUNK_PHONES, CHUNKS_AN_HOUR = 10_000, 4  # at nine frames a phone
HOURS = (4, 16, 64)
# A small N_max and small shards, so that even the first corpus fills the caches and the writer.
OPTIONS = TrainingOptions(order=2, estimation=EstimationOptions(max_frames=4000))
SHARD_BYTES = 1 << 20


def synthetic_chunk(number):
    rng = np.random.default_rng(number)
    phones = np.minimum(rng.geometric(0.5, CHUNK_PHONES) + 1, PHONES - 1).astype(np.int32)
    durations = np.full((CHUNK_PHONES, STATES), 3, np.int32)
    frames = rng.random((durations.sum(), DIM), np.float32)
    return [Speech(str(number), frames, [StatePath(phones, np.ones_like(phones), durations)])]


def peak_megabytes(hours, folder):
    chunks = hours * CHUNKS_AN_HOUR
    shares = 0.5 ** np.array([np.inf, np.inf, *range(1, PHONES - 2), PHONES - 3])
    expected = np.repeat(3 * chunks * CHUNK_PHONES * shares, STATES)
    job = JobSpec.create(OPTIONS, str(folder), DIM, 1, expected)
    runs = [folder / f"run-{number}" for number in range(chunks)]
    tracemalloc.reset_peak()
    for number, run in enumerate(runs):
        write_run(run, map_speech(synthetic_chunk(number), job), job)
    mapper = tracemalloc.get_traced_memory()[1]
    tracemalloc.reset_peak()
    writer = shard.ShardWriter(folder)
    writer.extend(reduce_records(chain.from_iterable(merge_runs(runs, 0, job)), job))
    writer.flush()
    reducer = tracemalloc.get_traced_memory()[1]
    return [size / 1e6 for size in (sum(run.stat().st_size for run in runs), mapper, reducer)]


def main():
    shard.SHARD_BYTES = SHARD_BYTES
    with tempfile.TemporaryDirectory() as folder:
        peak_megabytes(1, Path(folder))  # loads the kernels
    tracemalloc.start()
    print("| Hours (synthetic) | Reducer's input, MB | Mapper's peak, MB | Reducer's peak, MB |")
    print("|---|---|---|---|")
    for hours in HOURS:
        with tempfile.TemporaryDirectory() as folder:
            sizes = peak_megabytes(hours, Path(folder))
        print(f"| {hours} | {' | '.join(f'{size:,.0f}' for size in sizes)} |")


if __name__ == "__main__":
    main()
