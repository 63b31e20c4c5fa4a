"""Millions of Gaussians from perturbed copies of real speech: time, memory, shuffle and balance.

usage: scale.py ALIGNED WORK [--runner R] [--reducers N] [--copies N ...] [--orders M ...]

ALIGNED is a folder of saved alignments. A copy keeps the alignments and adds Gaussian noise to the
frames, so it brings no new contexts. WORK needs 1.5 GB for every 8.5 hours.
"""

import argparse
import resource
import zlib
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bam.model import read_manifest
from bam.mphone import STATE, orders_of
from bam.shard import MappedShard
from mr.aligned import aligned_source
from mr.chunks import Chunk
from mr.mapper import map_speech
from mr.options import ClusterOptions, TrainingOptions
from mr.partition import LINE_BYTES
from mr.saved import read_speech, write_speech
from mr.shuffle import write_run
from mr.spec import SLACK
from mr.training import make_job, train

NOISE = 0.3  # frames have a variance near one


def perturbed(source, copies, work):
    """Copies that an earlier run has left in `work` are used again."""
    noise = NOISE * np.random.default_rng(0).standard_normal((1 << 16, source.dim), np.float32)
    chunks = []
    for copy in range(copies):
        folder = work / f"copy-{copy}"
        for chunk in source.chunks[len(list(folder.glob("speech-*"))) :]:
            write_speech(folder, [noisy(one, copy, noise) for one in read_speech(chunk.saved)])
        chunks += [Chunk(saved=str(path)) for path in sorted(folder.glob("speech-*"))]
    return replace(source, chunks=chunks, expected=[copies * count for count in source.expected])


def noisy(speech, copy, noise):
    name = f"{speech.id}-{copy}"
    rows = (zlib.crc32(name.encode()) + np.arange(len(speech.frames))) % len(noise)
    return speech._replace(id=name, frames=speech.frames + noise[rows])


def loads(model, source, options):
    """Each reducer's frames, and its frames × components."""
    job, shards = make_job(source, model, options), read_manifest(model).shards
    index = np.concatenate([MappedShard(model / s.name, s, source.dim).index for s in shards])
    keys, counts, most = index["key"], index["count"], options.estimation.max_frames
    orders, reducers = orders_of(keys), job.partitions(keys) % job.reducers
    sampled = np.minimum(1, SLACK * most / np.maximum(source.expected, 1))[keys[:, STATE]]
    frames = counts * np.select([orders == 0, orders == 1], [sampled, 1], 0)
    work = np.minimum(counts, most) * index["size"]
    return (np.bincount(reducers, load, job.reducers) for load in (frames, work))


def measure(label, source, options, arguments):
    model, cluster = arguments.work / "model", ClusterOptions(ship=False, mappers=16)
    report = train(source, model, options, runner=arguments.runner, cluster=cluster)
    driver = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    counters, (frames, work) = report.counters, loads(model, source, options)
    cpu = {key: counters[f"{key}_cpu_ms"] / 1000 for key in ("align", "map", "shuffle", "reduce")}
    busiest = counters["peak_reduce_cpu_ms"] / counters["reduce_cpu_ms"] * options.reducers
    return {
        "Speech": label,
        "Hours": f"{source.hours:.1f}",
        "M-phones": f"{counters['states']:,}",
        "Gaussians": f"{counters['gaussians']:,}",
        "Frames a Gaussian": f"{counters['frames'] / counters['gaussians']:.1f}",
        "Shuffle, GB": f"{counters['shuffled_bytes'] / 1e9:.2f}",
        "Map, CPU s": f"{cpu['align'] + cpu['map']:.1f}",
        "Shuffle, CPU s": f"{cpu['shuffle']:.1f}",
        "Reduce, CPU s": f"{cpu['reduce']:.1f}",
        "Frames × components, 10⁹": f"{work.sum() / 1e9:.2f}",
        "Busiest / mean: frames": f"{frames.max() / frames.mean():.2f}",
        "EM": f"{work.max() / work.mean():.2f}",
        "CPU": f"{busiest:.2f}",
        "Largest task, MiB": counters["peak_memory_mib"],
        "Driver, MiB": driver,
        "Digest": report.digest[:8],
    }


def shuffle_sizes(source, order, bare):
    """What the mappers emit. Without `bare`, order 0 is sampled as in an endless corpus."""
    job = make_job(source, "", TrainingOptions(order))
    if not bare:
        job = replace(job, bare_limits=[0] * len(job.bare_limits))
    frames = carried = spilled = lines = 0
    with TemporaryDirectory() as folder:
        for chunk in source.chunks:
            speech = list(read_speech(chunk.saved))
            records = map_speech(speech, job)
            write_run(Path(folder, "run"), records, job)
            frames += sum(len(one.frames) for one in speech)
            carried += len(records.frames)
            spilled += Path(folder, "run").stat().st_size
            lines += sum(LINE_BYTES + len(record.encode()) for record in records)
    return {
        "M": order,
        "Order-0 sample": "with" if bare else "without",
        "Frames carried / frames": f"{carried / frames:.3f}",
        "Embedded, MB": f"{spilled / 1e6:.0f}",
        "Hadoop, MB": f"{lines / 1e6:.0f}",
    }


def print_table(rows):
    for number, row in enumerate(rows):
        if number == 0:
            print(f"\n| {' | '.join(row)} |\n|{'---|' * len(row)}")
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aligned")
    parser.add_argument("work", type=lambda name: Path(name).resolve())
    parser.add_argument("--runner", default="embedded")
    parser.add_argument("--reducers", type=int, default=64)
    parser.add_argument("--copies", type=int, nargs="*", default=[0, 2, 6, 20], help="0: the real")
    parser.add_argument("--orders", type=int, nargs="*", default=[1, 3], help="for shuffle sizes")
    arguments = parser.parse_args()
    real, options = (
        aligned_source(arguments.aligned),
        TrainingOptions(3, reducers=arguments.reducers),
    )
    print_table(shuffle_sizes(real, m, bare) for bare in (True, False) for m in arguments.orders)
    print_table(
        measure(f"{n} perturbed copies", perturbed(real, n, arguments.work), options, arguments)
        if n
        else measure("real", real, options, arguments)
        for n in arguments.copies
    )


if __name__ == "__main__":
    main()
