import math

import numpy as np
import pytest

from alignment.language.phrases import Phrases, read_grammar
from alignment.language.spelling import split_words
from alignment.language.tags import split_tagged
from bam.errors import InputError


def grammar(tmp_path, text):
    (tmp_path / "g.grammar").write_text(text)
    return read_grammar(tmp_path / "g.grammar")


def test_a_grammar_has_choices_optional_parts_and_tags(tmp_path):
    found = grammar(tmp_path, "# calls\n(call | dial) _NAME [at (home|work)]\n\nStop!")
    ends = [(), ("at", "home"), ("at", "work")]
    calls = {(verb, "_NAME", *end) for verb in ("call", "dial") for end in ends}
    assert set(found.counts) == calls | {("Stop",)}


@pytest.mark.parametrize("line", ["(a | b", "a ]", "(a]", "(" * 5000, "(a|b|c|d) " * 50])
def test_a_bad_or_huge_pattern_is_refused_with_its_line(tmp_path, line):
    with pytest.raises(InputError, match=r"g\.grammar:2:"):
        grammar(tmp_path, f"a\n{line}\n")


def test_list_entries_are_plain_text():
    assert set(Phrases.of_entries(["Anna (work | home)", " "]).counts) == {("Anna", "work", "home")}


def test_the_automaton_gives_each_phrase_its_share_and_joins_equal_futures():
    phrases = Phrases.of(map(str.split, ["a x", "a x", "b x", "a", "c y"]))
    labels = np.array([0, 1, -1, 3, 4], np.int32)  # c is dropped
    automaton = phrases.automaton(labels)

    def probability(*words):
        state, cost = automaton.start, 0.0
        for word in words:
            (arc,) = np.flatnonzero((automaton.source == state) & (automaton.label == word))
            state, cost = automaton.target[arc], cost + automaton.cost[arc]
        return math.exp(-cost - automaton.final_cost[state])

    found = [probability(0, 3), probability(1, 3), probability(0), probability(1)]
    assert found == pytest.approx([0.5, 0.25, 0.25, 0])
    assert len(automaton.final_cost) == 4


def test_tagged_text_splits_into_carrier_and_classes():
    text = "Call [person : Anna Lee] at [time : ten], [noise] or _PLACE"
    carrier, fills = split_tagged(text, {"_PERSON"}, split_words)
    assert carrier == ["Call", "_PERSON", "at", "ten", "[noise]", "or", "_PLACE"]
    assert fills == [("_PERSON", ["Anna", "Lee"])]
