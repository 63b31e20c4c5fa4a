"""Millions of Gaussians from perturbed copies of real speech: time, memory, shuffle and balance.

usage: scale.py ALIGNED WORK [--runner R] [--copies N ...]

ALIGNED is a folder of saved alignments. A copy keeps the alignments and adds Gaussian noise to the
frames, so it brings no new contexts. WORK needs 1.5 GB for every 8.5 hours.
"""

import argparse
import os
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bam.mphone import STATE, orders_of
from mr.aligned import aligned_source
from mr.chunks import Chunk
from mr.options import ClusterOptions, TrainingOptions
from mr.saved import read_speech, write_speech
from mr.spec import SLACK
from mr.training import make_job, train
from serving.embedded import EmbeddedStore

NOISE = 0.3  # frames have a variance near one
LARGE = TrainingOptions(order=3, reducers=64)


def perturbed(source, copies, work):
    chunks = []
    for copy in range(copies):
        folder, rng = work / f"copy-{copy}", np.random.default_rng(copy)
        for chunk in source.chunks[len(list(folder.glob("speech-*"))) :]:
            speech = [
                one._replace(
                    id=f"{one.id}-{copy}",
                    frames=one.frames + NOISE * rng.standard_normal(one.frames.shape, np.float32),
                )
                for one in read_speech(chunk.saved)
            ]
            write_speech(folder, speech)
        chunks += [Chunk(saved=str(path)) for path in sorted(folder.glob("speech-*"))]
    return replace(source, chunks=chunks, expected=[copies * count for count in source.expected])


@contextmanager
def python_peaks():
    """Collect the peak resident kB of this process, its workers, and the job's streaming tasks."""
    peaks, finished = [0], threading.Event()

    def watch():
        while not finished.wait(0.25):
            for folder in Path("/proc").glob("[0-9]*"):
                with suppress(OSError, KeyError):
                    status = dict(
                        line.split(":", 1) for line in (folder / "status").read_text().splitlines()
                    )
                    ours = os.getpid() in (int(status["Pid"]), int(status["PPid"]))
                    task = b"job.py\0--step-num" in (folder / "cmdline").read_bytes()
                    if "python" in status["Name"] and (ours or task):
                        peaks[0] = max(peaks[0], int(status["VmHWM"].split()[0]))

    threading.Thread(target=watch).start()
    try:
        yield peaks
    finally:
        finished.set()


def loads(model, source, options):
    """Each reducer's frames, and its frames × components."""
    store, job = EmbeddedStore(model), make_job(source, model, options)
    index = np.concatenate([shard.index for shard in store.shards])
    keys, counts, most = index["key"], index["count"], options.estimation.max_frames
    orders, reducers = orders_of(keys), job.partitions(keys) % job.reducers
    sampled = np.minimum(1, SLACK * most / np.maximum(source.expected, 1))[keys[:, STATE]]
    frames = counts * np.select([orders == 0, orders == 1], [sampled, 1], 0)
    work = np.minimum(counts, most) * index["size"]
    return (np.bincount(reducers, load, job.reducers) for load in (frames, work))


def measure(label, source, options, arguments):
    model, start = arguments.work / "model", time.perf_counter()
    cluster = ClusterOptions(ship=False, mappers=16)
    with python_peaks() as peaks:
        report = train(source, model, options, runner=arguments.runner, cluster=cluster)
    seconds, counters = time.perf_counter() - start, report.counters
    frames, work = loads(model, source, options)
    cpu = {
        name: counters[f"{name}_cpu_ms"] / 1000 for name in ("align", "map", "shuffle", "reduce")
    }
    row = {
        "Speech": label,
        "Hours": f"{source.hours:.1f}",
        "M": options.order,
        "States": f"{counters['states']:,}",
        "Gaussians": f"{counters['gaussians']:,}",
        "Shuffle, GB": f"{counters['shuffled_bytes'] / 1e9:.3f}",
        "Map, CPU s": f"{cpu['align'] + cpu['map']:.1f}",
        "Shuffle, CPU s": f"{cpu['shuffle']:.1f}",
        "Reduce, CPU s": f"{cpu['reduce']:.1f}",
        "Frames × components, 10⁹": f"{work.sum() / 1e9:.2f}",
        "Busiest / mean, frames": f"{frames.max() / frames.mean():.2f}",
        "Busiest / mean, EM": f"{work.max() / work.mean():.2f}",
        "Peak, MiB": f"{peaks[0] / 1024:.0f}",
        "Wall, s": f"{seconds:.0f}",
        "Digest": report.digest[:8],
    }
    return {name: str(value) for name, value in row.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aligned")
    parser.add_argument("work", type=lambda name: Path(name).resolve())
    parser.add_argument("--runner", default="embedded")
    parser.add_argument("--copies", type=int, nargs="*", default=[2, 6, 20])
    parser.add_argument("--orders", type=int, nargs="*", default=[1, 3], help="for the real speech")
    arguments = parser.parse_args()
    real = aligned_source(arguments.aligned)
    runs = [("real", real, TrainingOptions(order, reducers=64)) for order in arguments.orders]
    runs += [
        (f"{n} perturbed copies", perturbed(real, n, arguments.work), LARGE)
        for n in arguments.copies
    ]
    for number, run in enumerate(runs):
        row = measure(*run, arguments)
        if number == 0:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
