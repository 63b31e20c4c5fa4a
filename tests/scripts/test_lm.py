import json

import pytest
from bam_cli.main import main

from alignment.language.arpa import read_arpa


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tagged_text_gives_a_carrier_and_a_list(tmp_path):
    (tmp_path / "t").write_text("call [name : Anna Lee] at [time : ten]\ntext [name: Bo]\n")
    assert main(["lm", "t", "--classes", "name", "-o", "c.arpa"]) == 0
    assert set(read_arpa("c.arpa").words[3:]) == {"call", "text", "_NAME", "at", "ten"}
    assert (tmp_path / "c.arpa.classes/_NAME.list").read_text() == "Anna Lee\nBo\n"
    assert main(["lm", "t", "--classes", "place", "-o", "d.arpa"]) == 2


def test_confident_recognitions_adapt_a_model(tmp_path):
    lists = [
        {"id": text, "confidence": sure, "hypotheses": [{"text": text, "am": 0, "lm": 0}]}
        for text, sure in (("play jazz", 0.9), ("play more jazz", 0.95), ("pay gas", 0.3))
    ]
    (tmp_path / "heard.jsonl").write_text("\n".join(map(json.dumps, lists)))
    (tmp_path / "general").write_text("play ball\nmore tea\njazz hands\n")
    (tmp_path / "held").write_text("play jazz\nmore tea\n")
    assert main(["lm", "general", "-o", "general.arpa"]) == 0
    mixing = ["--mix", "general.arpa", "--held-out", "held"]
    assert main(["lm", "heard.jsonl", *mixing, "-o", "mixed.arpa"]) == 0
    general, mixed = read_arpa("general.arpa"), read_arpa("mixed.arpa")
    assert set(mixed.words) == set(general.words)
    assert mixed.score(["play", "jazz"]) > general.score(["play", "jazz"]) + 1
