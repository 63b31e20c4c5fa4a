import json
import random
from itertools import combinations

import numpy as np
import pytest
import soundfile
from bam_cli.synthesis import make_corpus
from bam_cli.synthetic_language import PRONUNCIATIONS, draw_sentence

from alignment.corpus.reading import read_corpus
from alignment.language.arpa import read_arpa


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("synthetic"), size=0.05)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_seed_fixes_every_byte(small, tmp_path):
    make_corpus(tmp_path / "same", size=0.05)
    assert contents(tmp_path / "same") == contents(small.train.parent)
    assert make_corpus(tmp_path / "other", 0.05, seed=1).dev.read_text() != small.dev.read_text()


def test_the_sets_are_corpora_that_share_no_speaker(small):
    corpora = [read_corpus(path) for path in (small.train, small.extra, small.dev, small.test)]
    assert not any(corpus.skipped for corpus in corpora)
    assert all("synthetic" in u.id for corpus in corpora for u in corpus.utterances)
    speakers = [{u.speaker for u in corpus.utterances} for corpus in corpora]
    assert all(a.isdisjoint(b) for a, b in combinations(speakers, 2))


def test_grammar_lexicon_and_language_model_have_the_same_words(small):
    rng = random.Random(1)
    assert {word for _ in range(3000) for word in draw_sentence(rng)} == set(PRONUNCIATIONS)
    assert set(read_arpa(small.lm).words[3:]) == set(PRONUNCIATIONS)


def test_the_sound_lies_inside_the_word_spans(small):
    for record in map(json.loads, small.train.read_text().splitlines()):
        samples, _ = soundfile.read(small.train.parent / record["audio"])
        spoken = np.zeros(len(samples), bool)
        for _, (start, end) in zip(record["text"].split(), record["word_samples"], strict=True):
            spoken[start:end] = True
        assert samples[spoken].std() > 3 * samples[~spoken].std()
        assert np.abs(samples).max() < 0.99
