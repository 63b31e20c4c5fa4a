"""The rescorer and its tuning, on synthetic speech and on made-up lists."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from alignment.corpus.audio import read_audio
from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import read_corpus
from alignment.corpus.utterance import Corpus, Utterance
from alignment.decoding import Decoder
from alignment.language.arpa import read_arpa
from bam.errors import InputError, Skip
from bam.nbest import Hypothesis, NBest
from bam.weights import Weights
from mr.options import TrainingOptions
from mr.training import train_model
from serving.journal import rescoring
from serving.ranking import rank
from serving.rescorer import Rescorer
from serving.transcription import transcribe
from serving.tuning import calibrate, tune


@pytest.fixture(scope="module")
def corpus(speech):
    return read_corpus(speech.test)


@pytest.fixture(scope="module")
def decoder(speech, first_pass):
    return Decoder(first_pass, read_arpa(speech.lm))


@pytest.fixture(scope="module")
def lists(decoder, corpus):
    return list(transcribe(decoder, speaker_groups(corpus.utterances), size=20))


@pytest.fixture(scope="module", params=[1, 2])
def rescorer(request, speech, first_pass, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("model"), TrainingOptions(order=request.param)
    train_model([read_corpus(speech.extra)], first_pass, folder, options, jobs=1)
    return Rescorer(folder, Weights(0.25, 12, -1))


def rescored(rescorer, corpus, lists, jobs=1):
    return {r.nbest.id: r.nbest for r in rescorer.rescore_corpus(corpus, lists, jobs)}


def test_lists_keep_their_hypotheses_and_are_ranked_by_the_formula(rescorer, corpus, lists):
    results = rescored(rescorer, corpus, lists)
    assert results == rescored(rescorer, corpus, lists[::-1], jobs=3)
    for old in lists:
        new = results[old.id].hypotheses
        assert {replace(h, bam=None, score=None) for h in new} == set(old.hypotheses)
        expected = [(0.25 * h.am + 0.75 * h.bam) / 12 + h.lm - len(h.text.split()) for h in new]
        assert [h.score for h in new] == pytest.approx(sorted(expected, reverse=True))


def test_a_lattice_gives_a_hypothesis_the_score_of_its_path(rescorer, decoder, corpus):
    for decoded in decoder.decode_groups(speaker_groups(corpus.utterances)[:1]):
        lattice = decoded.lattice
        paths = {round(lattice.am[p].sum(), 3): p for p in lattice.n_best(lattice.scores(12), 500)}
        best = rescorer.rescore_lattice(decoded, decoder.lexicon, 5).hypotheses[0]
        if (path := paths.get(round(best.am, 3))) is not None:
            alone = rescorer._score_paths(decoded.frames, [lattice.route(path).path])
            assert best.bam == pytest.approx(alone[0])
            return
    pytest.fail("no rescored path was among the first pass's")


def test_the_true_words_beat_others_on_the_bam_score_alone(rescorer, corpus):
    first, *_, last = corpus.utterances
    nbest = NBest(first.id, tuple(Hypothesis(u.text, None, None, total=0.0) for u in (last, first)))
    assert rescorer.rescore(read_audio(first, 16000), nbest).text == first.text


def test_hypotheses_that_cannot_be_judged_are_neither_lost_nor_favoured(rescorer, corpus, lists):
    old = next(nbest for nbest in lists if len(nbest.hypotheses) > 2)
    best = old.hypotheses[0]
    odd = replace(best, text=best.text + " zyzzyva"), replace(best, text=(best.text + " ") * 50)
    new = rescored(rescorer, corpus, [replace(old, hypotheses=old.hypotheses + odd)])[old.id]
    shifts = {h.text: h.bam - h.am for h in new.hypotheses}
    typical = np.median([shifts[h.text] for h in old.hypotheses])
    assert [shifts[h.text] for h in odd] == pytest.approx([typical] * 2)


def test_an_unknown_word_that_all_hypotheses_have_does_not_stop_the_judging(rescorer, corpus):
    first, *_, last = corpus.utterances

    def result(*texts):
        nbest = NBest(first.id, tuple(Hypothesis(text, None, None, total=0.0) for text in texts))
        return nbest, next(rescorer.rescore_corpus(corpus, [nbest]))

    right = "zyzzyva " + first.text.partition(" ")[2]
    assert result(f"zyzzyva {last.text}", right)[1].nbest.text == right
    given, unjudged = result(f"aardvark {first.text} {last.text}", right)
    assert unjudged.nbest == given and "unknown word" in unjudged.skip.reason


def test_a_list_that_nothing_can_judge_keeps_its_order():
    hypotheses = [Hypothesis("a", -50.0, -1.0), Hypothesis("b", -60.0, -2.0)]
    order, ranked = rank(hypotheses, np.full(2, np.nan), Weights())
    assert (order, [h.bam for h in ranked]) == ([0, 1], [-50, -60])


def test_a_list_without_audio_comes_back_as_it_was(rescorer, corpus, lists):
    first, *others = corpus.utterances
    broken = Corpus(tuple(others), (Skip(first.id, "No audio."),))
    results = list(rescorer.rescore_corpus(broken, [*lists[:2], NBest(lists[2].id, ())]))
    assert [(r.nbest, r.skip) for r in results[::2]] == [
        (lists[0], broken.skipped[0]),
        (NBest(lists[2].id, ()), None),
    ]


def test_lists_of_another_corpus_and_lattices_of_another_first_pass_are_refused(
    rescorer, corpus, decoder
):
    with pytest.raises(InputError, match="no such utterance"):
        rescored(rescorer, corpus, [NBest("stranger", ())])
    with pytest.raises(InputError, match="another first pass"):
        rescorer.require(replace(decoder.first_pass, projection=-decoder.first_pass.projection))


def test_rescoring_resumes_after_a_failure_and_scores_no_list_twice(
    rescorer, corpus, lists, tmp_path, monkeypatch
):
    expected, lookup, calls = rescored(rescorer, corpus, lists), rescorer.store.lookup, []

    def flaky(keys):
        calls.append(keys)
        if len(calls) == 6:
            raise ConnectionError
        return lookup(keys)

    monkeypatch.setattr(rescorer.store, "lookup", flaky)
    with (
        pytest.raises(ConnectionError),
        rescoring(rescorer, corpus, lists, tmp_path / "out", jobs=1),
    ):
        pass
    with next(tmp_path.iterdir()).open("a") as journal:
        journal.write('["cut sho')
    with rescoring(rescorer, corpus, lists, tmp_path / "out", jobs=1) as (results, skips):
        assert (results, skips) == ([expected[nbest.id] for nbest in lists], [])
    assert len(calls) == len(lists) + 1
    assert not list(tmp_path.iterdir())


def made_up(hypothesis, count=400):
    """Lists of a right and a wrong word. `hypothesis` makes each from its text and a signal."""
    random = np.random.default_rng(0)
    corpus = Corpus(tuple(Utterance(str(i), "", "", "right") for i in range(count)))
    both = (("wrong", 0), ("right", 1))
    return corpus, [
        NBest(str(i), tuple(hypothesis(*one, random.normal) for one in both)) for i in range(count)
    ]


@pytest.mark.parametrize("useful", ["am", "bam"])
def test_tuning_trusts_the_score_that_knows(useful):
    def hypothesis(text, signal, noise):
        scores = {"am": 300 * noise(), "bam": 300 * noise(), useful: 100 * signal + 30 * noise()}
        return Hypothesis(text, lm=noise(), **scores)

    weights, wer = tune(*made_up(hypothesis))
    assert weights.first_pass == pytest.approx(float(useful == "am"), abs=0.11)
    assert wer < 5


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_tuning_finds_the_scale_of_a_lone_score(scale):
    def hypothesis(text, signal, noise):
        return Hypothesis(
            text, None, None, bam=30 * (2 * signal + noise()), total=scale * (2 * signal + noise())
        )

    weights, wer = tune(*made_up(hypothesis))
    assert 1 < weights.total_weight * scale < 4
    assert wer < 4


def test_tuning_keeps_the_defaults_where_nothing_is_to_be_gained():
    corpus, lists = made_up(
        lambda text, signal, noise: Hypothesis(text, 0.0, 99.0 * signal, bam=1.0)
    )
    assert tune(corpus, lists) == (Weights(), 0)


def test_calibration_recovers_the_true_chance_of_being_right():
    random, start = np.random.default_rng(0), Weights(confidence_slope=0.9, confidence_offset=0.2)
    odds = random.normal(1, 2, 5000)
    right = random.random(len(odds)) < expit(0.5 * odds - 0.7)
    corpus = Corpus(
        tuple(Utterance(str(i), "", "", "yes" if r else "no") for i, r in enumerate(right))
    )
    said, stated = (Hypothesis("yes", 0.0, 0.0),), start.confidences(expit(odds))
    weights = calibrate(corpus, [NBest(str(i), said, c, (c,)) for i, c in enumerate(stated)], start)
    assert (weights.confidence_slope, weights.confidence_offset) == pytest.approx(
        (0.5, -0.7), abs=0.08
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"lm_weight": 1,\n}', r"w.json:2: This is not JSON"),
        ('{"lambda": 1}', "no weight called 'lambda'"),
        ('{"first_pass": 2}', "out of range"),
        ('{"lm_weight": "15"}', "not a finite number"),
        ('{"version": 2}', "Upgrade"),
        ("[]", "not a JSON object"),
    ],
)
def test_a_bad_weights_file_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "w.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Weights.load(tmp_path / "w.json")
