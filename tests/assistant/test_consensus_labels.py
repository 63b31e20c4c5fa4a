import numpy as np
import pytest
from bam_cli.main import main

from assistant.consensus.answers import Answers, read_answers
from assistant.consensus.labels import METHODS, Votes, dawid_skene, merge_labels
from assistant.tables import read_table
from bam.errors import InputError


def crowd(confusions, tasks=600, prior=None):
    """Every worker labels every task by their matrix of P(given | true)."""
    rng, classes = np.random.default_rng(0), len(confusions[0])
    truth = rng.choice(classes, tasks, p=prior)
    edges = np.cumsum(confusions, axis=2)[:, truth]
    given = (rng.random((len(confusions), tasks, 1)) > edges).sum(axis=2)
    rows = [(f"t{t}", f"w{w}", str(label)) for (w, t), label in np.ndenumerate(given)]
    return Answers.of("label", rows), truth.astype(str)


def worker(accuracy, classes):
    return np.where(np.eye(classes), accuracy, (1 - accuracy) / (classes - 1))


def accuracy(answers, truth, method):
    return np.mean(merge_labels(answers, method).values == truth)


@pytest.mark.parametrize("method", ["auto", "dawid-skene"])
def test_good_workers_outweigh_more_guessers_and_are_known(method):
    skills = [0.9] * 3 + [1 / 3] * 5
    answers, truth = crowd([worker(skill, 3) for skill in skills])
    merged = merge_labels(answers, method)
    right = merged.values == truth
    assert right.mean() > 0.96 > 0.9 > accuracy(answers, truth, "majority")
    assert merged.qualities == pytest.approx(skills, abs=0.08)
    assert merged.confidences[right].mean() > merged.confidences[~right].mean()
    assert merged.confidences.mean() == pytest.approx(right.mean(), abs=0.03)


@pytest.mark.parametrize("method", ["auto", "plat", "gtic"])
def test_a_shared_bias_between_two_classes_is_corrected(method):
    answers, truth = crowd([[[0.96, 0.04], [0.5, 0.5]]] * 11)
    assert accuracy(answers, truth, method) > 0.92 > 0.8 > accuracy(answers, truth, "majority")


@pytest.mark.parametrize("method", ["auto", "gtic"])
def test_a_shared_bias_among_many_classes_is_corrected(method):
    answers, truth = crowd([[[0.94, 0.03, 0.03], [0.5, 0.47, 0.03], [0.5, 0.03, 0.47]]] * 11)
    assert accuracy(answers, truth, method) > 0.9 > 0.7 > accuracy(answers, truth, "majority")


def test_dawid_skene_matches_a_plain_loop():
    rng = np.random.default_rng(1)
    task, who = np.arange(900) // 5, rng.integers(6, size=900)
    label = np.where(rng.random(900) < 0.6, task % 3, rng.integers(3, size=900))
    votes = Votes(task, who, label)
    belief = votes.shares
    for _ in range(200):
        confusion = np.full((6, 3, 3), 1e-9)
        np.add.at(confusion, (who, label), belief[task])
        confusion /= confusion.sum(axis=1, keepdims=True)
        belief = np.tile(belief.mean(axis=0), (180, 1))
        np.multiply.at(belief, task, confusion[who, label])
        belief /= belief.sum(axis=1, keepdims=True)
    assert dawid_skene(votes) == pytest.approx(belief, abs=0.02)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("labels", ["a", "aa", "ab", "aab", "a" * 50 + "b"])
def test_undisputed_labels_stand(method, workers, labels):
    rows = [(str(t), str(w), label) for t, label in enumerate(labels) for w in range(workers)]
    assert merge_labels(Answers.of("label", rows), method).values == list(labels)


def test_too_many_classes_are_refused():
    answers = Answers.of("label", [("t", "w", str(label)) for label in range(1001)])
    with pytest.raises(InputError, match="name their column text"):
        merge_labels(answers)
    with pytest.raises(InputError, match="two classes"):
        merge_labels(crowd([worker(0.9, 3)], 20)[0], "plat")


def test_the_verb_writes_labels_confidences_and_workers(tmp_path):
    given, out, workers = (tmp_path / name for name in ("in.csv", "out.csv", "workers.csv"))
    given.write_text("Worker;Task;Label\na;=x;-1\nb;=x;-1\nc;=x;\na;y;1\na;y;1\nb;y;-1\n")
    command = ["consensus", str(given), "-o", str(out), "--method", "majority"]
    assert main(command) == 0
    assert out.read_text() == "task,label\n'=x,-1\ny,-1\n"
    assert main([*command, "--confidence", "--min-confidence=0.6", f"--workers={workers}"]) == 0
    assert out.read_text() == "task,label,confidence\n'=x,-1,1.0000\n"
    assert workers.read_text() == "worker,answers,quality\na,2,0.6250\nb,2,0.6250\n"


def test_an_accent_counts_alike_however_it_is_composed(tmp_path):
    rows = "task,worker,label\n1,zo\u00eb,caf\u00e9\n2,zoe\u0308,cafe\u0301\n"
    (tmp_path / "answers.csv").write_text(rows, encoding="utf-8")
    answers = read_answers(tmp_path / "answers.csv")
    assert (answers.workers, set(answers.values)) == (["zo\u00eb"], {"caf\u00e9"})


def test_a_row_without_its_worker_is_named(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("task,worker,label\nt,w,1\nt,,1\n")
    assert main(["consensus", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv")]) == 2
    assert "in.csv:3: The row has no worker" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "least"), [("binary", 0.709), ("multiclass", 0.766)])
def test_the_default_is_accurate_on_real_crowds(data, name, least):
    answers = read_answers(data / f"crowd/{name}-labels.csv")
    merged = dict(zip(answers.tasks, merge_labels(answers).values, strict=True))
    gold = read_table(data / f"crowd/{name}-gold.csv", ("task", "label")).rows
    assert np.mean([merged[task] == label for _, (task, label) in gold]) >= least
