"""Kneser-Ney estimation against the textbook's recursion on dictionaries."""

import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from alignment.language.arpa import read_arpa, write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.sentences import SentenceReader
from bam.errors import InputError


def random_text(seed, size):
    rng = random.Random(seed)
    words, weights = [f"w{k}" for k in range(300)], [1 / (k + 1) for k in range(300)]
    return [rng.choices(words, weights, k=rng.randint(1, 8)) for _ in range(size)]


def naive_discounts(counts):
    n = Counter(counts)
    if all(n[k] for k in (1, 2, 3, 4)):
        y = n[1] / (n[1] + 2 * n[2])
        found = [1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]
        if min(found) > 0:
            return found
    return [0.5, 1, 1.5]


def naive_model(text, order, min_count):
    raw = Counter(
        padded[start : start + n]
        for padded in (("<s>", *words, "</s>") for words in text)
        for n in range(1, order + 1)
        for start in range(len(padded) - n + 1)
    )
    del raw["<s>",]
    preceded = Counter(gram[1:] for gram in raw)
    counts = {g: c if len(g) == order or g[0] == "<s>" else preceded[g] for g, c in raw.items()}
    discounts = [naive_discounts(c for g, c in counts.items() if len(g) == n) for n in range(6)]
    followers = defaultdict(dict)
    for gram, count in counts.items():
        cut = len(gram) > 1 and raw[gram] < min_count
        taken = count if cut else discounts[len(gram)][min(count, 3) - 1]
        followers[gram[:-1]][gram[-1]] = count, taken

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / (len(followers[()]) + 1)
        if not followers[history]:
            return lower
        total, spare = map(sum, zip(*followers[history].values(), strict=True))
        count, taken = followers[history].get(word, (0, 0))
        return (count - taken + spare * lower) / total

    def score(words):
        padded = ("<s>", *(w if (w,) in raw else "<unk>" for w in words), "</s>")
        grams = [padded[:end][-order:] for end in range(2, len(padded) + 1)]
        return sum(math.log(probability(gram[:-1], gram[-1])) for gram in grams)

    return score


@pytest.mark.parametrize("order", range(1, 6))
@pytest.mark.parametrize(("size", "min_count"), [(1, 1), (400, 1), (400, 2)])
def test_estimates_equal_the_naive_ones_and_survive_arpa(tmp_path, order, size, min_count):
    text = random_text(order, size)
    model = estimate(text, KneserNeyOptions(order, min_counts=(min_count,)))
    write_arpa(model, tmp_path / "lm.arpa")
    copy, naive = read_arpa(tmp_path / "lm.arpa"), naive_model(text, order, min_count)
    assert np.array_equal(copy.keys, model.keys)
    assert np.array_equal(copy.suffix, model.suffix)
    for words in text[:10] + random_text(99, 10):
        assert model.score(words) == pytest.approx(naive(words), abs=1e-4)
        assert copy.score(words) == pytest.approx(naive(words), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ([["yes"]], KneserNeyOptions(5)),
        ([["yes"], ["no"], []] * 50, KneserNeyOptions()),
        (random_text(0, 60), KneserNeyOptions(4, vocabulary_size=20, min_counts=(1, 2, 3))),
    ],
)
def test_every_history_sums_to_one(text, options):
    model = estimate(text, options)
    words = np.arange(len(model.words))
    for history in range(len(model.keys)):
        _, log_probs = model.advance(np.full(len(words), history), words)
        assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-5)


def test_spellings_of_a_word_are_merged_before_the_vocabulary_is_cut(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("Don’t go, go!\n\n<s> don't <UNK> stop </s>\ndon't\n", encoding="utf-8")
    model = estimate(SentenceReader().read([path]), KneserNeyOptions(vocabulary_size=2))
    assert model.words == ("<s>", "</s>", "<unk>", "don't", "go")
    assert model.score(["don't", "stop"]) == model.score(["don't", "<unk>"])


@pytest.mark.parametrize("options", [{"order": 6}, {"vocabulary_size": 0}, {"min_counts": (2, 1)}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        KneserNeyOptions(**options)


def test_a_text_without_words_is_refused():
    with pytest.raises(InputError, match="no words"):
        estimate([[]], KneserNeyOptions())
