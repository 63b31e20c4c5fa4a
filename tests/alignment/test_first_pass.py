"""Training, aligning and decoding, on synthetic speech."""

import json
from dataclasses import replace

import numpy as np
import pytest

from alignment.aligning import Aligned, align_groups
from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import read_corpus
from alignment.corpus.utterance import Corpus
from alignment.decoding import Decoder
from alignment.features.extraction import extract
from alignment.features.projection import project
from alignment.first_pass import FirstPass
from alignment.language.arpa import read_arpa
from alignment.language.lexicon import UNKNOWN, read_lexicon
from alignment.logs import Transcriber, sure_stretches
from alignment.search.forced import align_alternatives
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass
from bam.errors import InputError, Skip
from bam.phones import NOISE, SILENCE, StatePath
from bam.wer import correct_words
from serving.evaluation import evaluate
from serving.transcription import transcribe


def recognise(first_pass, speech, corpus):
    decoder = Decoder(first_pass, read_arpa(speech.lm))
    return list(transcribe(decoder, speaker_groups(corpus.utterances), size=10))


def error_rate(first_pass, speech, corpus):
    return evaluate(corpus, recognise(first_pass, speech, corpus)).best.rate


def train(speech, corpus=None, jobs=None, **options):
    corpus, lexicon = corpus or read_corpus(speech.extra), read_lexicon(speech.lexicon)
    return train_first_pass(
        corpus, lexicon, FirstPassOptions(**{"perturb": False} | options), jobs=jobs
    )


def aligned(first_pass, utterances, jobs=1):
    return list(align_groups(first_pass, speaker_groups(utterances), jobs))


@pytest.mark.parametrize(
    "options", [{"recipe": "mono"}, {"recipe": "tri"}, {"recipe": "lda", "hlda": True}], ids=str
)
def test_each_recipe_learns_to_recognise_new_speakers(speech, options):
    first_pass, _ = train(speech, **options)
    assert first_pass.unadapted is None
    assert error_rate(first_pass, speech, read_corpus(speech.test)) < 25


def test_boosted_mmi_widens_the_margin_of_the_training_transcripts(speech, first_pass):
    corpus, sharper = read_corpus(speech.extra), train(speech, recipe="bmmi")[0]

    lists = {nbest.id: nbest.hypotheses for nbest in recognise(first_pass, speech, corpus)}
    lexicon, gains = first_pass.lexicon, []
    for one in aligned(first_pass, corpus.utterances):
        texts = [one.utterance.text, *(h.text for h in lists[one.utterance.id])]
        words = [lexicon.encode(text)[1] for text in texts]
        old, new = (
            np.array([r.am for r in align_alternatives(lexicon, words, f.model, one.frames)])
            for f in (first_pass, sharper)
        )
        gains += [gain for gain in (new[0] - new) - (old[0] - old) if gain]
    assert len(gains) > 50 and np.mean(np.array(gains) > 0) > 0.7
    assert error_rate(sharper, speech, corpus) <= error_rate(first_pass, speech, corpus)


def test_the_first_pass_does_not_depend_on_the_number_of_jobs(speech):
    corpus = read_corpus(speech.train)
    one, three = (train(speech, corpus, jobs, perturb=True, recipe="bmmi")[0] for jobs in (1, 3))
    assert one.to_bytes() == three.to_bytes()


def test_model_sizes_follow_the_data_down_to_a_few_utterances(speech, first_pass):
    corpus = read_corpus(speech.extra)
    tiny, _ = train(speech, Corpus(corpus.utterances[:3]))
    sampled, _ = train(speech, corpus, max_hours=0.03)
    assert len(tiny.model.rows) < len(sampled.model.rows) < len(first_pass.model.rows)
    assert np.isfinite(tiny.model.rows).all()


def test_without_a_lexicon_words_are_spelled_and_new_ones_too(speech):
    first_pass, _ = train_first_pass(
        read_corpus(speech.extra), None, FirstPassOptions("lda", perturb=False)
    )
    assert error_rate(first_pass, speech, read_corpus(speech.test)) < 40
    lexicon = first_pass.vocabulary.covering(["Tatata 日本"])
    assert lexicon.pronunciations(lexicon.ids(["tatata"])[0]) == [tuple("tatata")]
    assert lexicon.ids(["日本"])[0] == UNKNOWN


def test_word_boundaries_are_those_of_the_synthesiser(speech, first_pass):
    truth = {r["id"]: r["word_samples"] for r in map(json.loads, speech.test.open())}
    errors = []
    for one in aligned(first_pass, read_corpus(speech.test).utterances):
        found = [(word.start, word.end) for word in one.timing(first_pass).words]
        errors += np.abs(found - np.array(truth[one.utterance.id]) / 160).ravel().tolist()
    assert np.median(errors) <= 2


def test_alignments_do_not_depend_on_jobs_or_on_other_speakers(speech, first_pass):
    utterances = read_corpus(speech.test).utterances
    own = [u for u in utterances if u.speaker == utterances[-1].speaker]
    for together, alone in zip(
        aligned(first_pass, utterances, 3)[-len(own) :], aligned(first_pass, own), strict=True
    ):
        assert np.array_equal(together.frames, alone.frames)
        assert np.array_equal(together.path.durations, alone.path.durations)


