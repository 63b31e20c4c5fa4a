"""Arbitration, on made-up lists in which the confidences alone say nothing."""

import json
import random
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from bam_cli.main import main

from assistant.arbitration import baselines, network, training
from assistant.arbitration.arbiter import Arbiter
from assistant.arbitration.encoding import Encoder
from assistant.arbitration.evaluation import evaluate, rates
from assistant.arbitration.nlu import Meaning, train_nlu
from assistant.arbitration.options import ArbiterOptions, Method, Ties
from assistant.arbitration.requests import Request, Result, read_requests, with_corpus
from bam.errors import InputError
from bam.nbest import Hypothesis, NBest, read_nbest

KINDS = [
    # What is said, what each side hears, and the corpus's fields.
    ("call {0}", "call {0}", "call {1}", {"domain": "phone", "tagged": "call [person : {0}]"}),
    ("play {0}", "play {1}", "play {0}", {"domain": "music", "action": "play"}),
    ("stop it", "stop it", "stop it", {"domain": "music", "action": "stop"}),
    ("take {0}", "take {0}", "take {1}", {"domain": "menu", "context": ["home", "contacts"]}),
    ("take {0}", "take {1}", "take {0}", {"domain": "menu", "context": "home search"}),
]


def listed(name, text, confidence=0.5):
    return NBest(name, (Hypothesis(text, -100.0, -5.0),), confidence)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def read(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture(scope="module", autouse=True)
def small_models():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "NETWORKS", 1)
        patch.setattr(network, "MAX_ROUNDS", 4)
        patch.setattr(baselines, "TREES", 10)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("arbitration"), random.Random(0)
    files = {name: [] for name in ("train", "test", "embedded", "cloud")}
    for number in range(500):
        names = ["".join(rng.choices("aeiklmnost", k=6)) for _ in range(2)]
        *texts, fields = KINDS[number % len(KINDS)]
        said, *heard = (text.format(*names) for text in texts)
        row = {"id": f"u{number}", "text": said, "speaker": number // 20, **fields}
        files["train" if number < 400 else "test"].append(row)
        for side, text in zip(("embedded", "cloud"), heard, strict=True):
            hypotheses = [{"text": text, "am": -100, "lm": -5}]
            files[side].append(
                {"id": row["id"], "hypotheses": hypotheses, "confidence": rng.random()}
            )
    for name, rows in files.items():
        write(folder / f"{name}.jsonl", rows)
    return folder


@pytest.fixture(scope="module")
def parts(folder):
    requests = read_requests(folder / "embedded.jsonl", folder / "cloud.jsonl")
    return [with_corpus(requests, folder / f"{part}.jsonl") for part in ("train", "test")]


@pytest.fixture(scope="module")
def arbiter(parts, folder):
    training.train_arbiter(parts[0], options=ArbiterOptions(budget=3)).save(folder / "arbiter")
    return Arbiter.load(folder / "arbiter")


@pytest.fixture(scope="module")
def understood(parts, arbiter):
    return *training.hold_out(arbiter.understood(parts[0])), arbiter.understood(parts[1])


@pytest.fixture
def bam(folder, arbiter, tmp_path, monkeypatch, capsys):
    """`bam arbitrate` on copies of the files."""
    for path in folder.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    monkeypatch.chdir(tmp_path)

    def call(verb, options, status=0):
        returned = main(["arbitrate", verb, "embedded.jsonl", "cloud.jsonl", *options.split()])
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed.out + printed.err

    return call


def test_words_and_context_decide_what_confidence_cannot(arbiter, understood):
    train, dev, test = understood
    found = evaluate(arbiter, test)
    assert [found.rates[way].wer for way in ("embedded", "cloud", "arbiter")] == [20, 20, 0]
    assert found.intent_accuracy == 100
    blind = training.train_judge(train, dev, ArbiterOptions(features="confidence"))
    assert rates(test, blind.margins(test) > 0).cer > 30


def test_single_decisions_are_those_of_the_batch(arbiter, parts):
    test = parts[1][:20]
    sides = [(r.embedded.nbest, r.cloud.nbest, r.context) for r in test]
    assert [arbiter.prefers_cloud(*one) for one in sides] == [False, True, False, False, True] * 4
    assert [arbiter.short_circuits(e, context) for e, _, context in sides] == [*arbiter.skips(test)]


def test_the_safe_requests_skip_the_wait(arbiter, parts):
    found = evaluate(arbiter, parts[1])
    assert 60 <= found.skipped <= 60 + found.false_positives <= 65


def test_words_beat_none_and_equal_words_keep_the_users_spelling(arbiter):
    nothing, call, play = NBest("", ()), listed("", "call zed"), listed("", "play Zed")
    assert arbiter.prefers_cloud(nothing, call)
    assert arbiter.prefers_cloud(play, listed("", "play zod"))
    assert not arbiter.prefers_cloud(play, listed("", "play zed."))
    assert not arbiter.prefers_cloud(play, nothing)
    assert not replace(arbiter, threshold=1e9).short_circuits(nothing)


def test_missing_or_huge_scores_leave_the_decision_to_the_words(arbiter):
    for scores in {"am": None, "lm": None, "total": 3.0}, {"am": -1e38, "lm": 1e38}:
        call, play = (NBest("", (Hypothesis(f"{w} zed", **scores),)) for w in ("call", "play"))
        assert arbiter.prefers_cloud(play, listed("", "play zod"))
        assert not arbiter.prefers_cloud(call, listed("", "call zod"))


def test_a_threshold_keeps_to_its_budget_on_new_requests_as_often_as_promised():
    rng, kept = np.random.default_rng(0), []
    for _ in range(300):
        margins = rng.random(2000)
        threshold = training.choose_threshold(margins, rng.random(2000) < margins, 0.3)
        kept.append(threshold**2 / 2)  # the true rate: ∫ m dm
    assert np.mean(np.array(kept) <= 0.003) >= training.ASSURANCE
    assert np.mean(kept) > 0.0015
    assert training.choose_threshold(margins[:500], margins[:500] > 0.5, 0.3) is None
    assert training.choose_threshold(margins, margins > 0.5, 0) is None


def test_the_four_targets_differ_only_on_ties():
    found = [training.targets(np.array([-2, 0, 1]), ties).tolist() for ties in get_args(Ties)[:3]]
    assert found == [[0, 0, 1], [0, 1, 1], [0, 1, 2]]


@pytest.mark.parametrize("method", ["network", "logistic"])
@pytest.mark.parametrize("ties", get_args(Ties))
def test_every_target_is_learned(understood, method, ties):
    train, dev, test = understood
    cloud = training.train_judge(train, dev, ArbiterOptions(method, ties=ties)).margins(test) > 0
    assert rates(test, cloud).wer == 0
    if ties in ("embedded", "cloud"):
        assert set(cloud[training.gains(test) == 0]) == {ties == "cloud"}


@pytest.fixture(scope="module")
def examples(understood):
    """With random labels and weights."""
    rng, inputs = np.random.default_rng(0), Encoder.fit(understood[2], "words", True, True)[1]
    return network.Examples(inputs, rng.integers(2, size=100), rng.uniform(1, 3, 100))


@pytest.mark.parametrize("method", get_args(Method)[1:])
def test_a_saved_baseline_scores_as_scikit_learn_does(arbiter, examples, method, tmp_path):
    seen = examples.take(np.arange(70))
    judge = replace(arbiter.selector, members=(baselines.train_baseline(method, seen),))
    replace(arbiter, selector=judge).save(tmp_path / "arbiter")
    (ours,) = Arbiter.load(tmp_path / "arbiter").selector.members
    x = baselines.table(examples.inputs, ours.columns)
    theirs = baselines.make_estimator(method).fit(x[:70], seen.labels, sample_weight=seen.weights)
    if method == "bayes":
        expected = np.diff(theirs.predict_joint_log_proba(x))[:, 0]
    elif method == "forest":
        expected = theirs.predict_proba(x)[:, 1] - 0.5
    else:
        expected = theirs.decision_function(x)
    np.testing.assert_allclose(ours.margins(examples.inputs), expected, atol=1e-3)


def test_gradients_match_finite_differences(examples):
    rng = np.random.default_rng(1)
    trained = network.train_network(examples, examples, 3, 0)
    point = [array.astype(float) for array in vars(trained).values()]
    for k, gradient in enumerate(network.Network(*point).gradients(examples)):
        step = 1e-7 * rng.standard_normal(gradient.shape)
        up, down = (
            network.Network(*point[:k], point[k] + s, *point[k + 1 :]).loss(examples)
            for s in (step, -step)
        )
        assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=1e-4, abs=0)


