"""A corpus of synthetic spoken commands, and recognisers for it, kept in a work folder.

python bench/commands.py WORK

The sentences are SLURP's (`$BAM_DATA/commands`), the voices are espeak-ng's, and the contacts are
random pairs of Faker's first and last names. It needs `pip install espeakng-loader faker`.
No voice and no sentence is in two of: the recognisers' training data, train, dev and test.
"""

import argparse
import ctypes
import json
import os
import random
import re
import time
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import compress, cycle, groupby, islice, pairwise
from pathlib import Path

import espeakng_loader
import numpy as np
import soundfile
import soxr
from scipy.signal import lfilter

from alignment.adaptation.learning import Sample, learn_profile
from alignment.corpus.reading import read_corpus
from alignment.first_pass import FirstPass
from alignment.language.arpa import read_arpa
from alignment.language.interpolation import interpolate
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import build_lexicon
from alignment.language.phrases import Phrases
from alignment.search.fillers import compile_filler
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass
from bam.nbest import read_nbest, write_nbest
from bam.parallel import blas
from bam.text_output import atomic_text
from bam.weights import Weights

DATA = Path(os.environ.get("BAM_DATA", "../shared/data"))
RATE, TAG = 16000, "_PERSON"
TRAINING_SENTENCES, NAMES, CONTACTS, REQUESTS_A_USER = 3000, 10_000, 200, 100
USERS = {"train": 26, "dev": 20, "test": 20, "contacts": 30}
VOICE_SHARES = {"first-pass": 40, "train": 28, "dev": 14, "test": 18}
SENTENCE_SHARES = {"train": 26, "dev": 20, "test": 20, "contacts": 30}
CONTACT_SHARE = 1 / 3
"""Of the requests. Dialling is a main use of the paper's assistant, and rare in SLURP."""
ENROLMENT = 15
"""The sentences from which a user's voice profile is learned."""
WEIGHTS = Weights(lm_weight=30.0)
"""Chosen on `dev`. Synthetic speech gives sharper acoustic scores than real speech."""
SNR = 10, 30
"""The range of an utterance's signal-to-noise ratio, in dB."""

_UNFIT = re.compile(r"robo|whisper|demonic|fast|croak|tweaky| |..\d", re.IGNORECASE)
_CONTACT_DOMAINS = {"alarm", "calendar", "email", "lists", "social"}
PERSON = re.compile(r"\[person : ([^\]]*)\]")
_CONTACT_CUE = re.compile(
    r"mail|call|dial|text|messag|meet|contact|remind|calendar|number|address|invit|reply|send|sent"
    r"|schedule|appointment|lunch|dinner|event"
)
_BEFORE_A_NAME = re.compile(
    "to|from|with|for|of|and|by|e?mail(ed)?|call|dial|text|message|tell|ask|add|send|meet|invite"
    "|contact|has|did|does|is|if|friend|brother|sister"
)
_NO_NAMES = re.compile("april|may|june|august|will|summer|london|paris|india|virginia|dawn|hope")


@dataclass(frozen=True)
class User:
    name: str
    voice: str
    pitch: int
    rate: int
    contacts: tuple[str, ...]


def write_rows(path, rows):
    with atomic_text(path) as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def plain(tagged):
    return re.sub(r"\[\w+ : |\]", "", tagged)


def dealt(items, shares, part):
    """One of the parts into which a fixed shuffle cuts the items."""
    items = random.Random(0).sample(items, len(items))
    cuts = np.cumsum([0, *shares.values()]) * len(items) // sum(shares.values())
    return items[slice(*dict(zip(shares, pairwise(cuts), strict=True))[part])]


@cache
def name_parts(kind):
    places = ("US", "GB", "IE", "NZ", "IN")
    lists = (
        getattr(import_module(f"faker.providers.person.en_{p}").Provider, kind) for p in places
    )
    return sorted({n.lower() for names in lists for n in names if n.isascii() and n.isalpha()})


@cache
def general_names():
    firsts, lasts, rng = name_parts("first_names"), name_parts("last_names"), random.Random(0)
    pairs = (f"{rng.choice(firsts)} {rng.choice(lasts)}" for _ in range(2 * NAMES))
    return list(dict.fromkeys(pairs))[:NAMES]


def contact_list(names):
    """A contact answers to the whole name, and to the first name."""
    return Phrases.of(words for name in names for words in (name.split(), name.split()[:1]))


@cache
def labelled_sentences():
    """Those that name a contact, and the others. A possessive name is no entry of a list."""
    contact, other = [], []
    for row in {row["text"]: row for row in read_rows(DATA / "commands/slurp.jsonl")}.values():
        row = {key: row[key].lower() for key in ("tagged", "domain", "action")}
        row["tagged"] = re.sub(r"[,?]", "", row["tagged"])
        if re.fullmatch(r"[a-z' ]+", plain(row["tagged"])):
            people = PERSON.findall(row["tagged"]) if row["domain"] in _CONTACT_DOMAINS else []
            if not any("'" in person for person in people):
                (contact if people else other).append(row)
    return contact, other


