"""One self-contained page about a folder that `bam run` wrote."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from alignment.corpus.utterance import Corpus, Utterance
from bam.errors import InputError
from bam.folder import seal, unseal
from bam.model import model_info
from bam.nbest import NBest, read_nbest
from bam.storage import read_bytes, write_bytes
from bam.textfile import read_lines
from bam.weights import Weights
from bam.wer import WordErrors, correct_words
from serving.evaluation import Evaluation, evaluate, scored_words
from serving.tuning import Contest

from . import run_folder
from .charts import Markup, bar, curve, heat_map, table, tag
from .skips import NAME as SKIPS

VERSION = 1
MOST_ROWS = 50
"""Of speakers, sentences and skips."""


def save_details(folder: Path, references: Corpus, hits: np.ndarray) -> None:
    """Keep what the report needs of the test set, so that the folder is enough to make it."""
    said = [(u.id, u.speaker, u.text) for u in references.utterances]
    said += [(skip.id, "", None) for skip in references.skipped]
    details = {"references": said, "hits": hits.tolist()}
    write_bytes(folder / run_folder.DETAILS, seal(details, VERSION))


def write_report(folder: Path) -> Path:
    """Write `report.html` into the folder, and return its path."""
    path = folder / run_folder.DETAILS
    if not path.is_file():
        raise InputError("There is no finished run here", "Give `bam run`'s output", folder)
    details = unseal(read_bytes(path), VERSION, path)
    corpus = Corpus.of(Utterance(name, "", *rest) for name, *rest in details["references"])
    lists = [list(read_nbest(folder / name)) for name in run_folder.LISTS]
    before, after = (evaluate(corpus, own) for own in lists)
    body = tag(
        "main",
        tag("h1", f"Rescoring report: {folder.resolve().name}"),
        tag(
            "div",
            _summary(before, after),
            _interpolation(corpus, lists[1], Weights.load(folder / run_folder.WEIGHTS)),
            _hits(np.array(details["hits"])),
            _sizes(folder),
            class_="pair",
        ),
        _speakers(corpus, before, after),
        *_sentences(corpus, lists, before, after),
        _skips(folder),
    )
    page = Template((files(__package__) / "report.html").read_text("utf-8")).substitute(body=body)
    write_bytes(folder / run_folder.REPORT, page.encode(errors="replace"))
    return folder / run_folder.REPORT


def _section(title: str, note: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", title), tag("p", note), *content)


def _summary(before: Evaluation, after: Evaluation) -> Markup:
    systems = (
        ("First pass", before.best.rate, "before"),
        ("Rescored with the BAM", after.best.rate, "after"),
        ("Oracle of the first pass's lists", before.oracle.rate, "oracle"),
    )
    most, (low, high) = max(before.best.rate, after.best.rate), after.interval(before)
    return _section(
        "Word error rate",
        f"{before.best.words:,} words in {before.utterances:,} utterances. Rescoring changes the "
        f"rate by {after.best.rate - before.best.rate:+.2f} "
        f"(95% interval {low:+.2f} to {high:+.2f}).",
        table(["System", "WER"], ((n, bar(x, most, f"{x:.2f}%", kind)) for n, x, kind in systems)),
    )


def _interpolation(corpus: Corpus, lists: Sequence[NBest], weights: Weights) -> Markup:
    contest, shares = Contest(corpus, lists), np.linspace(0, 1, 11).round(1).tolist()
    rates = [contest.rate(replace(weights, first_pass=share)) for share in shares]
    return _section(
        "WER against λ",
        "On the rescored test lists, from the BAM alone (0) to the first pass alone (1). The "
        "dashed line is the λ that was tuned on the development set.",
        curve(shares, rates, weights.first_pass),
    )


def _hits(counts: np.ndarray) -> Markup:
    return _section(
        "Hit ratios",
        "States of the best hypotheses, by the context of the longest M-phone that the model has.",
        heat_map(100 * counts / max(counts.sum(), 1)),
    )


def _sizes(folder: Path) -> Markup:
    info = model_info(folder / run_folder.MODEL)
    sizes = info["gaussians_by_order"]
    rows = (
        (order, f"{states:,}", bar(size, max(sizes), f"{size:,}"))
        for order, (states, size) in enumerate(zip(info["states_by_order"], sizes, strict=True))
    )
    note = f"{info['gaussians']:,} Gaussians, from {info['frames']:,} frames."
    return _section("Gaussians by order", note, table(["Order", "M-phones", "Gaussians"], rows))


def _speakers(corpus: Corpus, before: Evaluation, after: Evaluation) -> Markup:
    totals: dict[str, list[WordErrors]] = defaultdict(lambda: [WordErrors(), WordErrors()])
    for u in corpus.utterances:
        for k, evaluation in enumerate((before, after) if u.text else ()):
            totals[u.speaker][k] += evaluation.each[u.id]
    worst = sorted(totals.items(), key=lambda item: -item[1][1].rate)[:MOST_ROWS]
    most = max(errors.rate for _, pair in worst for errors in pair)
    rows = (
        (name, f"{old.words:,}", bar(old.rate, most, f"{old.rate:.1f}%", "before"),
         bar(new.rate, most, f"{new.rate:.1f}%"))
        for name, (old, new) in worst
    )  # fmt: skip
    note = f"{len(worst):,} of {len(totals):,} speakers, the worst first."
    return _section(
        "WER by speaker", note, table(["Speaker", "Words", "First pass", "Rescored"], rows)
    )


def _sentences(
    corpus: Corpus, lists: Sequence[Sequence[NBest]], before: Evaluation, after: Evaluation
) -> Iterator[Markup]:
    texts = [{nbest.id: nbest.text for nbest in own} for own in lists]
    truths = {u.id: u.text or "" for u in corpus.utterances}
    changes = {name: after.each[name].errors - old.errors for name, old in before.each.items()}
    for title, sign in (("Sentences that rescoring fixed", -1), ("Sentences that it broke", 1)):
        names = sorted(
            (n for n in changes if sign * changes[n] > 0), key=lambda n: -sign * changes[n]
        )
        rows = (
            (name, truths[name], *(_marked(truths[name], own.get(name, "")) for own in texts))
            for name in names[:MOST_ROWS]
        )
        note = f"{min(len(names), MOST_ROWS)} of {len(names):,}, the largest changes first."
        header = ["Utterance", "Transcript", "First pass", "Rescored"]
        yield (
            _section(title, note, table(header, rows, "sentences"))
            if names
            else _section(title, "None.")
        )


def _marked(truth: str, text: str) -> Markup:
    """The words, with the wrong ones marked."""
    words = text.split()
    right = correct_words(scored_words(truth), [" ".join(scored_words(word)) for word in words])
    pairs = zip(words, right, strict=True)
    return tag("span", *(x for word, ok in pairs for x in (word if ok else tag("mark", word), " ")))


def _skips(folder: Path) -> Markup:
    if not (folder / SKIPS).exists():
        return _section("Skipped utterances", "None.")
    skips = [json.loads(line) for _, line in read_lines(folder / SKIPS) if line.strip()]
    rows = ((skip["id"], skip["output"], skip["reason"]) for skip in skips[:MOST_ROWS])
    note = f"{min(len(skips), MOST_ROWS)} of {len(skips):,}. All are in {SKIPS}."
    return _section("Skipped utterances", note, table(["Utterance", "Left out of", "Reason"], rows))
