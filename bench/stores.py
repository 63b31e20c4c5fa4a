"""The embedded and the cluster store, on synthetic models and synthetic 100-best lists.

    python bench/stores.py [SCALE]

At scale 1 the models have 40 and 10 million Gaussians, and need 13 GB in the temporary folder
and 4 GB of memory. Their mixtures have the sizes of a model trained with 4,000 frames or more an
M-phone, about 36 Gaussians on average. A list is timed from its state paths to its scores.
"""

import multiprocessing
import os
import sys
import time
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from bam.folder import write_named
from bam.mixture import Mixture
from bam.model import Manifest, commit
from bam.mphone import PACKED, backoff_chains, extract, state_keys
from bam.phones import FIRST_SPEECH_PHONE, STATES, StatePath
from bam.scoring import score_paths
from bam.shard import Entry, ShardWriter
from serving.cluster import ClusterStore
from serving.embedded import EmbeddedStore
from serving.launcher import local_cluster
from serving.publishing import publish
from serving.servers import info_fields

DIM, ORDER, PHONES, SHARDS = 39, 2, 40, 3
LISTS, HYPOTHESES, LENGTH, CONFUSIONS = 400, 100, 80, 32
RANDOM = np.random.default_rng(0)
TEXT = FIRST_SPEECH_PHONE + RANDOM.integers(PHONES, size=400_000, dtype=np.int32)
FRAMES = RANDOM.standard_normal((3 * STATES * LENGTH, DIM), np.float32)


def path_of(phones):
    return StatePath(phones, np.zeros_like(phones), np.full((len(phones), STATES), 3, np.int32))


def mphones_of(paths):
    return backoff_chains(state_keys(extract(paths, ORDER, False).keys), ORDER)


@contextmanager
def synthetic_model(gaussians):
    """Yield a model of the M-phones at the start of the text, and the phones that it covers."""
    keys, chains = mphones_of([path_of(TEXT)])
    rows, first = np.unique(chains, return_index=True)
    counts = np.minimum(4000 * (1 + RANDOM.pareto(1.1, len(keys))), 256_000).astype(int)
    sizes = np.round(2.2 * counts**0.3).astype(int)
    states = np.searchsorted(np.cumsum(sizes), gaussians) + 1
    keys = keys[rows[np.argsort(first)[:states]]].astype(PACKED)
    pool = Mixture(np.full(4096, 1 / 36), *RANDOM.uniform(0.5, 2, (2, 4096, DIM))).rows
    starts = RANDOM.integers(len(pool) - sizes.max(), size=states)
    with TemporaryDirectory() as folder:
        writer = ShardWriter(folder)
        writer.extend(
            Entry(key.tobytes(), int(count), pool[start : start + size])
            for key, count, start, size in zip(keys, counts, starts, sizes, strict=False)
        )
        first_pass = write_named(folder, "first-pass", RANDOM.bytes(5_000_000))
        commit(folder, Manifest(ORDER, False, DIM, "synthetic", first_pass, writer.flush(), {}))
        yield folder, np.sort(first)[states - 1] // (STATES * (ORDER + 1))


def synthetic_list(covered):
    """A stretch of the text, and hypotheses that each make two of a few confusions."""
    start = RANDOM.integers(covered - LENGTH)
    places = RANDOM.integers(LENGTH, size=CONFUSIONS)
    wrong = RANDOM.choice(TEXT[:1000], CONFUSIONS)
    made = RANDOM.integers(CONFUSIONS, size=(HYPOTHESES, 2))
    phones = np.tile(TEXT[start : start + LENGTH], (HYPOTHESES, 1))
    np.put_along_axis(phones, places[made], wrong[made], axis=1)
    return [path_of(row) for row in phones]


def timed(action, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = action(*arguments)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def client(open_store, lists, barrier, results):
    store = open_store()
    barrier.wait()
    results.put([timed(score_paths, store, FRAMES, paths) for paths in lists])


def measure(label, open_store, lists, clients):
    """Print a row for so many client processes, and return the scores in sorted order."""
    fork = multiprocessing.get_context("fork")
    barrier, results = fork.Barrier(clients + 1), fork.Queue()
    for number in range(clients):
        arguments = open_store, lists[number::clients], barrier, results
        fork.Process(target=client, args=arguments, daemon=True).start()
    barrier.wait(300)
    done, seconds, _ = timed(lambda: [x for _ in range(clients) for x in results.get(timeout=300)])
    scores, wall, cpu = map(np.array, zip(*done, strict=True))
    median, slow = 1e3 * np.percentile(wall, [50, 99])
    print(
        f"| {label} | {clients} | {len(lists) / seconds:.0f} | {median:.1f} | {slow:.1f} "
        f"| {1e3 * cpu.mean():.1f} |"
    )
    return np.sort(scores.ravel())


def report_opening(label, open_store):
    store, wall, cpu = timed(open_store)
    info = store.manifest.info()
    print(
        f"{label}: {info['gaussians']:,} synthetic Gaussians in {info['states']:,} M-phones, "
        f"{info['bytes'] / 1e9:.2f} GB, opened in {wall:.2f} s ({cpu:.2f} s of CPU)"
    )
    return store


def measure_cluster(folder, covered):
    lists = [synthetic_list(covered) for _ in range(LISTS)]
    embedded = partial(EmbeddedStore, folder)
    with local_cluster(SHARDS) as servers:
        address = str(servers[0].address)
        _, wall, cpu = timed(publish, folder, address)
        print(f"Published and verified in {wall:.1f} s ({cpu:.1f} s of the publisher's CPU)")
        used = [int(info_fields(s.ask("INFO", "memory"))["used_memory"]) for s in servers]
        print("Bytes a shard:", ", ".join(f"{n:,} ({n / sum(used):.2%})" for n in used))
        store = report_opening("Cluster", partial(ClusterStore, address, 0))
        found = store.lookup(mphones_of(lists[0])[0])
        print(
            f"A list asks for {len(found.sizes):,} M-phones, and finds {sum(found.sizes > 0):,} "
            f"with {4e-6 * found.width * found.sizes.sum():.1f} MB"
        )
        expected = score_paths(embedded(), FRAMES, lists[0])
        assert np.array_equal(score_paths(store, FRAMES, lists[0]), expected)
        print("| Store | Clients | Lists a second | Median, ms | 99%, ms | Client CPU, ms |")
        print("|---|---|---|---|---|---|")
        stores = {"embedded": embedded, "cluster": partial(ClusterStore, address)}
        scores = [measure(*pair, lists, clients) for clients in (1, 8) for pair in stores.items()]
        assert all(np.array_equal(one, scores[0]) for one in scores)


if __name__ == "__main__":
    scale = float(sys.argv[1]) if sys.argv[1:] else 1.0
    with synthetic_model(10e6 * scale) as model:
        measure_cluster(*model)
    with synthetic_model(40e6 * scale) as (large, _):
        opening = "Embedded, in a new process", partial(EmbeddedStore, large)
        fresh = multiprocessing.get_context("spawn").Process(target=report_opening, args=opening)
        fresh.start()
        fresh.join()
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
