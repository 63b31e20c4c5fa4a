"""The paper's tables on LibriSpeech. An interrupted run goes on from its last finished row.

Usage: python bench/tables.py [TABLE ...]
"""

import json
import sys
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from setting import DATA, SPLITS, TRIGRAM, WORK, bam, kept, print_table
from systems import DEV, TEST, System, cut

from alignment.aligning import Aligned, align_groups
from alignment.corpus.groups import speaker_groups
from bam.hits import count_hits
from bam.nbest import Hypothesis
from bam.wer import correct_words
from serving.embedded import EmbeddedStore
from serving.evaluation import scored_words
from serving.rescorer import Rescorer

SMALL, SAT = System("train-1h", "lda"), System("train", "sat")
HOUR, TRAIN, ALL = (SPLITS / name for name in ("train-1h", "train", "all"))
HEADER = "Hours", "Gaussians", "λ", "WER dev", "WER test", "Change (95% interval)"


def row(name, result):
    if "gaussians" not in result:
        sizes = "", "", result["weights"]["first_pass"] if result["difference"] else ""
    else:
        sizes = (
            f"{result['hours']:.1f}",
            f"{result['gaussians']:,}",
            result["weights"]["first_pass"],
        )
    change = "{difference:+.2f} ({difference_low:+.2f} to {difference_high:+.2f})".format(**result)
    rates = f"{result['dev']:.2f}", f"{result['wer']:.2f}"
    return name, *sizes, *rates, change if result["difference"] else ""


def small_system():
    """Data, model size, order, logs and list size, over the `train-1h` LDA first pass."""
    models = [
        ("BAM on `train-1h`", "train-1h", HOUR),
        ("BAM on `train`", "train", TRAIN),
        ("BAM on `all`", "all", ALL),
        ("`all`, α = 0.7 and β = 0.1", "all-steep", ALL, "--alpha", 0.7, "--beta", 0.1),
        ("`all`, β = 0.7", "all-lean", ALL, "--beta", 0.7),
        ("`all`, M = 2", "all-order2", ALL, "--order", 2),
        ("`all`, M = 3", "all-order3", ALL, "--order", 3),
        ("`train-1h`, and the rest of `all` as logs", "logs", HOUR, "--logs", ALL, "--lm", TRIGRAM),
    ]  # fmt: skip
    rows = [row("First pass", SMALL.plain())]
    rows += [row(title, SMALL.rescored(*arguments)) for title, *arguments in models]
    rows += [row(f"`all`, {n}-best lists", SMALL.lists_rescored("all", n)) for n in (10, 100)]
    print_table(("System", *HEADER), rows)


def baselines():
    """Stronger first passes, with and without a BAM on `all`, and what each costs to train."""
    rows = []
    for title, system in [
        ("SAT on `train`", SAT),
        ("bMMI on `train`", System("train", "bmmi")),
        ("SAT on `all`", System("all", "sat")),
    ]:
        rescored = system.rescored("all", ALL)
        rows.append((*row(title, system.plain()), f"{system.cost:.0f}"))
        rows.append((*row("with a BAM on `all`", rescored), f"{rescored['cost']:.0f}"))
    print_table(("System", *HEADER, "Training, core-s"), rows)


def confidences():
    """Of the SAT first pass's words on `test`, calibrated on `dev`."""
    SAT.plain()
    truths, lists = (
        {u.id: scored_words(u.text) for u in TEST.utterances},
        SAT.lists("plain", "test"),
    )
    right = np.concatenate([correct_words(truths[n.id], n.text.lower().split()) for n in lists])
    sure = np.concatenate([n.word_confidences for n in lists]) >= 0.8
    print(f"{sure.mean():.1%} of words have confidence ≥ 0.8; {right[sure].mean():.1%} are right\n")


def hit_ratios():
    """The states of the first pass's best hypotheses on `test`, under the BAM with M = 3."""

    def measure():
        SMALL.plain()
        store = EmbeddedStore(SMALL.model("all-order3", ALL, "--order", 3)[0])
        texts = {nbest.id: nbest.text for nbest in SMALL.lists("plain", "test")}
        groups = speaker_groups(replace(u, text=texts[u.id]) for u in TEST.utterances)
        aligned = align_groups(SMALL.first_pass, groups, jobs=None)
        return count_hits(store, [a.path for a in aligned if isinstance(a, Aligned)]).tolist()

    hits = np.array(kept("hit-ratios", measure))
    rows = [(left, *(f"{n / hits.sum():.1%}" for n in own)) for left, own in enumerate(hits)]
    print_table(("Left, right", *range(4)), rows)


def validation():
    """Trained on `dev` with N_min = 1: how often the BAM alone puts the truth above a 10-best."""

    def measure(order, positions):
        options = "--order", order, "--min-frames", 1, positions
        folder, _ = SMALL.model(f"dev-{order}{positions}", SPLITS / "dev", *options)
        SMALL.plain()
        truths, lists = {u.id: u.text for u in DEV.utterances}, []
        for nbest in SMALL.lists("plain", "dev"):
            rivals = [h for h in cut(nbest, 10).hypotheses if h.text != truths[nbest.id]]
            truth = Hypothesis(truths[nbest.id], rivals[0].am if rivals else 0.0, 0.0)
            lists.append(replace(nbest, hypotheses=(*rivals, truth)))
        margins = []
        for result in Rescorer(folder).rescore_corpus(DEV, lists):
            scores = {h.text: h.bam for h in result.nbest.hypotheses}
            margins.append(scores.pop(truths[result.nbest.id]) - max(scores.values(), default=-1e9))
        return np.mean(np.array(margins) > 0), np.mean(np.array(margins) >= 0)

    rows = []
    for order, (title, flag) in product(
        (1, 5), (("no", "--no-word-positions"), ("yes", "--word-positions"))
    ):
        shares = kept(f"validation-{order}{flag}", partial(measure, order, flag))
        rows.append((order, title, *map("{:.1%}".format, shares)))
    print_table(("M", "Word boundaries", "Truth first", "Or tied with a homophone"), rows)


def an4():
    """`bam run` with its defaults, which tunes on speakers held out of the training set."""
    etc, rows = DATA / "an4/etc", []
    for recipe in ("lda", "sat"):
        bam(
            "run", "--train", etc / "an4_train.fileids", "--test", etc / "an4_test.fileids",
            "--lexicon", etc / "an4.dic", "--lm", etc / "an4.lm", "--recipe", recipe,
            "-o", WORK / f"an4-{recipe}",
        )  # fmt: skip
        results = json.loads((WORK / f"an4-{recipe}/results.json").read_text())
        rows.append((recipe, *(f"{results[k]:.2f}" for k in ("first_pass_wer", "rescored_wer"))))
    print_table(("Recipe", "First pass", "Rescored"), rows)


TABLES = {
    f.__name__: f for f in (small_system, baselines, confidences, hit_ratios, validation, an4)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        print(TABLES[name].__doc__, end="\n\n")
        TABLES[name]()
