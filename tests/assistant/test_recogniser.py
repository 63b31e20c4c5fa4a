"""Word classes, partial results and voice profiles, on synthetic speech."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soxr
from bam_cli.synthetic_language import draw_sentence

from alignment.adaptation.learning import Sample, learn_profile
from alignment.adaptation.profile import Profile
from alignment.corpus.audio import read_audio
from alignment.corpus.reading import read_corpus
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.phrases import Phrases
from alignment.search.fillers import Filler, compile_filler
from assistant.recogniser import Recogniser
from bam.errors import InputError
from bam.wer import WordErrors, word_errors

RNG = random.Random(0)
NAMES = sorted({draw_sentence(RNG, "NAME")[0] for _ in range(500)})
TEXT = [draw_sentence(RNG) for _ in range(3000)]


@pytest.fixture(scope="module")
def recogniser(first_pass):
    tagged = (["_NAME" if word in NAMES else word for word in words] for words in TEXT)
    return Recogniser(first_pass, estimate(tagged, KneserNeyOptions()))


@pytest.fixture(scope="module")
def names(first_pass):
    return {"_NAME": compile_filler(first_pass, Phrases.of_entries(n.title() for n in NAMES))}


@pytest.fixture(scope="module")
def said(speech):
    """The samples and words of each test utterance."""
    utterances = read_corpus(speech.test).utterances + read_corpus(speech.dev).utterances
    return [(read_audio(u, 16000), u.text.split()) for u in utterances]


@pytest.fixture(scope="module")
def calls(said):
    return [(samples, words) for samples, words in said if set(words) & set(NAMES)]


def errors(recogniser, said, **options):
    texts = [recogniser.recognise(samples, **options).nbest.text for samples, _ in said]
    pairs = zip(said, texts, strict=True)
    return sum(
        (word_errors(words, text.lower().split()) for (_, words), text in pairs), WordErrors()
    )


def test_a_filled_class_recognises_as_well_as_its_words_in_the_model(
    first_pass, recogniser, names, calls
):
    flat = Recogniser(first_pass, estimate(TEXT, KneserNeyOptions()))
    filled = errors(recogniser, calls, fillers=names)
    assert filled.rate < errors(flat, calls).rate + 3
    assert errors(recogniser, calls).errors >= max(len(calls), filled.errors + 5)


def test_fills_are_the_class_words_of_the_best_text_as_the_list_spells_them(
    recogniser, names, calls
):
    results = [recogniser.recognise(samples, fillers=names) for samples, _ in calls]
    for result in results:
        assert result.fills == tuple(("_NAME", w) for w in result.nbest.text.split() if w.istitle())
    assert sum(len(result.fills) for result in results) >= len(calls) - 2


def test_requests_in_flight_never_see_each_others_lists(first_pass, recogniser, calls):
    halves = NAMES[::2], NAMES[1::2]
    lists = [{"_NAME": compile_filler(first_pass, Phrases.of_entries(half))} for half in halves]
    requests = [(samples, k) for samples, _ in calls for k in (0, 1)]

    def ask(request):
        return recogniser.recognise(request[0], fillers=lists[request[1]])

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(ask, requests))
    assert together == [ask(request) for request in requests]
    for (_, k), result in zip(requests, together, strict=True):
        assert not {w for h in result.nbest.hypotheses for w in h.text.split()} & set(halves[1 - k])


def test_a_grammar_returns_to_its_own_place_after_a_sub_model(first_pass, calls):
    samples, words = next(call for call in calls if call[1][-1] not in NAMES)
    place = next(i for i, word in enumerate(words) if word in NAMES)
    before, after = words[:place], words[place + 1 :]
    grammar = Phrases.of([[*before, "_NAME", "now", "now"], ["where", "where", "_NAME", *after]])
    sub_model = compile_filler(
        first_pass, estimate([[n] for n in NAMES], KneserNeyOptions(order=2))
    )
    found = Recogniser(first_pass, grammar).recognise(samples, fillers={"_NAME": sub_model})
    assert found.nbest.text.split()[:place] == before
    assert all(h.text.split()[-len(after) :] != after for h in found.nbest.hypotheses)


def test_a_name_that_the_lexicon_lacks_gets_a_pronunciation(first_pass, recogniser, calls):
    new = {name: name + name[-1] for name in NAMES if name[-1] in "mn"}
    filler = Filler.from_bytes(
        compile_filler(first_pass, Phrases.of_entries(new.values())).to_bytes()
    )
    cases = [(samples, new[word]) for samples, words in calls for word in words if word in new]
    heard = [
        name in recogniser.recognise(s, fillers={"_NAME": filler}).nbest.text for s, name in cases
    ]
    assert np.mean(heard) > 0.5


def test_partial_results_grow_towards_the_text_however_the_audio_is_cut(recogniser, names, said):
    total = WordErrors()
    for samples, words in said[:12]:
        padded, ends = np.concatenate((samples, *[samples[-1600:]] * 4)), []
        for step in (777, 16000):
            with recogniser.listening(fillers=names) as listener:
                texts = [listener.hear(padded[i : i + step]) for i in range(0, len(padded), step)]
            assert len(texts[0]) < len(texts[-1]) or step > len(samples) / 2
            ends.append(texts[-1].lower().split())
        total += word_errors(words, ends[0]) + word_errors(words, ends[1])
    assert total.rate < 40


@pytest.fixture(scope="module")
def voice(speech, first_pass):
    """Samples of one odd voice: several speakers' recordings, played too fast."""
    said = [
        (soxr.resample(read_audio(u, 16000), 16000, 12800), u.text)
        for u in read_corpus(speech.extra).utterances[:60]
    ]
    random.Random(0).shuffle(said)
    samples = [Sample(str(i), first_pass.mfcc(x), text) for i, (x, text) in enumerate(said[:40])]
    return samples, [(x, text.split()) for x, text in said[40:]]


