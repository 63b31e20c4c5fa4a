"""`bam adapt` on corpora of synthetic speech. The service's tests take it through a log."""

import json

import pytest
from bam_cli.main import main

from alignment.corpus.reading import read_corpus
from assistant import adapting
from assistant.user_store import UserStore
from bam.nbest import Hypothesis, NBest, write_nbest


@pytest.fixture
def adapt(speech, first_pass, tmp_path, capsys):
    """Runs the verb on two speakers."""
    first_pass.save(tmp_path / "first.h5")
    said = read_corpus(speech.test).utterances
    lines = [json.dumps(vars(u)) for u in said if u.speaker.endswith(("00", "01"))]
    (corpus := tmp_path / "two.jsonl").write_text("\n".join(lines))

    def run(*options, status=0):
        own = ["--first-pass", tmp_path / "first.h5", "-o", tmp_path / "users", "--jobs", 1]
        assert main(list(map(str, ["adapt", corpus, *own, *options]))) == status
        out, error = capsys.readouterr()
        return json.loads(out) if "--json" in options else out + error

    return run


def test_transcripts_give_profiles_once(adapt, tmp_path):
    outcomes, store = adapt("--json", "--method", "diagonal"), UserStore(tmp_path / "users")
    assert len(outcomes) == 2 and any(one["published"] for one in outcomes)
    for one in outcomes:
        profile = store.profile(one["user"])
        assert one["transcribed"] == one["utterances"]
        assert one["published"] == bool(profile) == (one["gain"] > 0.02)
        assert not profile or profile.method == "diagonal"
    assert "Published 0 of 2" in adapt("--method", "diagonal")


def test_speech_without_text_is_decoded_or_refused(adapt, speech):
    assert "--nbest, or decode them with --lm" in adapt("--unsupervised", status=2)
    outcomes = adapt("--unsupervised", "--lm", speech.lm, "--json")
    assert any(one["published"] for one in outcomes)
    assert not any(one["transcribed"] for one in outcomes)


@pytest.mark.parametrize("confidence", [0.0, None])
def test_given_recognitions_count_by_their_confidence(adapt, speech, tmp_path, confidence):
    utterances = read_corpus(speech.test).utterances
    lists = (NBest(u.id, (Hypothesis(u.text, 0.0, 0.0),), confidence) for u in utterances)
    write_nbest(lists, tmp_path / "lists.jsonl")
    outcomes = adapt("--unsupervised", "--nbest", tmp_path / "lists.jsonl", "--json")
    assert any(one["published"] for one in outcomes) == (confidence is None)


def test_only_the_last_half_hour_is_read(adapt, monkeypatch):
    monkeypatch.setattr(adapting, "MAX_FRAMES", 1)
    assert [one["utterances"] for one in adapt("--json")] == [1, 1]
