"""Contact commands in synthetic speech: the user's own list against a general one, and its cost.

python bench/contacts.py WORK

bench/commands.py says what the corpus needs. The general list has 10,000 names, the user's 200
among them. All are random pairs of a first and a last name.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import commands
import numpy as np
import soundfile

from alignment.language.interpolation import interpolate
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.search.fillers import Filler, compile_filler
from assistant.recogniser import Recogniser
from bam.parallel import blas
from bam.wer import WordErrors, correct_words, word_errors

SWAPPED, TIMED_COMMANDS = 1000, 100


@cache
def recogniser(work, known, listed):
    """A trigram of other sentences. If the commands are `known`, their wordings are mixed in.

    Unless the names are `listed` in the lexicon, most get predicted pronunciations.
    """
    first_pass, lm = commands.first_pass(work), commands.ngrams(tagged=True)
    if listed:
        words = set(" ".join(commands.general_names()).split())
        names = commands.lexicon_of(words, first_pass.lexicon.phones)
        vocabulary = replace(first_pass.vocabulary, lexicon=first_pass.lexicon.extended(names))
        first_pass = replace(first_pass, vocabulary=vocabulary)
    if known:
        named, _ = commands.labelled_sentences()
        tagged = (commands.PERSON.sub(commands.TAG, r["tagged"]) for r in named)
        wordings = estimate((commands.plain(text).split() for text in tagged), KneserNeyOptions())
        lm = interpolate([lm, wordings], [0.5, 0.5])
    return Recogniser(first_pass, lm, commands.WEIGHTS)


@cache
def general_list(first_pass):
    return {
        commands.TAG: compile_filler(first_pass, commands.contact_list(commands.general_names()))
    }


def in_names(row):
    """Which words of a command belong to a name."""
    pieces = commands.PERSON.split(row["tagged"])
    return np.array(
        [k % 2 for k, piece in enumerate(pieces) for _ in commands.plain(piece).split()], bool
    )


def rates(rows, lists):
    pairs = [(r["text"].split(), n.text.lower().split()) for r, n in zip(rows, lists, strict=True)]
    names = np.concatenate([in_names(row) for row in rows])
    missed = 100 * ~np.concatenate([correct_words(heard, said) for said, heard in pairs])
    users = defaultdict(WordErrors)
    for row, pair in zip(rows, pairs, strict=True):
        users[row["speaker"]] += word_errors(*pair)
    return {
        "WER": sum(users.values(), WordErrors()).rate,
        "WER of the median user": np.median([errors.rate for errors in users.values()]),
        f"Missed, of {names.sum():,} words in names": missed[names].mean(),
        f"Missed, of {(~names).sum():,} other words": missed[~names].mean(),
        "SER": 100 * np.mean([said != heard for said, heard in pairs]),
    }


def accuracy(work, rows, known, listed):
    classes = {"general": lambda r, _: general_list(r.first_pass), "own": commands.own_contacts}
    carrier = partial(recogniser, work, known, listed)
    wording = ("known" if known else "new") + "-listed" * listed
    general, own = (
        rates(rows, commands.recognitions(work, f"{kind}-{wording}", "contacts", carrier, fill)[0])
        for kind, fill in classes.items()
    )
    title = f"{len(rows)} commands, {wording}, %"
    print(f"\n| {title} | General list | Own list | Fall |\n|---|---|---|---|")
    for name, rate in general.items():
        print(f"| {name} | {rate:.1f} | {own[name]:.1f} | {1 - own[name] / rate:.0%} |", flush=True)


def cost(work, rows):
    """Three users take turns, with a decode between swaps, so no swap finds its list in place."""
    own, times = recogniser(work, True, False), {}

    def measure(step, function, *arguments):
        start, result = time.thread_time(), function(*arguments)
        times.setdefault(step, []).append(1000 * (time.thread_time() - start))
        return result

    def swap(fillers):
        with own.carrier.filled(fillers):
            pass

    lists = [commands.contact_list(commands.general_names()[k::10][:SWAPPED]) for k in range(3)]
    stored = [
        measure("`compile_filler`, once", compile_filler, own.first_pass, x).to_bytes()
        for x in lists
    ]
    for number, row in enumerate(rows[:TIMED_COMMANDS]):
        samples = soundfile.read(work / row["audio"], dtype="float32")[0]
        fillers = {
            commands.TAG: measure("`Filler.from_bytes`", Filler.from_bytes, stored[number % 3])
        }
        measure("`Carrier.filled`", swap, fillers)
        measure("recognising a command", own.recognise, samples, None, fillers)
    print(f"\n{SWAPPED:,} contacts take {len(stored[0]) / 1000:.0f} kB\n")
    print("| Step | Median CPU ms | Of a command |\n|---|---|---|")
    for step, taken in times.items():
        share = np.median(taken) / np.median(times["recognising a command"])
        print(f"| {step} | {np.median(taken):.2f} | {share:.1%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work
    rows = commands.read_rows(commands.corpus(work, "contacts"))
    for known, listed in (False, False), (True, False), (True, True):
        accuracy(work, rows, known, listed)
    with blas().limit(limits=1):
        cost(work, rows)


if __name__ == "__main__":
    main()
