from dataclasses import replace

import kaldifst
import numpy as np
import pytest

from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import build_lexicon
from alignment.language.phrases import Phrases
from alignment.search import graph_cache
from alignment.search.fillers import compile_filler
from alignment.search.graph import compose_grammar

LEXICON = build_lexicon({"a": {("A",): 1.0}, "ab": {("A", "B"): 1.0}, "abb": {("A", "B"): 1.0}})


def model(repeats=1):
    return estimate([["a", "_NAME"], ["abb"], *[["ab", "a"]] * repeats], KneserNeyOptions(order=2))


def composed(lexicon=LEXICON, lm=None, tags=("_NAME",), private=False):
    fst, *rest = compose_grammar(lexicon, lm or model(), tags, private=private)
    return [np.asarray(part).tolist() for part in (*vars(fst).values(), *rest)]


@pytest.fixture(autouse=True)
def graphs(cache, monkeypatch):
    monkeypatch.setattr(graph_cache, "MIN_ARCS", 0)
    return cache / "graphs"


def test_a_graph_is_composed_once(monkeypatch):
    expected = composed(private=True)
    assert composed() == expected
    monkeypatch.delattr(kaldifst, "compose")
    assert composed() == expected


@pytest.mark.parametrize(
    "change",
    [{"lm": model(3)}, {"tags": ()}, {"lexicon": replace(LEXICON, pauses=LEXICON.pauses / 2)}],
)
def test_another_model_or_lexicon_gets_its_own_graph(change):
    assert composed() != composed(**change) == composed(**change, private=True)


def test_a_damaged_graph_is_composed_again(graphs):
    expected = composed()
    (path,) = graphs.iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[:-9] + b"123456789")
    assert composed() == expected
    assert path.read_bytes() == whole


def test_decoding_needs_no_cache_folder(cache):
    cache.parent.write_text("a file in its way")
    assert composed() == composed(private=True)


def test_only_the_latest_graphs_are_kept_and_only_for_their_owner(graphs):
    for repeats in range(1, graph_cache.KEPT + 3):
        composed(lm=model(repeats))
    assert len(list(graphs.iterdir())) == graph_cache.KEPT
    assert graphs.stat().st_mode & 0o077 == 0


def test_a_list_of_contacts_is_not_kept(first_pass, graphs):
    compile_filler(first_pass, Phrases.of_entries(["anna", "ben"]))
    assert not graphs.exists()
