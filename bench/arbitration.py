"""Arbitration between two recognisers on synthetic speech: Tables 1 to 3 of Tang (2019).

python bench/arbitration.py WORK [--on dev]

bench/commands.py says what the corpus needs. WORK is left with the files that `bam arbitrate`
takes: embedded.jsonl, cloud.jsonl, train.jsonl, dev.jsonl, test.jsonl and commands.arbiter.
"""

import argparse
import time
from dataclasses import astuple, replace
from functools import cache, partial
from pathlib import Path
from typing import get_args

import commands
import numpy as np
from sklearn.metrics import roc_auc_score

from alignment.language.interpolation import interpolate
from alignment.search.beam import Beams
from assistant.arbitration.arbiter import take_cloud
from assistant.arbitration.evaluation import evaluate, rates
from assistant.arbitration.options import ArbiterOptions, Features, Method, Ties
from assistant.arbitration.requests import read_requests, with_corpus
from assistant.arbitration.training import decidable, gains, train_arbiter, train_gate, train_judge
from assistant.recogniser import Recogniser
from bam.nbest import write_nbest

PARTS = "train", "dev", "test"
RESAMPLES = 1000


@cache
def recogniser(work, side):
    """They share an acoustic model. The embedded one has few words, and the user's contacts."""
    if side == "cloud":
        models = commands.ngrams(tagged=False), commands.general_model()
        lm = interpolate(models, (0.85, 0.15))
        return Recogniser(commands.first_pass(work), lm, commands.WEIGHTS)
    lm = commands.ngrams(tagged=True, vocabulary_size=2000, min_counts=(1, 2))
    return Recogniser(commands.first_pass(work), lm, commands.WEIGHTS, Beams(max_active=1000))


def recognitions(work, side, part):
    classes = [commands.own_contacts] if side == "embedded" else []
    return commands.recognitions(work, side, part, partial(recogniser, work, side), *classes)


def load(work, parts):
    """Each part's requests, and the seconds by which each cloud result comes after the embedded."""
    seconds = {}
    for side in "embedded", "cloud":
        lists, times = zip(*(recognitions(work, side, part) for part in parts), strict=True)
        write_nbest((nbest for own in lists for nbest in own), work / f"{side}.jsonl")
        seconds[side] = {name: taken for own in times for name, taken in own.items()}
    requests = read_requests(work / "embedded.jsonl", work / "cloud.jsonl")
    lags = {
        name: max(taken - seconds["embedded"][name], 0) for name, taken in seconds["cloud"].items()
    }
    return {part: with_corpus(requests, commands.corpus(work, part)) for part in parts}, lags


def row(*cells):
    print(
        "|", " | ".join(f"{c:.2f}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def header(title, *names):
    print(f"\n{title}\n\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def targets_table(test, margins):
    header("Table 1: target definitions", "Target", "Ties", "AUC", "WER", "SER")
    saved = gains(test)
    for number, ties in enumerate(get_args(Ties), 1):
        own = margins(ArbiterOptions(ties=ties))
        auc = roc_auc_score(saved[saved != 0] > 0, own[saved != 0])
        row(str(number), ties, f"{auc:.3f}", *astuple(rates(test, take_cloud(test, own)))[1:])


def methods_table(test, margins, found):
    header("Table 2: ways of choosing", "Choice", "Features", "CER", "WER", "SER")
    for name in "embedded", "cloud", "higher confidence":
        row(name, "", *astuple(found.rates[name]))
    baselines = [ArbiterOptions(method, "nlu") for method in get_args(Method)[1:]]
    for options in *baselines, *(ArbiterOptions(features=f) for f in get_args(Features)):
        chosen = take_cloud(test, margins(options))
        row(options.method, options.features, *astuple(rates(test, chosen)))
    row("oracle", "", *astuple(found.rates["oracle"]))


def waiting_table(test, arbiter, by_confidence, lags):
    names = "Skipped, %", "False positives, %", "WER", "SER", "WER, oracle", "SER, oracle"
    header("Table 3: short-circuiting", "Gate", *names, "Mean wait saved, ms")
    chosen, better = arbiter.choices(test), gains(test) > 0
    lag = 1000 * np.array([lags[request.id] for request in test])
    gates = {
        "confidence": by_confidence,
        "words": arbiter,
        "none": replace(arbiter, threshold=None),
    }
    for name, gated in gates.items():
        skips = gated.skips(test)
        errors = (x for cloud in (chosen, better) for x in astuple(rates(test, cloud & ~skips))[1:])
        row(name, 100 * skips.mean(), 100 * (skips & better).mean(), *errors, (lag * skips).mean())


def gains_table(test, margins, named):
    """The gain depends on how many requests name a contact, so they are weighted anew."""
    errors = np.array([request.errors for request in test])
    plain, full = (
        errors[np.arange(len(test)), 1 * take_cloud(test, margins(ArbiterOptions(features=f)))]
        for f in ("confidence", "words")
    )
    contact, other = map(len, commands.labelled_sentences())
    speakers = np.unique([request.speaker for request in test], return_inverse=True)[1]
    draws = np.random.default_rng(0).integers(
        speakers.max() + 1, size=(RESAMPLES, speakers.max() + 1)
    )
    names = "Requests that name a contact", "Arbiter", "95% interval, over users", "Oracle"
    header("Errors saved against the network on confidences alone, %", *names)
    for share in contact / (contact + other), commands.CONTACT_SHARE, 1:
        weights = np.where(named, share / named.mean(), (1 - share) / (1 - named.mean()))
        base, ours, best = (
            np.bincount(speakers, weights * e) for e in (plain, full, errors.min(1))
        )
        low, high = np.percentile(100 - 100 * ours[draws].sum(1) / base[draws].sum(1), (2.5, 97.5))
        ours, best = (100 - 100 * x.sum() / base.sum() for x in (ours, best))
        row(f"{share:.0%}", ours, f"{low:.1f} to {high:.1f}", best)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--on", choices=PARTS[1:], default="test")
    args = parser.parse_args()
    parts, lags = load(args.work, PARTS[: PARTS.index(args.on) + 1])
    start = time.process_time()
    arbiter = train_arbiter(parts["train"], parts["dev"])
    print(f"Synthetic speech. Training took {time.process_time() - start:.1f} s of one core.")
    arbiter.save(args.work / "commands.arbiter")
    train, dev, test = (arbiter.understood(parts[part]) for part in ("train", "dev", args.on))
    train, dev = decidable(train), decidable(dev)

    @cache
    def margins(options):
        judge = (
            arbiter.selector if options == ArbiterOptions() else train_judge(train, dev, options)
        )
        return judge.margins(test)

    found = evaluate(arbiter, test)
    gate, threshold = train_gate(train, dev, ArbiterOptions(features="confidence"))
    rows = commands.read_rows(commands.corpus(args.work, args.on))
    targets_table(test, margins)
    methods_table(test, margins, found)
    waiting_table(test, arbiter, replace(arbiter, gate=gate, threshold=threshold), lags)
    gains_table(test, margins, np.array([line["names_a_contact"] for line in rows]))
    start = time.process_time()
    for request in test[:200]:
        arbiter.short_circuits(request.embedded.nbest)
        arbiter.prefers_cloud(request.embedded.nbest, request.cloud.nbest)
    print(f"\nBoth decisions take {(time.process_time() - start) / 200 * 1000:.1f} ms a request.")
    print(f"The chosen result has the right domain and action in {found.intent_accuracy:.1f}%.")


if __name__ == "__main__":
    main()
