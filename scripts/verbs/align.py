from typing import Annotated, Literal

from alignment.corpus.reading import ReadOptions, read_corpus
from alignment.export import Format, write_timings
from alignment.first_pass import FirstPass
from bam.errors import Skip
from bam.locking import exclusive
from mr.aligned import save_aligned
from mr.options import ClusterOptions, TrainingOptions
from mr.recognition import align_corpus
from mr.source import audio_source

from ..arguments import FLAT, CorpusPath, FirstPassPath, Jobs, Output
from ..runner_flags import Cluster, RunnerName
from ..skips import record_skips, record_unknown, report_unknown, sift
from ..terminal import progress_bars, say


def align(
    corpus: CorpusPath,
    /,
    *,
    first_pass: FirstPassPath,
    output: Output,
    format: Format | Literal["frames"] = "jsonl",
    runner: RunnerName = "embedded",
    cluster: Cluster = ClusterOptions(),
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
    jobs: Jobs = None,
) -> None:
    """Find the times of words and phones, with a score for each.

    Args:
        format: JSON Lines, a Praat TextGrid for each recording, CTM, or the features and
            state alignments that `bam train --aligned` takes.
    """
    model, speech = FirstPass.load(first_pass), read_corpus(corpus, reading)
    skips: list[Skip] = []
    with exclusive(output), progress_bars() as progress:
        if format == "frames":
            source = audio_source([speech], model, TrainingOptions())
            skips = save_aligned(
                source, output, runner=runner, jobs=jobs, cluster=cluster, progress=progress
            )
        else:
            timings = align_corpus(speech, model, runner=runner, jobs=jobs, cluster=cluster)
            write_timings(
                sift(timings, speech, skips, "Aligning", progress),
                output,
                format,
                speech.utterances,
            )
        record_skips(skips, output, "alignments")
        record_unknown(report_unknown(speech, model.vocabulary.covering(speech.texts)), output)
    aligned = len(speech.utterances) + len(speech.skipped) - len(skips)
    say(f"Aligned {aligned:,} utterances into {output}")