def test_the_classifier_finds_domain_action_and_entities_around_new_words(arbiter):
    assert arbiter.nlu.understand("Call Zebedee!") == Meaning("phone", "", ("person",))
    assert arbiter.nlu.understand("play zebedee") == Meaning("music", "play")
    assert train_nlu([]).understand("stop") == Meaning()
    assert train_nlu([("go", Meaning("a", "b"), "me")]).understand("") == Meaning("a", "b")


def test_a_word_of_one_speaker_stays_out_of_the_model(understood, arbiter, tmp_path):
    said = [Result(listed(str(i), "call zebedee"), Meaning("phone")) for i in range(10)]
    own = [
        Request(r, r, "", r.nbest.text, Meaning("phone", str(i)), "me") for i, r in enumerate(said)
    ]
    training.train_arbiter(understood[0] + own, understood[1]).save(tmp_path / "arbiter")
    assert b"zebedee" not in (tmp_path / "arbiter").read_bytes()
    assert b"call" in (tmp_path / "arbiter").read_bytes()


def test_held_out_speakers_are_new_and_one_speaker_is_still_split(parts):
    train, dev = training.hold_out(parts[0])
    assert len(dev) == 100
    assert {r.speaker for r in train}.isdisjoint(r.speaker for r in dev)
    assert [*map(len, training.hold_out([replace(r, speaker="a") for r in parts[0]]))] == [300, 100]


