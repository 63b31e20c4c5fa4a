import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from bam_cli.main import main
from scipy.sparse import csr_array
from scipy.special import kl_div
from sklearn.datasets import dump_svmlight_file

from assistant.tables import write_table
from assistant.transfer import qtl
from assistant.transfer.classifier import TextClassifier
from assistant.transfer.documents import Domain, count_words, read_domain, to_matrix
from assistant.transfer.learning import transfer_labels
from assistant.transfer.options import TransferOptions
from assistant.transfer.plsa import explain, plsa
from bam.errors import InputError

SMALL = TransferOptions(3, 3, 2, 1)
LABELS = "music", "news", "=sport"


def texts(domain, count=150, seed=0):
    """Synthetic documents. Most words of a class are the domain's own, and a few are shared."""
    rng, labels = np.random.default_rng([seed, domain]), [LABELS[n % 3] for n in range(count)]

    def word(label):
        pools = f"{label[-4:]}{domain}x", label[-4:], "any"
        return f"{rng.choice(pools, p=[0.4, 0.05, 0.55])}{rng.integers(12)}"

    return [" ".join(word(label) for _ in range(15)) for label in labels], labels


def domain(number):
    documents, labels = texts(number)
    return Domain("text", [count_words(text) for text in documents], labels)


def agreement(first, second):
    return np.mean(np.array(first) == np.array(second))


def problem(options, seed=0):
    """Random factors for two sources and two targets."""
    rng = np.random.default_rng(seed)
    dense = [rng.random((n, 25)) * (rng.random((n, 25)) < 0.3) for n in (20, 15, 30, 10)]
    memberships = [rng.dirichlet(np.ones(3), len(x)) for x in dense]
    domains = [csr_array(x, dtype=np.float32) for x in dense]
    factors = qtl.start(domains, memberships, options)
    for _, classes in factors.kinds:
        classes *= rng.random(classes.shape)
    return dense, domains, factors


@pytest.mark.parametrize("loss", ["squares", "divergence"])
@pytest.mark.parametrize("concepts", [(3, 3, 2, 1), (3, 3, 0, 0), (2, 0, 0, 0), (0, 0, 0, 2)])
def test_the_objective_falls_at_every_iteration(loss, concepts):
    options = TransferOptions(*concepts, iterations=30, loss=loss)
    dense, domains, factors = problem(options)
    given = [v.copy() for v in factors.memberships[:2]]

    def objective():
        models = map(np.matmul, factors.memberships, factors.profiles(), strict=True)
        distance = kl_div if loss == "divergence" else lambda x, model: (x - model) ** 2
        return sum(distance(x, model).sum() for x, model in zip(dense, models, strict=True))

    values = [objective(), *(objective() for _ in qtl.descend(factors, domains, 2, options))]
    assert (np.diff(values) < 0).all()
    assert all(map(np.array_equal, given, factors.memberships, strict=False))


def test_an_iteration_follows_the_dense_equations():
    options = replace(SMALL, iterations=1)
    xs, domains, factors = problem(options)
    assert [(len(u), len(h)) for u, h in factors.kinds] == [(1, 1), (4, 1), (4, 4), (1, 4)]
    # In the paper's orientation: X ≈ Σ U·H·Vᵀ, with each domain's view of the shared factors.
    xs, vs = [x.T for x in xs], [v.astype(float) for v in factors.memberships]
    us, hs = ([kind[i].mT.astype(float) for kind in factors.kinds] for i in (0, 1))

    def profile(r):
        return sum(u[r % len(u)] @ h[r % len(h)] for u, h in zip(us, hs, strict=True))

    def update(blocks, others, term):
        sides = [xs, [profile(r) @ vs[r].T for r in range(4)]]
        for block, other in zip(blocks, others, strict=True):
            up, down = (
                np.array([term(x[r] @ vs[r], other[r % len(other)]) for r in range(4)])
                for x in sides
            )
            block *= up / down if len(block) > 1 else up.sum(axis=0) / down.sum(axis=0)

    update(us, hs, lambda xv, h: xv @ h.T)
    update(hs, us, lambda xv, u: u.T @ xv)
    for r in 2, 3:
        vs[r] *= xs[r].T @ profile(r) / (vs[r] @ profile(r).T @ profile(r))
        vs[r] /= vs[r].sum(axis=1, keepdims=True)

    list(qtl.descend(factors, domains, 2, options))
    for r in range(4):
        assert pytest.approx(profile(r), rel=1e-3, abs=1e-6) == factors.profiles()[r].T
        assert factors.memberships[r] == pytest.approx(vs[r], rel=1e-3, abs=1e-6)


def test_the_sparse_kernel_matches_numpy():
    rng = np.random.default_rng(0)
    x = rng.random((9, 7), np.float32) * (rng.random((9, 7)) < 0.4)
    mixes, words = rng.random((9, 3), np.float32), rng.random((7, 3), np.float32)
    ratios = x / (mixes @ words.T)
    by_document, by_word = explain(csr_array(x), mixes, words)
    assert by_document == pytest.approx(ratios @ words, rel=1e-5)
    assert by_word == pytest.approx(ratios.T @ mixes, rel=1e-5)


