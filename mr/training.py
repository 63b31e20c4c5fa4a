"""Training a back-off acoustic model: the driver's side."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from alignment.corpus.utterance import Corpus
from bam.errors import InputError, Skip
from bam.folder import write_named
from bam.model import Manifest, commit
from bam.parallel import count_jobs
from bam.progress import Progress, silent
from bam.storage import Location
from mr.embedded import run_embedded
from mr.options import TrainingOptions
from mr.source import Source, audio_source
from mr.spec import JobSpec
from mr.tasks import Tally
from mr.workspace import workspace

if TYPE_CHECKING:
    from alignment.first_pass import FirstPass

RUNNERS = ("embedded", "inline", "local")
DEFAULTS = TrainingOptions()


@dataclass(frozen=True)
class TrainingReport:
    digest: str
    counters: dict[str, int]
    """`utterances`, `frames`, `skips`, `states`, `gaussians`, `shuffled_frames` and
    `shuffled_bytes`; with logs, `log_utterances` and `log_frames`; on resuming,
    `resumed_tasks`."""
    skipped: list[Skip]
    """Left out by the corpus readers or by the job, in id order."""


def train_model(
    corpora: Sequence[Corpus],
    first_pass: "FirstPass",
    output: Location,
    options: TrainingOptions = DEFAULTS,
    *,
    logs: Corpus | None = None,
    lm: Path | None = None,
    runner: str = "embedded",
    jobs: int | None = None,
    progress: Progress = silent,
) -> TrainingReport:
    """Align the corpora, recognise the untranscribed `logs` with `lm`, and train on both."""
    source = audio_source(corpora, first_pass, options, logs, lm)
    return train(source, output, options, runner=runner, jobs=jobs, progress=progress)


def train(
    source: Source,
    output: Location,
    options: TrainingOptions = DEFAULTS,
    *,
    runner: str = "embedded",
    jobs: int | None = None,
    progress: Progress = silent,
) -> TrainingReport:
    """Write a model into the folder `output`. One that is there stays whole until this one is."""
    if runner not in RUNNERS:
        raise InputError(f"There is no runner {runner!r}", f"Use one of {', '.join(RUNNERS)}")
    reducers = options.reducers or default_reducers(source.hours)
    job = JobSpec.create(
        options, str(Path(output).resolve()), source.dim, reducers, source.expected
    )
    with workspace(job.output, source, job.to_json()) as (work, aligner):
        if runner == "embedded":
            tally = run_embedded(job, source.chunks, aligner, work, count_jobs(jobs), progress)
        else:
            from mr.job import TrainingJob
            from mr.runners import run_mrjob

            progress(runner, 0, 1)
            lines = run_mrjob(
                TrainingJob, job.to_json(), source.chunks, aligner, work, runner, count_jobs(jobs)
            )
            tally = Tally.total(map(Tally.from_json, lines))
            progress(runner, 1, 1)
    skipped = source.check_outcome(tally)
    counters = {**tally.counters, "skips": len(skipped)}
    manifest = Manifest(
        order=options.order,
        word_positions=options.word_positions,
        dim=source.dim,
        first_pass_digest=source.first_pass_digest,
        first_pass_file=write_named(job.output, "first-pass", source.first_pass),
        shards=sorted(tally.shards, key=lambda shard: shard.name),
        training={
            "options": asdict(options.estimation) | {"min_confidence": options.min_confidence},
            **{name: tally.counters[name] for name in ("utterances", "frames", "log_frames")},
        },
    )
    commit(job.output, manifest)
    return TrainingReport(manifest.digest, counters, skipped)


def default_reducers(hours: float) -> int:
    """Enough to keep the cores busy, and few enough that a model is a few hundred files."""
    return min(math.ceil(8 * math.sqrt(hours)), 500)
