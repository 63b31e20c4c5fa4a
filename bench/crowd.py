"""`bam consensus` beside crowd-kit, on the crowd data in BAM_DATA.

    python bench/crowd.py labels|transcripts [--peer PYTHON] [--folder DIR]
    python bench/crowd.py audio --corpus CORPUS --first-pass FILE

PYTHON is an interpreter that has crowd-kit. DIR holds NAME-labels.csv and NAME-gold.csv.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from alignment.corpus.reading import read_corpus
from alignment.corpus.utterance import Corpus
from alignment.first_pass import FirstPass
from alignment.language.spelling import fold, split_words
from assistant.consensus.answers import read_answers
from assistant.consensus.labels import METHODS, merge_labels
from assistant.consensus.listening import listen
from assistant.consensus.transcripts import vote
from assistant.tables import read_table, write_table
from bam.errors import InputError
from bam.wer import WordErrors, word_errors

BAM = Path(sys.executable).with_name("bam")
PEERS = Path(__file__).with_name("peers.py")


def cpu_seconds():
    """Of this process and its finished children."""
    return time.process_time() + sum(os.times()[2:4])


def column(path, kind):
    return dict(row for _, row in read_table(path, ("task", kind)).rows)


def normalised(text):
    return " ".join(map(fold, split_words(text)))


def wer(gold, pairs):
    errors = (word_errors(gold[task].split(), text.split()) for task, text in pairs if task in gold)
    return sum(errors, WordErrors()).rate


def accuracy(gold, labels):
    return 100 * sum(labels.get(task) == label for task, label in gold.items()) / len(gold)


def run_peer(python, answers, kind, scratch):
    """The peer gets its text already normalised, and only its aggregation is timed."""
    command = [python, "-W", "ignore", PEERS, "consensus", answers, scratch / "peer.csv"]
    seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return column(scratch / "peer.csv", kind), seconds


def labels(given, scratch):
    print("| Set | crowd-kit |", " | ".join(METHODS), "| crowd-kit, s | auto, s |")
    for path in sorted(given.folder.glob("*-labels.csv")):
        answers, name = read_answers(path), path.name.removesuffix("-labels.csv")
        if answers.kind != "label":
            continue
        gold, seconds = column(path.with_name(f"{name}-gold.csv"), "label"), {}
        theirs, seconds["peer"] = run_peer(given.peer, path, "label", scratch)
        cells = [f"{accuracy(gold, theirs):.1f}"]
        for method in METHODS:
            start = cpu_seconds()
            try:
                merged = merge_labels(answers, method).values
            except InputError:
                cells.append("")
                continue
            seconds[method] = cpu_seconds() - start
            cells.append(f"{accuracy(gold, dict(zip(answers.tasks, merged, strict=True))):.1f}")
        print(
            f"| {name} |", " | ".join(cells), f"| {seconds['peer']:.3f} | {seconds['auto']:.3f} |"
        )


def transcripts(given, scratch):
    path, gold = given.folder / "transcripts-labels.csv", gold_texts(given)
    odd = dict(sorted(gold.items(), key=lambda item: (len(item[0]), item[0]))[1::2])
    header = "task", "worker", "text"
    rows = [(t, w, normalised(text)) for _, (t, w, text) in read_table(path, header).rows]
    write_table(scratch / "normalised.csv", header, rows)

    def show(name, pairs, seconds):
        print(f"| {name} | {wer(gold, pairs):.2f} | {wer(odd, pairs):.2f} | {seconds} |")

    print("| Method | WER | WER of the odd tasks | CPU seconds |")
    show("one worker", [(task, text) for task, _, text in rows], "")
    theirs, seconds = run_peer(given.peer, scratch / "normalised.csv", "text", scratch)
    show("crowd-kit's ROVER, its aggregation alone", theirs.items(), f"{seconds:.2f}")
    for method in "majority", "auto":
        command = [BAM, "consensus", path, "-o", scratch / "bam.csv", "--method", method]
        start = cpu_seconds()
        subprocess.run(command, check=True, capture_output=True)
        seconds = cpu_seconds() - start
        merged = column(scratch / "bam.csv", "text")
        show(f"{method}, the whole command", merged.items(), f"{seconds:.2f}")
    answers, start = read_answers(path), cpu_seconds()
    merged = vote(answers).consensus()
    seconds = cpu_seconds() - start
    show(
        "auto, its aggregation alone",
        [*zip(answers.tasks, merged.values, strict=True)],
        f"{seconds:.2f}",
    )


def audio(given, scratch):
    """On every second speaker: the acoustic scale was chosen on the others."""
    gold, corpus = gold_texts(given), read_corpus(given.corpus)
    tasks = {text: task for task, text in gold.items()}
    speakers = sorted({utterance.speaker for utterance in corpus.utterances})[1::2]
    named = {tasks.get(normalised(u.text)): u for u in corpus.utterances if u.speaker in speakers}
    speech = Corpus.of(replace(u, id=task, text=None) for task, u in named.items() if task)
    gold = {utterance.id: gold[utterance.id] for utterance in speech.utterances}
    network = vote(read_answers(given.folder / "transcripts-labels.csv"))
    start = cpu_seconds()
    heard, _ = listen(network, speech, FirstPass.load(given.first_pass))
    seconds, minutes = cpu_seconds() - start, sum(u.seconds for u in speech.utterances) / 60
    words = sum(len(text.split()) for text in gold.values())
    print(
        f"{len(gold)} utterances, {words} words, {minutes:.0f} minutes; {seconds:.0f} CPU seconds"
    )
    for name, merged in ("votes", network.consensus()), ("votes and audio", heard):
        print(
            f"| {name} | {wer(gold, zip(merged.answers.tasks, merged.values, strict=True)):.2f} |"
        )


def gold_texts(given):
    return column(given.folder / "transcripts-gold.csv", "text")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (labels, transcripts, audio)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--folder", type=Path, default=Path(os.environ["BAM_DATA"], "crowd"))
    parser.add_argument("--corpus")
    parser.add_argument("--first-pass")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](arguments, Path(folder))
