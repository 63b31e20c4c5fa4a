import numpy as np
import pytest

from alignment.language.homophones import share_pauses
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import build_lexicon
from alignment.search.lattice import Route
from alignment.training.pronunciations import learn_pronunciations
from bam.phones import SILENCE, Position, StatePath

LEXICON = build_lexicon(
    {"o": {("OW",): 1}, "oh": {("OW",): 1}, "a": {("AH",): 1, ("EY",): 1}, "e": {("IY",): 1}}
)


def said(text, sounds):
    """A route of one-phone words, where `sil` is a pause."""
    phones = np.array([LEXICON.phones.index(name) for name in sounds.split()], np.int32)
    positions, durations = np.full(len(phones), Position.SINGLE), np.ones((len(phones), 3), int)
    path = StatePath(phones, positions, durations)
    return Route(LEXICON.encode(text)[1], path, np.zeros(len(phones)), 0, 0)


def test_variants_and_pauses_follow_the_alignments_and_homophones_their_counts():
    assert LEXICON.phones[SILENCE] == "sil"
    routes = 20 * [said("oh oh o a e a", "OW OW OW sil EY IY sil EY")]
    learned = learn_pronunciations(LEXICON, routes)
    o, oh, a, e = LEXICON.ids(["o", "oh", "a", "e"])
    assert learned.pauses[oh] < learned.pauses[a] < learned.pauses[o] == learned.pauses[e]
    own = np.split(learned.log_probs, learned.word_offsets[1:-1])
    assert np.allclose(np.exp(own[a]), [1 / 41, 1])
    assert -0.1 < own[o][0] < own[oh][0] == own[e][0] == 0


@pytest.mark.parametrize(("text", "tied"), [("o oh e", True), ("o o oh e", False)])
def test_homophones_pause_alike_only_where_the_language_model_has_a_tie(text, tied):
    learned = learn_pronunciations(LEXICON, 20 * [said("oh oh o e e", "OW OW OW sil IY sil IY")])
    lm = estimate([text.split()], KneserNeyOptions(order=1))
    ids = learned.ids(lm.words)
    o, oh, e = words = learned.ids(["o", "oh", "e"])
    shared = share_pauses(learned, words, lm.automaton(np.where(ids, ids, -1))).pauses
    assert shared[o] == learned.pauses[oh if tied else o]
    assert shared[oh] == learned.pauses[oh] < learned.pauses[o]
    assert shared[e] == learned.pauses[e]
