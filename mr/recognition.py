"""Aligning and decoding a corpus on any runner."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from alignment.aligning import align_groups
from alignment.corpus.utterance import Corpus
from alignment.decoding import Decoded
from alignment.export import Interval, Timing
from alignment.first_pass import FirstPass
from alignment.hypotheses import LIST_SIZE, best_list
from alignment.search.beam import SearchOptions
from bam.errors import Skip
from bam.nbest import Hypothesis, NBest
from bam.progress import Progress, silent
from bam.weights import Weights
from mr.aligner import Aligner, load_decoder, load_first_pass
from mr.batch import Settings, run_batch
from mr.chunks import Chunk
from mr.options import DEFAULT_CLUSTER, DEFAULT_TRAINING, ClusterOptions, Runner
from mr.source import audio_source

_SEARCH, _WEIGHTS = SearchOptions(), Weights()


def align_corpus(
    corpus: Corpus,
    first_pass: FirstPass,
    *,
    runner: Runner = "embedded",
    jobs: int | None = None,
    cluster: ClusterOptions = DEFAULT_CLUSTER,
    progress: Progress = silent,
) -> Iterator[Timing | Skip]:
    """The word and phone times of each utterance, in the order that the runner has them."""
    source = audio_source([corpus], first_pass, DEFAULT_TRAINING)
    for item in map(json.loads, run_batch(align_task, {}, source, runner, jobs, cluster, progress)):
        if "reason" in item:
            yield Skip(**item)
        else:
            words, phones = (tuple(Interval(**x) for x in item.pop(k)) for k in ("words", "phones"))
            yield Timing(words=words, phones=phones, **item)


def decode_corpus(
    corpus: Corpus,
    first_pass: FirstPass,
    lm: Path,
    search: SearchOptions = _SEARCH,
    weights: Weights = _WEIGHTS,
    size: int = LIST_SIZE,
    *,
    runner: Runner = "embedded",
    jobs: int | None = None,
    cluster: ClusterOptions = DEFAULT_CLUSTER,
    progress: Progress = silent,
) -> Iterator[NBest | Skip]:
    """The first pass's N-best list of each utterance, in the order that the runner has them."""
    source = audio_source([corpus], first_pass, DEFAULT_TRAINING, lm=lm)
    settings = {"search": asdict(search), "weights": asdict(weights), "size": size}
    lines = run_batch(decode_task, settings, source, runner, jobs, cluster, progress)
    for item in map(json.loads, lines):
        if "reason" in item:
            yield Skip(**item)
        else:
            hypotheses = tuple(Hypothesis(**one) for one in item["hypotheses"])
            yield NBest(item["id"], hypotheses, item["confidence"], tuple(item["word_confidences"]))


def align_task(chunk: Chunk, aligner: Aligner, settings: Settings) -> list[bytes]:
    first_pass = load_first_pass(aligner)
    results = align_groups(first_pass, chunk.groups)
    return _lines(one if isinstance(one, Skip) else one.timing(first_pass) for one in results)


def decode_task(chunk: Chunk, aligner: Aligner, settings: Settings) -> list[bytes]:
    decoder = load_decoder(aligner, SearchOptions(**settings["search"]))
    weights = Weights(**settings["weights"])

    def finish(one: Decoded) -> NBest:
        return best_list(one.utterance.id, one.lattice, decoder.lexicon, weights, settings["size"])

    return _lines(decoder.map_groups(finish, chunk.groups))


def _lines(results: Iterable[Timing | NBest | Skip]) -> list[bytes]:
    return [json.dumps(asdict(result)).encode() for result in results]