def test_an_unknown_word_is_aligned_as_noise_in_the_users_spelling(speech, first_pass):
    first, *others = read_corpus(speech.test).utterances
    words = first.text.title().split()
    words[1] = "Zyzzyva"
    one = aligned(first_pass, [replace(first, text=" ".join(words) + "!"), *others])[0]
    assert [word.label for word in one.timing(first_pass).words] == words
    assert one.path.phones[one.path.word_spans[0][1]] == NOISE


def test_swapped_transcripts_are_flagged_and_left_out(speech, first_pass):
    utterances = list(read_corpus(speech.extra).utterances)
    for a, b in ((3, 60), (20, 100), (45, 130)):
        texts = utterances[b].text, utterances[a].text
        utterances[a], utterances[b] = (
            replace(utterances[i], text=t) for i, t in zip((a, b), texts, strict=True)
        )
    wrong = {utterances[i].id for i in (3, 60, 20, 100, 45, 130)}
    flagged = {skip.id for skip in train(speech, Corpus(tuple(utterances)), recipe="lda")[1]}
    assert flagged >= wrong
    assert len(flagged - wrong) <= 0.02 * len(utterances)
    assert {one.id for one in aligned(first_pass, utterances) if isinstance(one, Skip)} == wrong


def test_audio_that_turns_out_unreadable_is_skipped(speech, first_pass, tmp_path):
    first, *others = read_corpus(speech.test).utterances
    results = aligned(first_pass, [replace(first, audio=str(tmp_path / "gone.wav")), *others])
    assert results[0].id == first.id
    assert [type(one) for one in results] == [Skip] + [Aligned] * len(others)


def test_right_words_are_more_confident_than_wrong_ones(speech):
    weak, corpus = (
        train(speech, read_corpus(speech.train), recipe="mono")[0],
        read_corpus(speech.extra),
    )
    texts, lists = {u.id: u.text for u in corpus.utterances}, recognise(weak, speech, corpus)
    right = np.concatenate([correct_words(texts[n.id].split(), n.text.split()) for n in lists])
    confidences = np.concatenate([nbest.word_confidences for nbest in lists])
    assert confidences[right].mean() > confidences[~right].mean() + 0.15


def test_stretches_are_the_runs_of_sure_words_with_their_pauses():
    phones, positions = (
        np.array([SILENCE, 2, 3, 4, SILENCE, 5, 6, SILENCE]),
        np.array([3, 0, 2, 3, 3, 3, 3, 3]),
    )
    path = StatePath(phones, positions, np.ones((8, 3), np.int32))
    stretches = sure_stretches(path, np.array([True, False, True, True]))
    assert [(s.start, list(s.phones)) for s in stretches] == [(0, [0, 2, 3]), (12, [0, 5, 6, 0])]


def test_a_higher_threshold_keeps_less_of_the_logs(speech, first_pass):
    groups = speaker_groups(read_corpus(speech.test, transcribed=False).utterances)

    def kept(threshold):
        results = Transcriber(first_pass, speech.lm, threshold).stretches(groups)
        return sum(p.durations.sum() for r in results if not isinstance(r, Skip) for p in r.paths)

    assert kept(0) > kept(0.9) > kept(1) == 0


def test_a_first_pass_survives_its_file(first_pass, tmp_path):
    first_pass.save(tmp_path / "first-pass.h5")
    loaded = FirstPass.load(tmp_path / "first-pass.h5")
    assert (loaded.digest, loaded.mfcc) == (first_pass.digest, first_pass.mfcc)
    assert loaded.lexicon.words == first_pass.lexicon.words
    assert replace(loaded, projection=2 * loaded.projection).digest != loaded.digest


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-100], "damaged or cut short"),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], "damaged or cut short"),
        (lambda data: data.replace(b"pass 1", b"pass 2", 1), "format 2.*Upgrade"),
        (lambda data: b"", "Not a first pass"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(first_pass, tmp_path, spoil, message):
    (tmp_path / "spoilt.h5").write_bytes(spoil(first_pass.to_bytes()))
    with pytest.raises(InputError, match=f"spoilt.h5.*{message}"):
        FirstPass.load(tmp_path / "spoilt.h5")


def test_each_of_the_twin_models_is_the_better_on_its_own_kind_of_frames(speech, first_pass):
    groups = speaker_groups(read_corpus(speech.extra).utterances)[:3]
    aligned = [one for one in align_groups(first_pass, groups) if isinstance(one, Aligned)]
    heard, _ = extract(first_pass.mfcc, groups, 1)
    plain = {c.utterance.id: project(c.frames, first_pass.projection) for g in heard for c in g}
    twins = first_pass.model, first_pass.unadapted
    senones, same = (np.concatenate([m.tree.label_frames(a.path) for a in aligned]) for m in twins)
    assert np.array_equal(senones, same)
    adapted = np.concatenate([one.frames for one in aligned])
    unadapted = np.concatenate([plain[one.utterance.id] for one in aligned])
    for frames, (better, worse) in (adapted, twins), (unadapted, twins[::-1]):
        assert better.statistics(frames, senones)[1] > worse.statistics(frames, senones)[1]
