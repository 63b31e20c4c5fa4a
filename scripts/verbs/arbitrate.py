from dataclasses import asdict, astuple
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from alignment.corpus.reading import ReadOptions
from assistant.arbitration.arbiter import Arbiter
from assistant.arbitration.evaluation import evaluate
from assistant.arbitration.options import ArbiterOptions
from assistant.arbitration.requests import Request, read_requests, with_corpus
from assistant.arbitration.training import train_arbiter
from bam.nbest import write_nbest

from ..arguments import FLAT, CorpusPath, Json, LocalOutput, Output
from ..outputs import check_output
from ..terminal import print_json, print_table, progress_bars, say

Embedded = Annotated[Path, Parameter(help="The embedded recogniser's N-best lists.")]
Cloud = Annotated[Path, Parameter(help="The cloud recogniser's.")]
ArbiterPath = Annotated[str, Parameter(help="A file that `bam arbitrate train` wrote.")]

arbitrate = App("arbitrate", "Choose between an embedded and a cloud recogniser.")


@arbitrate.command(sort_key=0)
def train(
    embedded: Embedded,
    cloud: Cloud,
    /,
    *,
    corpus: CorpusPath,
    output: Output,
    dev: Path | None = None,
    options: Annotated[ArbiterOptions, FLAT] = ArbiterOptions(),
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
) -> None:
    """Learn which result to take, and when not to wait for the cloud's.

    Args:
        dev: A second corpus, whose lists are in the same files. By default, speakers are held out.
    """
    check_output(output, embedded, cloud, corpus, dev)
    requests = read_requests(embedded, cloud, reading.encoding)
    held = with_corpus(requests, dev, reading) if dev else None
    with progress_bars() as progress:
        arbiter = train_arbiter(with_corpus(requests, corpus, reading), held, options, progress)
    arbiter.save(output)
    if arbiter.threshold is None and options.budget:
        say(
            f"It will always wait for the cloud: the dev set is too small to vouch for a budget of "
            f"{options.budget:g}%. Give more requests, or a larger --budget."
        )
    say(f"Wrote {output}, which knows {len(arbiter.nlu.intents):,} pairs of domain and action")


@arbitrate.command(name="eval", sort_key=1)
def evaluate_(
    embedded: Embedded,
    cloud: Cloud,
    /,
    *,
    corpus: CorpusPath,
    arbiter: ArbiterPath,
    json: Json = False,
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
) -> None:
    """Count the errors of an arbiter's choices, beside each side's and the oracle's."""
    requests = with_corpus(read_requests(embedded, cloud, reading.encoding), corpus, reading)
    found = evaluate(_load(arbiter, requests), requests)
    if json:
        print_json(asdict(found))
        return
    rows = ([way, *(f"{x:.2f}" for x in astuple(rates))] for way, rates in found.rates.items())
    print_table(f"{found.requests:,} requests", ("Choice", "Wrong side, %", "WER", "SER"), rows)
    print(f"{found.skipped:.1f}% skip the wait, and {found.false_positives:.2f}% should not have")
    if found.intent_accuracy is not None:
        print(f"{found.intent_accuracy:.1f}% get the right domain and action")


@arbitrate.command(sort_key=2)
def apply(
    embedded: Embedded,
    cloud: Cloud,
    /,
    *,
    arbiter: ArbiterPath,
    output: LocalOutput,
    corpus: Path | None = None,
    short_circuit: bool = True,
    reading: Annotated[ReadOptions, FLAT] = ReadOptions(),
) -> None:
    """Write the chosen list for each request, with its source, domain and action.

    Args:
        corpus: Decide only its utterances, in the dialogue contexts that it gives.
        short_circuit: Keep the embedded result where a live service would not have waited.
    """
    check_output(output, embedded, cloud, corpus, arbiter)
    requests = read_requests(embedded, cloud, reading.encoding)
    if corpus:
        requests = with_corpus(requests, corpus, reading, transcribed=False)
    choices = list(_load(arbiter, requests).apply(requests, short_circuit))
    write_nbest(choices, output)
    taken = sum(choice.source == "cloud" for choice in choices)
    say(f"Wrote {output}: {taken:,} of {len(choices):,} lists are the cloud's")


def _load(path: str, requests: list[Request]) -> Arbiter:
    arbiter = Arbiter.load(path)
    if arbiter.uses_context and not any(request.context for request in requests):
        say('The arbiter learned from dialogue contexts, but no list or utterance has a "context".')
    return arbiter
