from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from alignment.corpus.reading import ReadOptions, read_corpus
from alignment.corpus.utterance import merge
from alignment.first_pass import FirstPass
from bam.errors import InputError
from bam.locking import exclusive
from mr import training
from mr.aligned import aligned_source
from mr.options import ClusterOptions
from mr.plan import plan as estimate
from mr.source import audio_source

from ..arguments import FLAT, SWITCH, Jobs, Json, Output
from ..runner_flags import Cluster, RunnerName
from ..skips import record_skips, record_unknown, report_unknown
from ..terminal import print_fields, print_json, progress_bars
from ..training_flags import TrainingFlags, plain


def train(
    corpora: list[Path] | None = None,
    /,
    *,
    first_pass: str | None = None,
    output: Output | None = None,
    logs: Path | None = None,
    lm: Path | None = None,
    aligned: str | None = None,
    plan: Annotated[bool, SWITCH] = False,
    dry_run: Annotated[bool, SWITCH] = False,
    json: Json = False,
    flags: Annotated[TrainingFlags, FLAT] = TrainingFlags(),
    runner: RunnerName = "embedded",
    cluster: Cluster = ClusterOptions(),
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
    jobs: Jobs = None,
) -> None:
    """Train a back-off acoustic model with MapReduce. A killed run resumes.

    Args:
        corpora: Transcribed speech. An utterance that is in two corpora counts once.
        first_pass: A file that `bam first-pass` wrote.
        logs: Untranscribed speech, of which the surely recognised words are used.
        lm: The ARPA language model to recognise the logs with.
        aligned: In place of corpora: what `bam align --format frames` saved, or Kaldi's alignments.
        plan: Only estimate the job's size and cost, from a sample.
        dry_run: Only print the requests that would be sent to EMR.
    """
    if bool(aligned) == bool(corpora or logs or first_pass) or not (aligned or first_pass):
        raise InputError("The speech is not clear", "Give corpora with --first-pass, or --aligned")
    if not plan and output is None:
        raise InputError("The output is missing", "Name the model's folder with -o")
    if dry_run and runner != "emr":
        raise InputError("Only EMR has a dry run", "Give --runner emr, or use --plan")
    if runner == "embedded" and cluster != ClusterOptions():
        raise InputError("There are options for a cluster, but no cluster", "Give --runner too")
    options, unknown = plain(flags), {}
    if aligned:
        source = aligned_source(aligned, options)
    else:
        transcribed = [read_corpus(path, reading) for path in corpora or ()]
        unheard = read_corpus(logs, reading, transcribed=False) if logs else None
        recogniser, speech = FirstPass.load(first_pass or ""), merge(transcribed)
        source = audio_source([speech], recogniser, options, unheard, lm)
        unknown = report_unknown(speech, recogniser.vocabulary.covering(speech.texts))
    if plan or output is None:
        with progress_bars() as progress:
            planned = estimate(source, options, progress)
        print_fields(asdict(planned), json)
    elif dry_run:
        print_json(training.emr_requests(source, output, options, cluster))
    else:
        with exclusive(output), progress_bars() as progress:
            report = training.train(
                source,
                output,
                options,
                runner=runner,
                jobs=jobs,
                cluster=cluster,
                progress=progress,
            )
            record_skips(report.skipped, output, "model")
            record_unknown(unknown, output)
        print_fields(report.counters | {"digest": report.digest}, json)
