"""The job takes a second, so labels, transcripts and audio each import only what they need."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from assistant.consensus.answers import Method, read_answers
from assistant.consensus.transcripts import vote
from bam.errors import InputError, Skip

from ..arguments import SWITCH, Jobs, LocalOutput
from ..outputs import check_output
from ..terminal import progress_bars, say


def consensus(
    answers: Path,
    /,
    *,
    output: LocalOutput,
    method: Method = "auto",
    confidence: Annotated[bool, SWITCH] = False,
    min_confidence: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=1))] = 0.0,
    workers: Path | None = None,
    corpus: Path | None = None,
    first_pass: str | None = None,
    encoding: str = "utf-8",
    allow_commands: Annotated[bool, SWITCH] = False,
    jobs: Jobs = None,
) -> None:
    """Merge crowd workers' labels or transcripts into one for each task.

    Args:
        answers: CSV of task,worker,label or of task,worker,text.
        method: Transcripts take auto, which weighs workers by their reliability, or majority.
        confidence: Add a column with each task's confidence.
        min_confidence: Leave out the tasks below it.
        workers: Write each worker's quality to this CSV file.
        corpus: The audio, with the tasks as its ids. An output named .jsonl is then a corpus.
        first_pass: With --corpus, let this recogniser's acoustic scores help decide.
        encoding: Of the files that are read.
        allow_commands: Run the shell commands in the corpus's wav.scp.
    """
    check_output(output, answers, corpus, first_pass)
    if workers:
        check_output(workers, answers, corpus, first_pass)
    as_corpus = output.name.lower().removesuffix(".gz").endswith(".jsonl")
    if (corpus is not None) != (as_corpus or first_pass is not None):
        problem = "--corpus is unused" if corpus else "The audio is missing"
        raise InputError(problem, "Give --corpus together with --first-pass or a .jsonl output")
    given = read_answers(answers, encoding)
    if given.kind == "label" and corpus:
        raise InputError("Audio needs transcripts", "Name their column text", answers)
    if given.kind == "text" and method not in ("auto", "majority"):
        raise InputError(f"The method {method} is for labels", "Use auto or majority", answers)

    written = None
    if given.kind == "label":
        from assistant.consensus.labels import merge_labels

        merged = merge_labels(given, method)
    else:
        network = vote(given, weighted=method == "auto")
        merged = network.consensus()
    if corpus:
        from alignment.corpus.reading import ReadOptions, read_corpus
        from assistant.consensus.speech import utterances_of, write_corpus

        from ..skips import record_beside

        reading = ReadOptions(encoding, allow_commands)
        speech, skips = read_corpus(corpus, reading, transcribed=False), list[Skip]()
        if first_pass:
            from alignment.first_pass import FirstPass
            from assistant.consensus.listening import listen

            with progress_bars() as progress:
                merged, skips = listen(network, speech, FirstPass.load(first_pass), jobs, progress)
        if as_corpus:
            utterances, lost = utterances_of(merged, speech, min_confidence)
            write_corpus(utterances, output)
            written, skips = len(utterances), skips + lost
        record_beside(skips, output)
    if written is None:
        written = merged.write(output, confidence, min_confidence)
    if workers:
        merged.write_workers(workers)
    say(f"Merged {len(given.task):,} answers by {len(given.workers):,} workers")
    say(f"Wrote {output}: {written:,} of {len(given.tasks):,} tasks")
