import random

import kaldialign
import numpy as np
import pytest

from bam.wer import WordErrors, bootstrap, correct_words, list_errors, word_errors


def test_errors_are_told_apart_and_add_up():
    errors = word_errors(list("abcdefg"), list("axcefgh"))
    assert errors == WordErrors(7, substitutions=1, deletions=1, insertions=1)
    total = errors + word_errors(list("abc"), []) + word_errors([], ["a"])
    assert (total, total.errors, total.rate) == (WordErrors(10, 1, 4, 2), 7, 70)


def test_empty_sequences():
    assert word_errors([], []).rate == 0
    assert list_errors(["a"], []).tolist() == correct_words(["a"], []).tolist() == []
    assert correct_words([], ["a"]).tolist() == [False]


def test_correct_words_follow_the_alignment():
    assert correct_words(list("abcd"), list("xabyd")).tolist() == [False, True, True, False, True]


@pytest.mark.parametrize("seed", range(30))
def test_list_errors_equal_kaldis_edit_distances(seed):
    rng = random.Random(seed)
    reference = rng.choices("abc", k=seed)
    hypotheses = [rng.choices("abcd", k=rng.randrange(12)) for _ in range(rng.randint(1, 9))]
    pairs = [kaldialign.align(reference, words, "*") for words in hypotheses]
    expected = [sum(a != b for a, b in aligned) for aligned in pairs]
    assert list_errors(reference, hypotheses).tolist() == expected
    assert [word_errors(reference, words).errors for words in hypotheses] == expected


def test_the_bootstrap_agrees_with_drawing_utterances_one_by_one():
    rng = np.random.default_rng(1)
    words = rng.integers(1, 30, 300)
    errors = rng.binomial(words, 0.2)
    draws = rng.integers(300, size=(4000, 300))
    rates = 100 * errors[draws].sum(axis=1) / words[draws].sum(axis=1)
    assert bootstrap(errors, words) == pytest.approx(np.percentile(rates, [2.5, 97.5]), abs=0.12)
