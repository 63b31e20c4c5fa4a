"""A synthetic speech corpus with its lexicon and language model, for the demo and the tests."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import wavfile

from alignment.language.arpa import write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from bam.storage import atomic_path
from bam.text_output import atomic_text

from .formants import PAUSE, RATE, Voice, speak
from .synthetic_language import PRONUNCIATIONS, draw_sentence

_SETS = {"train": (5, 16), "extra": (25, 40), "dev": (4, 10), "test": (4, 10)}
"""The minutes at size 1, and the speakers."""
_LM_SENTENCES = 5000
_PAUSE_PROBABILITY = 0.08


@dataclass(frozen=True)
class SyntheticCorpus:
    """Four JSON Lines corpora that share no speaker, a lexicon and an ARPA model.

    Each line's `word_samples` holds the true first sample of each word, and the one after its last.
    """

    train: Path
    extra: Path
    dev: Path
    test: Path
    lexicon: Path
    lm: Path


def make_corpus(folder: Path, size: float = 1.0, seed: int = 0) -> SyntheticCorpus:
    """Write about `38 * size` minutes of speech. The same arguments give the same files."""
    sets = {name: folder / f"{name}.jsonl" for name in _SETS}
    corpus = SyntheticCorpus(**sets, lexicon=folder / "lexicon.txt", lm=folder / "lm.arpa")
    for name, (minutes, speakers) in _SETS.items():
        with atomic_text(sets[name]) as file:
            for number in range(speakers):
                speaker, seconds = f"synthetic-{name}-{number:02}", 60 * minutes * size / speakers
                records = _record(folder, speaker, seconds, random.Random(f"{seed} {speaker}"))
                file.writelines(json.dumps(record) + "\n" for record in records)

    with atomic_text(corpus.lexicon) as file:
        for word, variants in PRONUNCIATIONS.items():
            file.writelines(f"{word} {' '.join(phones)}\n" for phones in variants)
    rng = random.Random(seed)
    text = (draw_sentence(rng) for _ in range(_LM_SENTENCES))
    write_arpa(estimate(text, KneserNeyOptions()), corpus.lm)
    return corpus


def _record(
    folder: Path, speaker: str, seconds: float, rng: random.Random
) -> Iterator[dict[str, object]]:
    """Write a new voice's recordings until they last `seconds`, and yield their entries."""
    generator = np.random.default_rng(rng.getrandbits(64))
    voice, number = Voice.draw(generator), 0
    while seconds > 0:
        words, name = draw_sentence(rng), f"{speaker}-{number:04}"
        samples, spans = _say(words, voice, rng, generator)
        audio = f"audio/{name}.wav"
        with atomic_path(folder / audio) as temporary:
            wavfile.write(temporary, RATE, samples)
        text = " ".join(words)
        yield {"id": name, "audio": audio, "text": text, "speaker": speaker, "word_samples": spans}
        seconds, number = seconds - len(samples) / RATE, number + 1


def _say(
    words: list[str], voice: Voice, rng: random.Random, generator: np.random.Generator
) -> tuple[NDArray[np.int16], list[list[int]]]:
    """The samples of a sentence, and the span of each word in them."""
    phones: list[str] = []
    spans = []
    for word in words:
        if not phones or rng.random() < _PAUSE_PROBABILITY:
            phones.append(PAUSE)
        pronunciation = rng.choice(PRONUNCIATIONS[word])
        spans.append((len(phones), len(phones) + len(pronunciation)))
        phones += pronunciation
    samples, boundaries = speak([*phones, PAUSE], voice, generator)
    return samples, boundaries[np.array(spans)].tolist()
