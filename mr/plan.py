"""What a training job will need, estimated from a sample of its chunks."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bam.arrays import Doubles
from bam.errors import InputError
from bam.estimation import EstimationOptions, estimate_mixture
from bam.mphone import backoff_chains, extract, orders_of, state_keys
from bam.parallel import blas
from bam.progress import Progress, silent
from bam.shard import INDEX, SHARD_BYTES
from mr.mapper import Speech, map_speech
from mr.options import DEFAULT_TRAINING, TrainingOptions
from mr.partition import LINE_BYTES
from mr.records import Record
from mr.reducer import reduce_records
from mr.shuffle import BATCH_FRAMES
from mr.source import Source
from mr.spec import SLACK, JobSpec
from mr.tasks import align_chunk
from mr.training import make_job

SAMPLE_CHUNKS = 6
_PROCESS_BYTES = 200 << 20
"""Python with numpy, numba and the compiled kernels."""


@dataclass(frozen=True)
class Plan:
    """Estimates, all but `hours` and `reducers`."""

    hours: float
    sampled_hours: float
    reducers: int
    states: int
    gaussians: int
    model_bytes: int
    shuffle_bytes: int
    reducer_bytes: int
    """The most memory that a reducer's Python process needs."""
    core_hours: float
    """On cores like this one, without the engine's own start-up and sorting."""


def plan(
    source: Source, options: TrainingOptions = DEFAULT_TRAINING, progress: Progress = silent
) -> Plan:
    """Align a few chunks, spread over the source, and scale up what they show."""
    job, total = make_job(source, "", options), len(source.chunks)
    picks = np.unique(np.linspace(0, total - 1, SAMPLE_CHUNKS).round().astype(int))
    speech: list[Speech] = []
    map_rates, line_bytes = [], 0
    with TemporaryDirectory() as folder, blas().limit(limits=1):
        aligner = source.aligner_in(Path(folder))
        for done, pick in enumerate(picks):
            progress("plan", done, len(picks))
            found, tally = align_chunk(source.chunks[pick], aligner)
            if found:
                with tally.timing("align"):
                    line_bytes += sum(map(_overhead, map_speech(found, job)))
                map_rates.append(tally.counters["align_cpu_ms"] / 1000 / _count_frames(found))
                speech += found
        if not speech:
            raise InputError(
                "No sampled utterance could be aligned", "Run `bam check` on the corpus"
            )
        frame_seconds, em_seconds = _reducer_rates(speech, job)
    progress("plan", len(picks), len(picks))

    limits, frames = options.estimation, sum(source.expected)
    scale = frames / _count_frames(speech)
    bare, counts, contextual = _predict_counts(speech, options, scale)
    kept = np.concatenate([bare, counts[counts >= limits.min_frames]])
    sizes = _components(kept, limits)
    shuffled = contextual + np.minimum(bare, SLACK * limits.max_frames).sum()
    frame_bytes, row_bytes = 8 + 4 * source.dim, 4 * (2 * source.dim + 1)
    model_bytes = sizes.sum() * row_bytes + len(kept) * INDEX.itemsize
    # The first chunk also pays for loading the kernels.
    seconds = frames * np.mean(map_rates[1:] or map_rates) + shuffled * frame_seconds
    seconds += np.minimum(kept, limits.max_frames) @ sizes * em_seconds
    # A cache holds up to 2 N_max frames and is copied when it is sorted, and so are a batch, and
    # a shard when it is written.
    cached = min(2 * limits.max_frames, SLACK * kept.max()) * (options.order + 2)
    held = (cached + 3 * BATCH_FRAMES) * frame_bytes + 4 * min(
        SHARD_BYTES, model_bytes / job.reducers
    )
    return Plan(
        hours=source.hours,
        sampled_hours=source.hours / scale,
        reducers=job.reducers,
        states=len(kept),
        gaussians=int(sizes.sum()),
        model_bytes=int(model_bytes),
        shuffle_bytes=int(shuffled * frame_bytes + line_bytes * scale),
        reducer_bytes=int(_PROCESS_BYTES + held),
        core_hours=float(seconds / 3600),
    )


def _predict_counts(
    speech: list[Speech], options: TrainingOptions, scale: float
) -> tuple[Doubles, Doubles, float]:
    """The frames of each bare state, of each other M-phone, and all frames that have a context."""
    segments = extract(
        [p for one in speech for p in one.paths], options.order, options.word_positions
    )
    maximal, durations = state_keys(segments.keys), segments.durations.ravel()
    keys, chains = backoff_chains(maximal, options.order)
    reached = np.arange(options.order + 1) <= orders_of(maximal)[:, None]
    visited, lasting = chains[reached], np.broadcast_to(durations[:, None], chains.shape)[reached]
    visits, counts = np.bincount(visited), np.bincount(visited, lasting) * scale
    is_bare = orders_of(keys) == 0

    # As in a back-off language model, each M-phone's visits in the sample overstate its rate in
    # the rest by a discount, and the frames so freed go to M-phones that the sample lacks. Chao's
    # estimator says how many of those there are.
    once, twice = (int((~is_bare & (visits == k)).sum()) for k in (1, 2))
    discount = once / max(once + 2 * twice, 1)
    freed = counts[~is_bare] * discount / visits[~is_bare] * max(1 - 1 / scale, 0)
    unseen = int(min(once**2 / max(2 * twice, 1), once * max(scale - 1, 0)))
    others = np.append(counts[~is_bare] - freed, np.full(unseen, freed.sum() / max(unseen, 1)))
    return counts[is_bare], others, scale * durations[orders_of(maximal) > 0].sum()


def _reducer_rates(speech: list[Speech], job: JobSpec) -> tuple[float, float]:
    """A reducer's seconds for each frame that it gets, and EM's for each frame and component."""
    limits, records = job.options.estimation, map_speech(speech, job)
    frames = records.frames[: limits.max_frames]
    fit = partial(estimate_mixture, frames, len(frames), 0, limits)
    fit()  # This loads the kernels.
    em_seconds = _seconds(fit) / len(frames) / limits.components(len(frames))
    work: list[int] = []
    entries = reduce_records(records, job)
    seconds = _seconds(
        lambda: work.extend(min(e.frames, limits.max_frames) * len(e.rows) for e in entries)
    )
    return max(seconds - sum(work) * em_seconds, 0) / len(records.frames), em_seconds


def _seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def _overhead(record: Record) -> int:
    """The bytes of a record's line other than its frames, with a partition's label."""
    return LINE_BYTES + len(record.encode()) - record.ranks.nbytes - record.frames.nbytes


def _components(counts: Doubles, options: EstimationOptions) -> np.ndarray:
    distinct, inverse = np.unique(np.ceil(counts).astype(int), return_inverse=True)
    return np.array([options.components(count) for count in distinct.tolist()])[inverse]


def _count_frames(speech: list[Speech]) -> int:
    return sum(len(one.frames) for one in speech)
