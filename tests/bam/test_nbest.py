import json
import random

import numpy as np
import pytest

from bam.errors import InputError
from bam.nbest import MAX_HYPOTHESES, MAX_WORDS, Hypothesis, NBest, read_nbest, write_nbest

GUESS = {"text": "a b", "am": -1.5, "lm": -2}


def line(*hypotheses, **fields):
    return json.dumps({"id": "u", "hypotheses": hypotheses} | fields)


def load(tmp_path, text):
    (tmp_path / "lists.jsonl").write_text(text, encoding="utf-8")
    return list(read_nbest(tmp_path / "lists.jsonl"))


def random_list(rng, name):
    def maybe():
        return rng.choice([None, rng.uniform(-1e4, 0)])

    one_score, hypotheses = rng.random() < 0.5, []
    for _ in range(rng.randrange(4)):
        text = "".join(rng.choices('ab é"\\\n\u2028😀', k=rng.randrange(9)))
        am, lm, total = (None, None, -rng.random()) if one_score else (-rng.random(), 0.0, None)
        hypotheses.append(Hypothesis(text, am, lm, maybe(), maybe(), total))
    each = tuple(rng.random() for _ in NBest(name, tuple(hypotheses)).text.split())
    return NBest(name, tuple(hypotheses), *rng.choice([(), (rng.random(), each)]))


@pytest.mark.parametrize("name", ["lists.jsonl", "lists.jsonl.gz"])
def test_random_lists_are_read_as_they_were_written(tmp_path, name):
    rng = random.Random(0)
    lists = [random_list(rng, f"é {k}") for k in range(300)]
    write_nbest(lists, tmp_path / name)
    assert list(read_nbest(tmp_path / name)) == lists


def test_absent_fields_are_left_out_and_numpy_scores_are_numbers(tmp_path):
    write_nbest([NBest("u", (Hypothesis("a b", np.float32(-1.5), -2),))], tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == line(GUESS) + "\n"


def test_a_lone_score_is_the_total(tmp_path):
    [nbest] = load(tmp_path, line({"text": "Hello.", "score": -0.25, "tokens": []}, id=7))
    assert nbest == NBest("7", (Hypothesis("Hello.", None, None, total=-0.25),))


def test_windows_files_read_the_same(tmp_path):
    assert load(tmp_path, f"\ufeff{line(GUESS)}\r\n \r\n") == load(tmp_path, line(GUESS))


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="no lists"):
        load(tmp_path, "\n")


BAD_LINES = {
    "not JSON": line(GUESS)[:-3],
    "not JSON .*Stack overflow": "[" * 100_000,
    "no list": "[]",
    "line 1 too": line(id="first"),
    '"id" is missing': line(id=None),
    "is empty": line(id=""),
    "not an object": line("a b"),
    '"text" is missing': line({"score": 0}),
    "surrogate": line(GUESS | {"text": "\ud800"}),
    '"am" is nan': line(GUESS | {"am": float("nan")}),
    '"am" is 1000': line(GUESS | {"am": 10**400}),
    '"lm" is True': line(GUESS | {"lm": True}),
    "lacks a score": line({"text": "a", "am": -1}),
    "Only some": line(GUESS, {"text": "a", "score": -1}),
    "does not match": line(GUESS, word_confidences=[0.5]),
    "version": line(version=2),
    "over 10,000": line(*[GUESS] * (MAX_HYPOTHESES + 1)),
    "over 50,000": line(GUESS | {"text": "a " * (MAX_WORDS + 1)}),
}


@pytest.mark.parametrize("message", BAD_LINES)
def test_a_bad_line_is_refused_by_number(tmp_path, message):
    with pytest.raises(InputError, match=f"lists.jsonl:2: .*{message}"):
        load(tmp_path, f"{line(id='first')}\n{BAD_LINES[message]}")
