import os
from pathlib import Path

import pytest
from bam_cli.synthesis import make_corpus

from alignment.corpus.reading import read_corpus
from alignment.language.lexicon import read_lexicon
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass
from bam.storage import cache_folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return cache_folder()


@pytest.fixture(scope="session")
def data():
    """The folder of public corpora."""
    if "BAM_DATA" not in os.environ:
        pytest.skip("BAM_DATA does not name the folder of public corpora")
    return Path(os.environ["BAM_DATA"]).resolve()


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """A small corpus of synthetic speech."""
    return make_corpus(tmp_path_factory.mktemp("speech"), size=0.25)


@pytest.fixture(scope="session")
def first_pass(speech):
    corpus, lexicon = read_corpus(speech.extra), read_lexicon(speech.lexicon)
    return train_first_pass(corpus, lexicon, FirstPassOptions(perturb=False))[0]
