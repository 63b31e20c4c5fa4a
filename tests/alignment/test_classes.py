"""Filling the classes of a carrier graph."""

import random

import numpy as np
import pytest
from bam_cli.synthetic_language import draw_sentence

from alignment.language.phrases import Phrases
from alignment.search import classes
from alignment.search.beam import bind
from alignment.search.classes import Carrier
from alignment.search.fillers import Filler, compile_filler
from alignment.search.graph import decoding_graph
from alignment.search.lattice import Lattice
from bam.errors import InputError

RNG = random.Random(0)
NAMES = sorted({draw_sentence(RNG, "NAME")[0] for _ in range(100)})


@pytest.fixture(scope="module")
def carrier(first_pass):
    return Carrier(first_pass, Phrases.of([["_A", "now", "_B"], [NAMES[0], "_A"]]), 16.0)


@pytest.fixture(scope="module")
def fillers(first_pass):
    lists = NAMES, [NAMES[0].title()]
    stored = (compile_filler(first_pass, Phrases.of_entries(x)).to_bytes() for x in lists)
    return [Filler.from_bytes(data) for data in stored]


def test_a_filled_graph_is_bound_as_a_whole_one_whatever_was_there_before(
    first_pass, carrier, fillers
):
    for chosen in {"_A": fillers[0], "_B": fillers[1]}, {"_A": fillers[1]}, {"_B": fillers[0]}:
        with carrier.filled(chosen) as filled:
            assert filled.bound.tolist() == bind(filled.graph, first_pass.model, 16.0).tolist()
            labels = filled.graph.fst.arcs["output"][filled.regions[0].first_arc :]
            said = set(map(filled.spelling, labels[labels > 0] - 1))
            assert said == {word for filler in chosen.values() for word in filler.words}


def test_the_joins_have_every_hmm_of_the_same_sentences_without_a_class(first_pass, fillers):
    def hmms(bound):
        return {arc[2:] for arc in bound.tolist()}

    plain = Phrases.of(["now", name, "where"] for name in NAMES)
    needed = hmms(bind(decoding_graph(first_pass.lexicon, plain), first_pass.model, 16.0))
    carrier = Carrier(first_pass, Phrases.of([["now", "_A", "where"]]), 16.0)
    with carrier.filled({"_A": fillers[0]}) as filled:
        assert needed <= hmms(filled.bound)


@pytest.mark.parametrize("winner", [0, 1])
def test_a_word_in_both_carrier_and_class_is_spelled_as_the_best_path_has_it(
    carrier, fillers, winner
):
    with carrier.filled({"_A": fillers[1]}) as filled:
        words = np.int32([*carrier.lexicon.ids(NAMES[:1]), filled.regions[0].first_word])
        rivals = Lattice(
            np.int32([0, 9]), np.int32([0, 0]), np.int32([1, 1]), words=words,
            triphones=np.zeros((2, 4), np.int32), durations=np.full((2, 3), 3, np.int32),
            am=np.eye(2)[winner], lm=np.zeros(2),
        )  # fmt: skip
        lattice, spellings = filled.spelled(rivals)
    assert lattice.words.tolist() == [0, 0]
    assert spellings == [[NAMES[0], NAMES[0].title()][winner]]


def test_classes_past_the_limit_are_refused(carrier, fillers, monkeypatch):
    monkeypatch.setattr(classes, "MAX_ARCS", max(classes._Ends.of(fillers[0].graph, NAMES)))
    with carrier.filled({"_B": fillers[0]}) as filled:
        assert len(filled.regions) == 1
    with pytest.raises(InputError, match="With _A"), carrier.filled({"_A": fillers[0]}):
        pass
