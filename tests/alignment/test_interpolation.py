import random

import numpy as np
import pytest

from alignment.language.interpolation import fit_weights, interpolate
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from bam.errors import InputError


def sentences(letters, count, seed):
    rng = random.Random(seed)
    odds = [2.0**-k for k in range(len(letters))]
    return [rng.choices(letters, odds, k=rng.randint(1, 6)) for _ in range(count)]


MODELS = [
    estimate(sentences("abcde", 60, 0), KneserNeyOptions(order=3)),
    estimate(sentences("gfedc", 60, 1), KneserNeyOptions(order=2)),
]


def probabilities(model, words):
    """Of each word after those before it, one step at a time."""
    node, found = np.zeros(1, np.int64), []
    for word in words:
        if word in model.words:
            node, log_prob = model.advance(node, np.array([model.words.index(word)]))
        else:
            node, log_prob = np.zeros(1, np.int64), [-np.inf]
        found.append(np.exp(log_prob[0]))
    return found


@pytest.mark.parametrize("kind", ["linear", "map"])
def test_every_ngram_has_the_probability_of_the_equation(kind):
    mixed = interpolate(MODELS, [0.3, 0.7], kind)
    for row in [*mixed.ngrams(2), *mixed.ngrams(3)]:
        words = [mixed.words[word] for word in row]
        each = np.array([probabilities(model, words) for model in MODELS])
        trust = np.array([0.3, 0.7])
        if kind == "map":
            trust *= np.maximum(each[:, :-1], np.exp(-25)).prod(axis=1)
        expected = trust @ each[:, -1] / trust.sum()
        assert probabilities(mixed, words)[-1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["linear", "map"])
def test_the_words_after_any_history_sum_to_one(kind):
    mixed = interpolate(MODELS, [0.5, 0.5], kind)
    for history in ["", "a", "g", "ab", "gf", "ag", "ed"]:
        total = sum(probabilities(mixed, [*history, word])[-1] for word in mixed.words)
        assert total == pytest.approx(1, abs=1e-4)


def test_fitted_weights_follow_the_held_out_text():
    weights, perplexity = fit_weights(MODELS, sentences("abcde", 80, 2) + sentences("gfedc", 20, 3))
    assert weights[0] == pytest.approx(0.8, abs=0.1)
    assert 1 < perplexity < 8


def test_map_fits_sentences_of_two_domains_better_than_linear():
    text = sentences("abcde", 50, 2) + sentences("gfedc", 50, 3)
    assert fit_weights(MODELS, text, "map")[1] < 0.9 * fit_weights(MODELS, text, "linear")[1]


def test_no_held_out_text_is_refused():
    with pytest.raises(InputError, match="held-out"):
        fit_weights(MODELS, [])
