import numpy as np
import pytest

from bam.estimation import EstimationOptions
from bam.phones import STATES, StatePath
from mr.chunks import Chunk
from mr.mapper import Speech
from mr.options import TrainingOptions
from mr.saved import write_speech
from mr.source import Source

PHONES, DIM = 6, 4


@pytest.fixture(scope="session")
def random_speech():
    """Utterances with few phones, so that contexts repeat. Some have two paths and a gap."""
    rng = np.random.default_rng(0)
    speech = []
    for number in range(60):
        paths, end = [], 0
        for _ in range(rng.integers(1, 3)):
            length = rng.integers(1, 40)
            phones = rng.choice(PHONES, length, p=[0.1, 0.05, 0.4, 0.3, 0.1, 0.05]).astype(np.int32)
            positions = rng.integers(2, 4, length, np.int32)
            durations = rng.integers(1, 5, (length, STATES), np.int32)
            paths.append(StatePath(phones, positions, durations, end + int(rng.integers(3))))
            end = int(paths[-1].boundaries[-1])
        speech.append(Speech(f"u{number}", rng.standard_normal((end + 1, DIM), np.float32), paths))
    return speech


@pytest.fixture
def options():
    return TrainingOptions(order=2, estimation=EstimationOptions(min_frames=8, max_frames=100))


@pytest.fixture
def saved(random_speech, tmp_path):
    """Makes a source of the random speech, in this many chunks."""

    def make(count):
        folder = tmp_path / "speech"
        names = [write_speech(folder, random_speech[start::count]) for start in range(count)]
        chunks = [Chunk(saved=str(folder / name)) for name in names]
        return Source(chunks, DIM, [700.0] * (STATES * PHONES), b"a first pass", "its digest")

    return make