def test_the_verbs_train_evaluate_and_apply(bam):
    assert "always wait" in bam("train", "--corpus train.jsonl --dev test.jsonl -o new")
    found = json.loads(bam("eval", "--corpus test.jsonl --arbiter new --json"))
    assert (found["rates"]["arbiter"]["wer"], found["skipped"]) == (0, 0)
    assert "oracle" in bam("eval", "--corpus test.jsonl --arbiter arbiter")
    bam("apply", "--arbiter arbiter --corpus test.jsonl -o out.jsonl --no-short-circuit")
    assert [n.text for n in read_nbest("out.jsonl")] == [row["text"] for row in read("test.jsonl")]
    call, play = read("out.jsonl")[:2]
    assert (call["source"], call["domain"], call["entities"]) == ("embedded", "phone", ["person"])
    assert (play["source"], play["action"]) == ("cloud", "play")
    assert "context" in bam("apply", "--arbiter arbiter -o out.jsonl")


def test_a_recognisers_own_fields_are_used_and_teach_the_classifier(bam):
    write(Path("train.jsonl"), ({"id": r["id"], "text": r["text"]} for r in read("train.jsonl")))
    rows = [row | {"domain": row["hypotheses"][0]["text"][:4]} for row in read("embedded.jsonl")]
    write(
        Path("embedded.jsonl"), [rows[0] | {"domain": "own", "entities": {"who": "x"}}, *rows[1:]]
    )
    bam("train", "--corpus train.jsonl --method logistic -o new")
    assert Arbiter.load("new").nlu.understand("play zed").domain == "play"
    bam("apply", "--arbiter new -o out.jsonl")
    assert (read("out.jsonl")[0]["domain"], read("out.jsonl")[0]["entities"]) == ("own", ["who"])


def test_a_list_that_one_side_lacks_is_answered_by_the_other(bam):
    write(Path("cloud.jsonl"), read("cloud.jsonl")[:3:2])
    write(Path("embedded.jsonl"), read("embedded.jsonl")[1:])
    assert "1 of 500" in bam("apply", "--arbiter arbiter -o out.jsonl")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("cloud", lambda row: row | {"id": row["id"] + ".wav"}, "cloud.jsonl: No id is also in"),
        ("cloud", lambda row: row | {"confidence": 870}, "confidence 870"),
        ("train", lambda row: row | {"id": row["id"] + ".wav"}, "400 of 400 utterances have no"),
        ("train", lambda row: row | {"domain": [{}]}, 'train.jsonl:1: "domain" is not text'),
        ("train", lambda row: row | {"text": ""}, "no transcripts"),
        ("train", lambda row: row | {"text": "call"}, "is the better in 0 of"),
        ("test", lambda row: row | {"id": row["id"].replace("u4", "u3")}, "in the dev set too"),
    ],
)
def test_bad_files_are_refused_with_the_cause(bam, name, change, message):
    write(Path(f"{name}.jsonl"), [*map(change, read(f"{name}.jsonl"))])
    assert message in bam("train", "--corpus train.jsonl --dev test.jsonl -o new", status=2)
    assert not Path("new").exists()


def test_bad_options_and_damaged_arbiters_are_refused(bam):
    assert "replace an input" in bam("apply", "--arbiter arbiter -o cloud.jsonl", status=2)
    Path("arbiter").write_bytes(Path("arbiter").read_bytes()[:-8])
    assert "damaged" in bam("apply", "--arbiter arbiter -o out.jsonl", status=2)
    with pytest.raises(InputError, match="percentage"):
        ArbiterOptions(budget=float("nan"))


@pytest.mark.parametrize("train", [training.train_judge, training.train_gate])
def test_each_judge_refuses_requests_that_no_side_wins(train):
    with pytest.raises(InputError, match="until each side wins"):
        train([], [], ArbiterOptions())