def test_a_profile_lowers_the_errors_on_a_voice_and_survives_storage(
    first_pass, recogniser, names, voice
):
    samples, test = voice
    profile = Profile.from_bytes(
        learn_profile(first_pass, samples, method="map").profile.to_bytes()
    )
    before = errors(recogniser, test, fillers=names).errors
    assert errors(recogniser, test, fillers=names, profile=profile).errors < 0.7 * before
    assert profile.shifts.gaussians.size


def test_little_speech_gets_a_simpler_method_than_much(first_pass, voice):
    few, many = (learn_profile(first_pass, voice[0][:n]) for n in (1, 40))
    assert few.profile is None or few.profile.shifts is None
    assert many.profile.method in ("cma", "mllr", "map")
    assert many.gains["cma"] > many.gains["diagonal"] > many.gains["offset"]


def test_a_profile_is_replaced_only_by_one_that_wins_on_speech_new_to_both(first_pass, voice):
    samples = voice[0]
    early, good = (learn_profile(first_pass, samples[:n]).profile for n in (3, 28))
    assert learn_profile(first_pass, samples, early).profile
    assert learn_profile(first_pass, samples[:28], good).gains == {}
    worse = learn_profile(first_pass, samples[28:], good)
    assert worse.profile is None
    assert max(worse.gains.values()) < 0


def test_words_without_confidence_teach_nothing(first_pass, voice):
    doubted = [replace(s, confidences=[0.0] * len(s.text.split())) for s in voice[0]]
    assert learn_profile(first_pass, doubted).profile is None


def test_damaged_or_foreign_models_are_refused(first_pass, recogniser, names, said):
    data, nobody = names["_NAME"].to_bytes(), Profile.of_nobody(first_pass)
    with pytest.raises(InputError, match="damaged"):
        Filler.from_bytes(data[:-8])
    with pytest.raises(InputError, match="word class"):
        Profile.from_bytes(data)
    with pytest.raises(InputError, match="another first pass"):
        recogniser.recognise(said[0][0], replace(nobody, first_pass_digest="0"))
