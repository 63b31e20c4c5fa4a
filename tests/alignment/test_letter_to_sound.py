"""The lexicons here are synthetic, made by spelling rules that the model has to discover."""

import math
import random
import re
from itertools import product

import numpy as np
import pytest

from alignment.language.letter_alignment import _posteriors
from alignment.language.letter_to_sound import learn_letter_to_sound
from alignment.language.lexicon import UNKNOWN, build_lexicon
from alignment.language.vocabulary import Vocabulary
from bam.errors import InputError


def latin(word):
    """A digraph, a letter with two phones, a context rule and a silent last letter."""
    for pattern, phones in [("sh", "S"), ("x", "ks"), ("c(?=[ei])", "s"), ("c", "k"), ("e$", "")]:
        word = re.sub(pattern, phones, word)
    return tuple(word)


def syllabary(word):
    return tuple(
        "".join({"き": "ki", "ん": "n", "中": "zong", "天": "tjan"}[sign] for sign in word)
    )


LATIN = ["".join(pair) for pair in product(["sh", *"cxstm"], "aeio")]


def words_of(syllables):
    rng = random.Random(0)
    return list(
        dict.fromkeys("".join(rng.choices(syllables, k=rng.randint(2, 5))) for _ in range(900))
    )


def lexicon_of(words, rule):
    return build_lexicon({word: {rule(word): 1.0} for word in words})


@pytest.mark.parametrize(("syllables", "rule"), [(LATIN, latin), ("きん中天", syllabary)])
def test_spelling_rules_carry_over_to_unseen_words(syllables, rule):
    words = words_of(syllables)
    model = learn_letter_to_sound(lexicon_of(words[:-50], rule))
    likeliest = {word: max(own, key=own.get) for word, own in model.pronounce(words[-50:]).items()}
    assert likeliest == {word: rule(word) for word in words[-50:]}


def test_a_spelling_that_leaves_the_sound_open_keeps_each_likely_guess():
    def rule(word):
        return tuple("G" if c == "q" and rng.random() < 0.4 else c.upper() for c in word)

    rng, words = random.Random(0), words_of(["ma", "qi", "to", "nu", "le"])
    guesses = learn_letter_to_sound(lexicon_of(words[1:], rule)).pronounce(["nuqi", "nuto"])
    assert set(guesses["nuqi"]) == {tuple("NUQI"), tuple("NUGI")}
    assert guesses["nuto"] == {tuple("NUTO"): 1}


def complete_lexicon(lexicon, words):
    return Vocabulary(lexicon, "predict").covering(words)


def test_completing_adds_only_what_is_missing_and_can_be_said():
    lexicon = lexicon_of(words_of(LATIN), latin)
    wanted = [lexicon.words[5].upper(), "Shácixomatoma", "日本", "7", "[moo]", "...", "ma" * 99]
    completed = complete_lexicon(lexicon, wanted)
    assert completed.words == (*lexicon.words, "Shácixomatoma")
    assert completed.pronunciations(len(lexicon.words)) == [latin("shacixomatoma")]
    assert list(completed.ids(wanted)[2:]) == 5 * [UNKNOWN]


def test_a_lexicon_of_one_word_is_enough_but_none_is_not():
    assert complete_lexicon(lexicon_of(["ma"], latin), ["am"]).words[1:] == ("ma", "am")
    with pytest.raises(InputError, match="no words to learn"):
        complete_lexicon(build_lexicon({}), ["am"])


def test_posteriors_match_a_sum_over_all_paths():
    letters, phones = 4, 5
    arcs = np.random.default_rng(0).random((letters, 3, phones + 1, 1))
    expected = np.zeros_like(arcs)
    for lengths in product(range(3), repeat=letters):
        if sum(lengths) == phones:
            path = (range(letters), lengths, np.cumsum(lengths) - lengths, 0)
            expected[path] += math.prod(arcs[path])
    np.testing.assert_allclose(_posteriors(arcs), expected / expected[0].sum())