def test_plsa_finds_separate_topics():
    x = csr_array(np.kron(np.eye(2), np.ones((10, 4))), dtype=np.float32)
    topics = plsa(x, 2, np.random.default_rng(0))
    assert np.sort(topics.reshape(2, 2, 4).sum(axis=2)) == pytest.approx(
        np.eye(2)[[1, 1]], abs=0.01
    )


@pytest.mark.parametrize("loss", ["squares", "divergence"])
def test_several_targets_are_labelled_far_better_than_by_regression(loss):
    sources, targets = [domain(0), domain(1)], [domain(2), domain(3)]
    plain = transfer_labels(sources, targets, replace(SMALL, iterations=0)).labels
    learned = transfer_labels(sources, targets, replace(SMALL, loss=loss)).labels
    for before, after, target in zip(plain, learned, targets, strict=True):
        assert agreement(after, target.labels) > 0.97 > 0.8 > agreement(before, target.labels)


def test_classes_that_are_not_topics_are_left_to_the_regression():
    def moods(seed):
        labels = ["glad", "sad"] * 75
        pairs = zip(texts(0, seed=seed)[0], labels, strict=True)
        return Domain("text", [count_words(f"{text} {mood}") for text, mood in pairs], labels)

    source, target = moods(0), moods(1)
    guarded, forced = (
        transfer_labels([source], [target], replace(SMALL, rehearse=on)) for on in (True, False)
    )
    assert guarded.warning and not forced.warning
    assert agreement(guarded.labels[0], target.labels) > 0.95
    assert agreement(forced.labels[0], target.labels) < 0.8


def test_a_few_documents_of_one_class_are_not_split():
    source = domain(0)
    result = transfer_labels([source], [Domain("text", source.bags[:12:3])], SMALL)
    assert result.labels == [["music"] * 4]
    assert "under 30 documents" in result.warning


def test_the_verb_labels_text_and_saves_a_classifier(tmp_path):
    source, target, out, saved = (tmp_path / n for n in ("s.csv", "t.csv", "out", "model.json"))
    write_table(source, ("text", "label"), zip(*texts(0), strict=True))
    documents, truth = texts(1)
    write_table(target, ("id", "text"), enumerate([*documents, ""]))
    common = ["transfer", f"--target={target}", f"-o={out}"]
    for how in [f"--source={source}", f"--save={saved}"], [f"--classifier={saved}"]:
        assert main([*common, *how]) == 0
        *labels, _ = out.read_text().splitlines()
        assert agreement(labels, [label.replace("=", "'=") for label in truth]) > 0.97

    classifier = TextClassifier.load(saved)
    unseen, truth = texts(1, seed=1)
    assert agreement(classifier.predict(text.upper() for text in unseen), truth) > 0.97
    assert classifier.predict([]) == []
    assert {*classifier.predict(["", "unheard of"])} <= {*LABELS}
    saved.write_text(saved.read_text().replace("music", "musak"))
    with pytest.raises(InputError, match="damaged"):
        TextClassifier.load(saved)


def test_a_classifier_needs_no_training_library():
    code = (
        "import sys, assistant.transfer.classifier; print(*{'sklearn', 'numba'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_svmlight_reads_as_scikit_learn_wrote_it(tmp_path):
    x = np.array([[0, 1.5, 0], [0, 0, 0], [2e-3, 0, 7]])
    path = tmp_path / "a.svm"
    dump_svmlight_file(x, [1, -1, 1], str(path), comment="a note", query_id=[1, 1, 2])
    read = read_domain(path, labelled=True)
    assert read.labels == ("1", "-1", "1")
    assert to_matrix(read.bags, {"0": 0, "1": 1, "2": 2}).toarray() == pytest.approx(x)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("a 1:1\nb 2:x", "1:1", "s:2: '2:x' is not a feature"),
        ("a 1:1\nb 2:-1", "1:1", "s:2: '2:-1' is not a feature"),
        ("a 1:1\nb 2:1", "1:nan", "t:1: '1:nan' is not a feature"),
        ("a 1:1\n2:1", "1:1", "s:2: The document has no label"),
        ("text,label\nhello,a", "1:1", "Name CSV files .csv"),
        ("a 1:1\na 2:1", "1:1", "different labels in the sources is 1"),
        ("a 1:1\nb 1:1", "3:1\n3:1", "t: The target shares no term"),
        ("a 1:1\nb 2:1", "", "t: The file has no documents"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, capsys, source, target, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s").write_text(source)
    (tmp_path / "t").write_text(target)
    assert main(["transfer", "--source", "s", "--target", "t", "-o", "out"]) == 2
    assert message in capsys.readouterr().err


def test_newsgroups_transfer(data):
    def joined(*names):
        parts = [read_domain(data / f"newsgroups/{name}.svm.gz", True) for name in names]
        bags, labels = ([x for p in parts for x in getattr(p, key)] for key in ("bags", "labels"))
        return Domain("svmlight", bags, labels)

    source, target = joined("rec.autos", "sci.crypt"), joined("rec.sport.hockey", "sci.space")
    (labels,) = transfer_labels([source], [replace(target, labels=())]).labels
    assert agreement(labels, target.labels) > 0.97
