from pathlib import Path
from typing import Annotated

from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import ReadOptions, read_corpus
from alignment.corpus.utterance import merge
from alignment.decoding import Decoder
from alignment.first_pass import FirstPass
from alignment.hypotheses import LIST_SIZE
from alignment.language.models import read_language_model
from alignment.search.beam import Beams
from bam.errors import InputError, Skip
from bam.weights import Weights
from mr.options import ClusterOptions
from mr.recognition import decode_corpus
from serving.formats import TextFormat, write_lists
from serving.rescorer import Rescorer
from serving.transcription import transcribe

from ..arguments import FLAT, POSITIVE, Jobs, Output, WeightsPath
from ..outputs import check_output
from ..runner_flags import Cluster, RunnerName
from ..skips import record_beside, say_skipped, sift
from ..terminal import progress_bars, say


def decode(
    audio: list[Path],
    /,
    *,
    lm: Path,
    first_pass: str | None = None,
    model: str | None = None,
    output: Output | None = None,
    format: TextFormat = "jsonl",
    nbest: Annotated[int, POSITIVE] = LIST_SIZE,
    weights: WeightsPath = None,
    beams: Annotated[Beams, FLAT] = Beams(),
    runner: RunnerName = "embedded",
    cluster: Cluster = ClusterOptions(),
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
    jobs: Jobs = None,
) -> None:
    """Recognise audio. Without an output, print the best text.

    Args:
        audio: Corpora, or audio files.
        lm: An ARPA language model, or a `.grammar` file.
        first_pass: A file that `bam first-pass` wrote. By default the model's own.
        model: Rescore the lattices with this BAM: a folder, or redis://HOST:PORT/NAME.
        format: N-best lists, or the best text as Kaldi or sclite has it.
        nbest: Hypotheses in each list.
    """
    if output:
        check_output(output, *audio, lm, first_pass, weights)
    chosen = Weights.load(weights) if weights else Weights()
    rescorer = Rescorer(model, chosen) if model else None
    recogniser = FirstPass.load(first_pass) if first_pass else rescorer and rescorer.first_pass
    if not recogniser:
        raise InputError("There is nothing to recognise with", "Give --first-pass or --model")
    speech = merge(read_corpus(path, reading, transcribed=False) for path in audio)
    skips: list[Skip] = []
    # A model of higher order ranks the list anew, so even the best text alone needs all of it.
    listed = (output and format == "jsonl") or (rescorer and rescorer.store.manifest.order > 1)
    search, size = beams.under(chosen), nbest if listed else 1
    grammar = read_language_model(lm)
    if runner == "embedded":
        decoder, groups = Decoder(recogniser, grammar, search), speaker_groups(speech.utterances)
        results = transcribe(decoder, groups, rescorer or chosen, size, jobs)
    elif rescorer:
        raise InputError(
            "Lattices are rescored on this machine only", "Use `bam rescore` afterwards"
        )
    else:
        results = decode_corpus(
            speech, recogniser, lm, search, chosen, size, runner=runner, jobs=jobs, cluster=cluster
        )
    with progress_bars() as progress:
        lists = sift(results, speech, skips, "Decoding", progress)
        if output:
            write_lists(lists, output, format)
        else:
            for one in lists:
                print(one.id, one.text)
    if output:
        record_beside(skips, output)
        say(f"Wrote {output}: {len(speech.utterances) + len(speech.skipped) - len(skips):,} lists")
    else:
        say_skipped(skips)
