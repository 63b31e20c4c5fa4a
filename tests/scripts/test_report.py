from html.parser import HTMLParser
from pathlib import Path
from shutil import copytree
from types import SimpleNamespace

import numpy as np
from bam_cli.report import save_details

from alignment.corpus.utterance import Corpus, Utterance
from bam.hits import count_hits
from bam.mphone import MPhone
from bam.nbest import Hypothesis, NBest, write_nbest
from bam.phones import SILENCE, StatePath
from bam.weights import Weights

HOSTILE = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_page_shows_users_words_as_text_and_needs_nothing_else(bam, made, jsonl):
    truths = {"fixed": f"a b {HOSTILE}", "broken": "c d", "same": "e"}
    said = [Utterance(name, "", f"{HOSTILE}{name}", text) for name, text in truths.items()]
    save_details(Path(), Corpus.of(said), np.array([[1, 0], [0, 3]]))
    for file, texts in {
        "test.nbest.jsonl": ("x y", "c d", "e"),
        "test.rescored.jsonl": (truths["fixed"], "c & d", "e"),
    }.items():
        lists = [NBest(n, (Hypothesis(t, 0, 0, 0),)) for n, t in zip(truths, texts, strict=True)]
        write_nbest(lists, file)
    copytree(made.model, "model")
    Weights().save("weights.json")
    jsonl("skipped.jsonl", [{"id": HOSTILE, "reason": "No audio", "output": "model"}])
    bam("report", ".")
    page = Page(Path("report.html").read_text())
    assert "script" not in page.tags
    assert not page.attributes & {"src", "href"}
    fixed, broken = page.text.split("rescoring fixed")[1].split("it broke")
    assert truths["fixed"] in fixed
    assert "c & d" in broken
    assert "No audio" in broken
    assert "75.0%" in page.text


def test_a_folder_without_a_run_is_refused(bam):
    assert "no finished run" in bam("report", ".", status=2).err


def test_hits_count_the_longest_context_that_the_model_has():
    def lookup(keys):
        mphones = map(MPhone.from_key, keys)
        counts = [m.order < 2 or m.state // 3 == 3 for m in mphones]
        return SimpleNamespace(counts=np.array(counts, int))

    store = SimpleNamespace(manifest=SimpleNamespace(order=2, word_positions=False), lookup=lookup)
    phones = np.array([2, 3, 4, SILENCE], np.int32)
    path = StatePath(phones, np.zeros_like(phones), np.ones((4, 3), np.int32))
    assert count_hits(store, [path]).tolist() == [[0, 3, 0], [0, 3, 3], [0, 0, 0]]