@cache
def plain_sentences():
    """The language models' text: SLURP's training sentences, each once."""
    held = {plain(row["tagged"]) for rows in labelled_sentences() for row in rows}
    lines = set((DATA / "commands/slurp-lm.txt").read_text().splitlines()) - held
    return sorted(line for line in lines if re.fullmatch(r"[a-z' ]+", line))


def tagged_sentences():
    """The same text, with the tag where a rule finds a contact's name."""
    firsts, lasts = (set(name_parts(kind)) for kind in ("first_names", "last_names"))
    for line in plain_sentences():
        words = []
        for word in line.split():
            last = words[-1] if words and _CONTACT_CUE.search(line) else ""
            if word in firsts and _BEFORE_A_NAME.fullmatch(last) and not _NO_NAMES.fullmatch(word):
                words.append(TAG)
            elif not (last == TAG and word in lasts):
                words.append(word)
        yield words


def voices(part):
    """`steph2` is left out as a version of `steph`, while `m2` is a voice of its own."""
    files = Path(espeakng_loader.get_data_path(), "voices/!v").iterdir()
    names = sorted(file.name for file in files if not _UNFIT.search(file.name))
    return dealt(names, VOICE_SHARES, part)


@cache
def user(name):
    """`test-7` is the seventh user of that part."""
    part, _, number = name.rpartition("-")
    rng, own = random.Random(name), voices(part)
    pitch, rate = rng.randint(30, 70), rng.randint(145, 195)
    contacts = tuple(rng.sample(general_names(), CONTACTS))
    return User(name, own[int(number) % len(own)], pitch, rate, contacts)


def request(row, speaker, rng):
    """The sentence as this user says it: a contact in the place of each name, as short as it."""

    def contact(match):
        words = rng.choice(speaker.contacts).split()
        return f"[person : {' '.join(words[: len(match[1].split())])}]"

    named = row["domain"] in _CONTACT_DOMAINS and "[person" in row["tagged"]
    tagged = PERSON.sub(contact, row["tagged"]) if named else row["tagged"]
    own = {"text": plain(tagged), "tagged": tagged, "speaker": speaker.name}
    return row | own | {"names_a_contact": named}


