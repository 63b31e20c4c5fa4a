"""Voice profiles on the 32 speakers of `extra` and `test`, with first passes trained on `train`.

Each speaker's last two minutes are the test, an utterance at a time as a service hears them, and
the profile is learned from the first utterances. Writes adaptation.svg into the work folder.

Usage: python bench/adaptation.py [SPLIT ...]
"""

import sys
from collections import defaultdict
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
from setting import SPLITS, TRIGRAM, WORK, kept, print_table
from systems import System

from alignment.adaptation.learning import Sample, learn_profile
from alignment.corpus.audio import read_audio
from alignment.corpus.reading import read_corpus
from alignment.language.arpa import read_arpa
from assistant.recogniser import Recogniser
from bam.parallel import ordered_map
from bam.wer import word_errors
from serving.evaluation import scored_words

PARTS = sys.argv[1:] or ["extra", "test"]
AMOUNTS, TEST_SECONDS = (1, 3, 10, "all"), 120


def split_speakers():
    """Each speaker's utterances to learn from, and to test on."""
    speakers = defaultdict(list)
    for part in PARTS:
        for utterance in read_corpus(SPLITS / part).utterances:
            speakers[utterance.speaker].append(utterance)
    for own in speakers.values():
        tested = np.cumsum([u.seconds for u in own[::-1]]).searchsorted(TEST_SECONDS) + 1
        yield tuple(own[:-tested]), own[-tested:]


@cache
def recogniser(recipe):
    return Recogniser(System("train", recipe).first_pass, read_arpa(TRIGRAM))


@cache
def sample(utterance, supervised):
    samples = read_audio(utterance, 16000)
    cepstra = recogniser("sat").first_pass.mfcc(samples)
    if supervised:
        return Sample(utterance.id, cepstra, utterance.text)
    heard = recogniser("sat").recognise(samples, size=1).nbest
    return Sample(utterance.id, cepstra, heard.text, heard.word_confidences)


def measure(recipe, amount=0, supervised=False):
    """Each speaker's errors, words and method."""

    def one(speaker):
        earlier, test = speaker
        samples = [sample(u, supervised) for u in earlier[: None if amount == "all" else amount]]
        profile = learn_profile(own.first_pass, samples).profile
        texts = (own.recognise(read_audio(u, 16000), profile, size=1).nbest.text for u in test)
        pairs = zip(test, texts, strict=True)
        each = [word_errors(scored_words(u.text), scored_words(text)) for u, text in pairs]
        return sum(e.errors for e in each), sum(e.words for e in each), profile and profile.method

    def run():
        nonlocal own
        own = recogniser(recipe)
        return list(ordered_map(one, split_speakers(), None))

    own = None
    results = kept(f"adaptation-{'-'.join(PARTS)}-{recipe}-{amount}-{supervised}", run)
    errors, words, methods = zip(*results, strict=True)
    return np.array(errors), 100 * sum(errors) / sum(words), methods


def main():
    baseline, baseline_rate, _ = measure("lda")

    def row(title, errors, rate, methods):
        chosen = ", ".join(f"{m} {methods.count(m)}" for m in sorted(set(methods) - {None}))
        gain, gainers = f"{1 - rate / baseline_rate:.1%}", f"{np.mean(errors < baseline):.0%}"
        return title, f"{rate:.2f}", gain, gainers, chosen

    rows = [("Speaker-independent LDA", f"{baseline_rate:.2f}", "", "", "")]
    rows.append(row("SAT, no profile", *(unknown := measure("sat"))))
    for kind in ("unsupervised", "supervised"):
        results = [measure("sat", amount, kind == "supervised") for amount in AMOUNTS]
        rows += [row(f"{n} {kind}", *result) for n, result in zip(AMOUNTS, results, strict=True)]
        rates = [result[1] for result in (unknown, *results)]
        plt.plot(["0", *map(str, AMOUNTS)], rates, marker="o", label=kind)
    print_table(("Utterances", "WER", "Gain", "Speakers who gain", "Profiles"), rows)
    plt.axhline(baseline_rate, color="grey", linestyle="--", label="speaker-independent")
    plt.gca().set(xlabel="Utterances learned from", ylabel="WER, %")
    plt.legend()
    plt.gcf().set_size_inches(6, 3.2)
    plt.rcParams["svg.fonttype"] = "none"
    plt.savefig(
        WORK / "adaptation.svg", bbox_inches="tight", metadata={"Date": None, "Creator": None}
    )


if __name__ == "__main__":
    main()
