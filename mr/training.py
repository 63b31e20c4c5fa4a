"""Training a back-off acoustic model: the driver's side."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alignment.corpus.utterance import Corpus
from bam.errors import Skip
from bam.folder import write_named
from bam.model import Manifest, commit
from bam.parallel import count_jobs
from bam.progress import Progress, silent
from bam.storage import Location, absolute
from mr.embedded import run_embedded
from mr.options import DEFAULT_CLUSTER, DEFAULT_TRAINING, ClusterOptions, Runner, TrainingOptions
from mr.source import Source, audio_source
from mr.spec import JobSpec
from mr.tasks import Tally

if TYPE_CHECKING:
    from alignment.first_pass import FirstPass
    from mr.runners import Submission


@dataclass(frozen=True)
class TrainingReport:
    digest: str
    counters: dict[str, int]
    """`utterances`, `frames`, `skips`, `states`, `gaussians`, and more as docs/cluster.md lists."""
    skipped: list[Skip]
    """Left out by the corpus readers or by the job, in id order."""


def train_model(
    corpora: Sequence[Corpus],
    first_pass: FirstPass,
    output: Location,
    options: TrainingOptions = DEFAULT_TRAINING,
    *,
    logs: Corpus | None = None,
    lm: Path | None = None,
    runner: Runner = "embedded",
    jobs: int | None = None,
    cluster: ClusterOptions = DEFAULT_CLUSTER,
    progress: Progress = silent,
) -> TrainingReport:
    """Align the corpora, recognise the untranscribed `logs` with `lm`, and train on both."""
    source = audio_source(corpora, first_pass, options, logs, lm if logs else None)
    return train(
        source, output, options, runner=runner, jobs=jobs, cluster=cluster, progress=progress
    )


def train(
    source: Source,
    output: Location,
    options: TrainingOptions = DEFAULT_TRAINING,
    *,
    runner: Runner = "embedded",
    jobs: int | None = None,
    cluster: ClusterOptions = DEFAULT_CLUSTER,
    progress: Progress = silent,
) -> TrainingReport:
    """Write a model into the folder `output`. One that is there stays whole until this one is."""
    job = make_job(source, output, options)
    # Written first, so that an output that cannot be written costs no job.
    first_pass_file = write_named(job.output, "first-pass", source.first_pass)
    if runner == "embedded":
        tally = run_embedded(job, source, count_jobs(jobs), progress)
    else:
        tally = Tally.from_lines(_submission(job, source, runner, jobs, cluster).run(progress))
    skipped = source.check_outcome(tally)
    counters = {**tally.counters, **tally.peaks, "skips": len(skipped)}
    manifest = Manifest(
        order=options.order,
        word_positions=options.word_positions,
        dim=source.dim,
        first_pass_digest=source.first_pass_digest,
        first_pass_file=first_pass_file,
        shards=sorted(tally.shards, key=lambda shard: shard.name),
        training={
            "options": asdict(options.estimation) | {"min_confidence": options.min_confidence},
            **{name: tally.counters[name] for name in ("utterances", "frames", "log_frames")},
        },
    )
    commit(job.output, manifest)
    return TrainingReport(manifest.digest, counters, skipped)


def emr_requests(
    source: Source,
    output: Location,
    options: TrainingOptions = DEFAULT_TRAINING,
    cluster: ClusterOptions = DEFAULT_CLUSTER,
) -> dict[str, Any]:
    """A dry run: the requests that `train` would send to EMR. Nothing is started or uploaded."""
    job = make_job(source, output, options)
    with _submission(job, source, "emr", None, cluster).engine() as engine:
        return engine.requests()


def make_job(source: Source, output: Location, options: TrainingOptions) -> JobSpec:
    # Enough reducers to keep the cores busy, and few enough that a model is a few hundred files.
    reducers = options.reducers or min(math.ceil(8 * math.sqrt(source.hours)), 500)
    return JobSpec.create(options, absolute(output), source.dim, reducers, source.expected)


def _submission(
    job: JobSpec, source: Source, runner: Runner, jobs: int | None, cluster: ClusterOptions
) -> Submission:
    from mr.job import TrainingJob
    from mr.runners import Submission

    return Submission(
        TrainingJob, job.to_json(), source, job.output, job.reducers, runner, jobs, cluster
    )
