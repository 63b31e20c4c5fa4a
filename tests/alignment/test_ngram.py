"""N-gram models, their automata and their ARPA files, against dictionaries."""

import gzip
import math
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from alignment.language.arpa import read_arpa, write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from bam.errors import InputError

CLEAN = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-0.7\t</s>
-0.4\tcafé\t-0.25
-0.6\tb\t-0.125

\\2-grams:
-0.1\t<s> café
-0.2\tcafé b

\\end\\
"""
LN10 = math.log(10)


def load(tmp_path, text):
    (tmp_path / "lm.arpa").write_text(text, encoding="utf-8")
    return read_arpa(tmp_path / "lm.arpa")


def random_table(seed):
    """N-grams in no order, with holes among their prefixes, suffixes and back-off weights."""
    rng = random.Random(seed)
    order = 1 + seed % 5
    grams = {(word,) for word in ["<s>", "</s>", *"abc"]}
    for length in range(2, order + 1):
        for _ in range(12):
            inner = rng.choices("abc", k=length - 2)
            grams.add((rng.choice(["<s>", *"abc"]), *inner, rng.choice(["</s>", *"abc"])))
    shuffled = rng.sample(sorted(grams), len(grams))
    return order, {g: (-rng.random(), rng.choice([0, rng.uniform(-1, 0.3)])) for g in shuffled}


def as_arpa(order, table):
    lines = ["\\data\\"]
    lines += [f"ngram {n}={sum(len(g) == n for g in table)}" for n in range(1, order + 1)]
    for n in range(1, order + 1):
        lines.append(f"\\{n}-grams:")
        lines += [f"{p} {' '.join(g)} {b or ''}" for g, (p, b) in table.items() if len(g) == n]
    return "\n".join([*lines, "\\end\\"])


def naive_score(order, table, words):
    def conditional(gram):
        if gram in table:
            return table[gram][0]
        return table.get(gram[:-1], (0, 0))[1] + conditional(gram[1:])

    padded = ("<s>", *words, "</s>")
    return LN10 * sum(conditional(padded[:end][-order:]) for end in range(2, len(padded) + 1))


def walk(automaton, labels):
    """The log-probability of the labels, backing off only where a state has no arc."""
    state, cost = automaton.start, 0.0
    for label in [*labels, None]:
        while True:
            if state < 0:
                return -math.inf
            if label is None and np.isfinite(automaton.final_cost[state]):
                cost += automaton.final_cost[state]
                break
            arcs = np.flatnonzero((automaton.source == state) & (automaton.label == label))
            if len(arcs):
                state, cost = automaton.target[arcs[0]], cost + automaton.cost[arcs[0]]
                break
            state, cost = automaton.backoff[state], cost + automaton.backoff_cost[state]
    return -cost


def sentences(seed, words):
    rng = random.Random(seed)
    return [rng.choices(words, k=rng.randrange(8)) for _ in range(15)]


@pytest.mark.parametrize("seed", range(20))
def test_random_models_score_as_a_dictionary_does_and_survive_writing(tmp_path, seed):
    order, table = random_table(seed)
    model = load(tmp_path, as_arpa(order, table))
    path = tmp_path / ("copy.arpa.gz" if seed % 2 else "copy.arpa")
    write_arpa(model, path)
    copy = read_arpa(path)
    assert model.order == copy.order == order
    for words in sentences(seed, "abc"):
        expected = pytest.approx(naive_score(order, table, words), abs=1e-4)
        assert model.score(words) == expected
        assert copy.score(words) == expected


@pytest.mark.parametrize("seed", range(20))
def test_the_automaton_scores_as_the_model_does_without_the_dropped_word(tmp_path, seed):
    order, table = random_table(seed)
    model = load(tmp_path, as_arpa(order, table))
    labels = {"a": 7, "b": 0, "c": -1, "<s>": seed % 2 - 1, "</s>": seed % 3 - 1}
    automaton = model.automaton(np.array([labels[word] for word in model.words], np.int32))
    for words in sentences(seed, "ab"):
        found = walk(automaton, [labels[word] for word in words])
        assert found == pytest.approx(naive_score(order, table, words), abs=1e-4)

    arcs = list(zip(automaton.source.tolist(), automaton.label.tolist(), strict=True))
    assert arcs == sorted(set(arcs))
    assert set(automaton.label) == {0, 7}
    assert (automaton.backoff < np.arange(len(automaton.backoff))).all()
    busy = {*automaton.source, *np.flatnonzero(np.isfinite(automaton.final_cost)), automaton.start}
    assert busy == set(range(len(automaton.backoff)))


def test_kaldi_reads_a_written_model_as_the_same_automaton(tmp_path):
    model = estimate(sentences(0, "abcd"), KneserNeyOptions())
    write_arpa(model, tmp_path / "lm.arpa")
    command = [sys.executable, "-m", "kaldilm", "--disambig-symbol=#0", tmp_path / "lm.arpa"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    arcs = [row for row in map(str.split, text.splitlines()) if len(row) == 5]
    labels = 2 + np.arange(len(model.words), dtype=np.int32)  # after Kaldi's <eps> and #0
    automaton = model.automaton(labels)
    for label in labels:
        theirs = sorted(float(row[4]) for row in arcs if int(row[2]) == label)
        assert sorted(automaton.cost[automaton.label == label]) == pytest.approx(theirs, abs=1e-4)


def test_minus_99_makes_no_arc_and_no_backoff(tmp_path):
    model = load(tmp_path, CLEAN.replace("-0.25", "-99").replace("-0.6", "-99.000"))
    automaton = model.automaton(np.arange(4, dtype=np.int32))
    assert len(automaton.cost) == 3
    assert automaton.backoff.tolist() == [-1, 0, -1]
    assert walk(automaton, [2]) == model.score(["café"]) == -math.inf
    assert walk(automaton, [2, 3]) == pytest.approx(-1.125 * LN10)


def test_an_unknown_word_is_unk_or_impossible(tmp_path):
    assert load(tmp_path, CLEAN).score(["zebra"]) == -math.inf
    model = load(tmp_path, CLEAN.replace("-0.7", "-2 <UNK>\n-0.7"))
    assert model.score(["zebra"]) == pytest.approx(-3.2 * LN10)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "Begins at the mark: \\data\\\n\\1-grams:\np_1 wd_1\n\n" + CLEAN + "trailing prose",
        "\ufeff" + CLEAN.replace("\n", " \r\n").rstrip(),
        CLEAN.replace("\t", "\u00a0"),
        CLEAN.replace("s>", "S>"),
        CLEAN.replace("-0.2\t", "-0.2\tcafé b\n\n-0.2\t"),
        CLEAN.replace("\\end", "\\3-grams:\n\\end"),
    ],
)
def test_forms_of_one_file_score_alike(tmp_path, text):
    assert load(tmp_path, text).score(["café", "b"]) == pytest.approx(-1.125 * LN10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "no .data"),
        ("\\end\\", "", "stops before"),
        ("-0.4", "nan", ":8: This is not a 1-gram"),
        ("-0.25", "-0,25", ":8: This is not a 1-gram"),
        ("-0.1\t<s> café", "-0.1 café", ":12: This is not a 2-gram"),
        ("\\2-grams", "\\3-grams", ":11: Expected .2-grams"),
        ("</s>", "c", "no </s>"),
    ],
)
def test_a_bad_file_is_refused_by_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CLEAN.replace(old, new))


def test_gzip_and_other_encodings(tmp_path):
    path = tmp_path / "lm.arpa.gz"
    path.write_bytes(gzip.compress(CLEAN.encode("latin-1")))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_arpa(path)
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert "café" in read_arpa(path).words


@pytest.mark.skipif("BAM_DATA" not in os.environ, reason="BAM_DATA is not set")
def test_an4_is_a_loop_over_its_words():
    model = read_arpa(Path(os.environ["BAM_DATA"], "an4/etc/an4.lm"))
    automaton = model.automaton(np.arange(len(model.words), dtype=np.int32))
    assert (len(automaton.backoff), len(automaton.cost)) == (2, 105)
    assert model.score(["A", "B"]) == pytest.approx(-3 * 2.0253 * LN10)