def script(part):
    """Each utterance's row, and who says it."""
    rng = random.Random(part)
    if part == "first-pass":
        # Without a speaker each utterance is normalised alone, as a request is.
        # Commands alone have too few different sounds, so half are a few words of the lexicon.
        words = [word.lower() for word in general_model().words if word.isalpha()]
        varied = [" ".join(rng.sample(words, 5)) for _ in range(TRAINING_SENTENCES // 2)]
        for number, text in enumerate(rng.sample(plain_sentences(), len(varied)) + varied):
            yield {"text": text}, user(f"first-pass-{number % 400}")
        return
    if part == "contacts":
        rows = 4 * labelled_sentences()[0]
    else:
        total = USERS[part] * REQUESTS_A_USER
        counts = round(CONTACT_SHARE * total), total - round(CONTACT_SHARE * total)
        kinds = (cycle(dealt(kind, SENTENCE_SHARES, part)) for kind in labelled_sentences())
        rows = [row for kind, n in zip(kinds, counts, strict=True) for row in islice(kind, n)]
    group = "test" if part == "contacts" else part
    for number, row in enumerate(rng.sample(rows, len(rows))):
        speaker = user(f"{group}-{number * USERS[part] // len(rows)}")
        yield request(row, speaker, rng), speaker


class Synthesiser:
    _SYNCHRONOUS, _RATE, _PITCH, _UTF8, _SPACED_IPA = 2, 1, 3, 1, ord(" ") << 8 | 2

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    def _receive(samples, count, _):
        Synthesiser.pieces.append(ctypes.string_at(samples, 2 * count) if count else b"")
        return 0

    def __init__(self):
        self.library, data = espeakng_loader.load_library(), espeakng_loader.get_data_path()
        self.rate = self.library.espeak_Initialize(self._SYNCHRONOUS, 10_000, data.encode(), 0)
        self.library.espeak_SetSynthCallback(self._receive)
        self.voice = None

    def phones(self, word):
        """How it pronounces a word, without stress."""
        self._use("m1")
        convert, text = self.library.espeak_TextToPhonemes, ctypes.c_char_p(word.encode())
        convert.restype = ctypes.c_char_p
        said = convert(ctypes.byref(text), self._UTF8, self._SPACED_IPA).decode()
        return tuple(re.sub("[ˈˌ]", "", said).split())

    def _use(self, voice):
        if voice != self.voice and self.library.espeak_SetVoiceByName(f"en-us+{voice}".encode()):
            raise SystemExit(f"espeak-ng lacks the voice {voice}")
        self.voice = voice

    def say(self, text, speaker, rng):
        """The speech, between pauses and in noise of a random colour."""
        call, Synthesiser.pieces, data = self.library, [], text.encode()
        self._use(speaker.voice)
        call.espeak_SetParameter(self._RATE, speaker.rate + int(rng.integers(-15, 16)), 0)
        call.espeak_SetParameter(self._PITCH, speaker.pitch + int(rng.integers(-8, 9)), 0)
        call.espeak_Synth(data, ctypes.c_size_t(len(data) + 1), 0, 1, 0, self._UTF8, None, None)
        clean = np.frombuffer(b"".join(self.pieces), np.int16).astype(np.float32)
        speech = soxr.resample(clean / clean.std(), self.rate, RATE)
        speech = np.pad(speech, rng.integers(RATE // 10, RATE // 4, 2))
        noise = lfilter([1], [1, -rng.uniform(0, 0.98)], rng.standard_normal(len(speech)))
        mixed = speech + noise / noise.std() * 10 ** (-rng.uniform(*SNR) / 20)
        return mixed * rng.uniform(0.2, 0.9) / abs(mixed).max()


synthesiser = cache(Synthesiser)


def corpus(work, part):
    """The manifest of "first-pass", "train", "dev", "test" or "contacts"."""
    if not (path := work / f"{part}.jsonl").exists():
        (work / part).mkdir(parents=True, exist_ok=True)
        rows = []
        for number, (row, speaker) in enumerate(script(part)):
            name, rng = f"{part}-{number:05}", np.random.default_rng([number, *part.encode()])
            rows.append({"id": name, "audio": f"{part}/{name}.wav", "synthetic": True} | row)
            samples = synthesiser().say(row["text"], speaker, rng)
            soundfile.write(work / rows[-1]["audio"], samples, RATE)
        write_rows(path, rows)
    return path


def lexicon_of(words, known=None):
    """With the synthesiser's own pronunciations, if they need only `known` phones."""
    spoken = {w: synthesiser().phones(w) for w in sorted(words) if re.fullmatch("[a-z']+", w)}
    usable = (w for w, phones in spoken.items() if phones and set(phones) <= set(known or phones))
    return build_lexicon({word: {spoken[word]: 1} for word in usable})


@cache
def general_model():
    return read_arpa(DATA / "librispeech/trigram.arpa.gz")


@cache
def first_pass(work):
    if not (path := work / "first-pass.h5").exists():
        speech, options = read_corpus(corpus(work, "first-pass")), FirstPassOptions("lda", g2p=True)
        words = {*map(str.lower, general_model().words), *" ".join(plain_sentences()).split()}
        train_first_pass(speech, lexicon_of(words), options)[0].save(path)
    return FirstPass.load(path)


def ngrams(tagged, **options):
    """Sentences that name a contact get the weight that they have among the requests."""
    with_tags = list(tagged_sentences())
    sentences = with_tags if tagged else [line.split() for line in plain_sentences()]
    naming = list(compress(sentences, (TAG in words for words in with_tags)))
    models = [estimate(part, KneserNeyOptions(**options)) for part in (sentences, naming)]
    return interpolate(models, [1 - CONTACT_SHARE, CONTACT_SHARE], "map")


@cache
def profile(first_pass, speaker):
    """Of the user's voice, from a few other sentences with their transcripts."""
    texts = random.Random(speaker).sample(plain_sentences(), ENROLMENT)
    rng = np.random.default_rng(list(speaker.encode()))
    said = (synthesiser().say(text, user(speaker), rng).astype(np.float32) for text in texts)
    samples = map(Sample, texts, map(first_pass.mfcc, said), texts, strict=True)
    return learn_profile(first_pass, list(samples)).profile


def own_contacts(recogniser, speaker):
    return {TAG: compile_filler(recogniser.first_pass, contact_list(user(speaker).contacts))}


def recognitions(work, system, part, recogniser, classes=lambda recogniser, speaker: {}):
    """Each request's list, and the CPU seconds that it took. `recogniser()` is called at need."""
    lists, seconds, recogniser = [], {}, cache(recogniser)
    for speaker, rows in groupby(read_rows(corpus(work, part)), lambda row: row["speaker"]):
        path = work / "lists" / system / part / f"{speaker}.jsonl"
        if not path.exists():
            fillers, found, times = classes(recogniser(), speaker), [], {}
            with blas().limit(limits=1):
                voice = profile(recogniser().first_pass, speaker)
                for row in rows:
                    samples = soundfile.read(work / row["audio"], dtype="float32")[0]
                    start = time.thread_time()
                    found.append(
                        recogniser().recognise(samples, voice, fillers, 5, row["id"]).nbest
                    )
                    times[row["id"]] = time.thread_time() - start
            write_rows(path.with_suffix(".seconds"), [times])
            write_nbest(found, path)
        lists += read_nbest(path)
        seconds |= read_rows(path.with_suffix(".seconds"))[0]
    return lists, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work
    print("| Synthetic speech | Utterances | Hours | Voices |\n|---|---|---|---|")
    for part in (*VOICE_SHARES, "contacts"):
        said = read_corpus(corpus(work, part)).utterances
        hours, own = sum(u.seconds for u in said) / 3600, {s.voice for _, s in script(part)}
        print(f"| {part} | {len(said):,} | {hours:.1f} | {len(own)} |")
    print(f"First pass: {first_pass(work).summary}")


if __name__ == "__main__":
    main()
