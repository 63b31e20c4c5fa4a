"""A development set taken out of the training speech."""

import zlib
from collections import defaultdict

from alignment.corpus.utterance import Corpus, Utterance, merge
from bam.errors import InputError

SHARE, MOST_SECONDS = 0.1, 3600


def hold_out(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """The rest, and about a tenth: whole speakers, unless that would take over twice as much."""
    if len(corpus.utterances) < 2:
        raise InputError("There is too little speech to hold some out for tuning", "Give --dev")
    wanted = min(SHARE * sum(utterance.seconds for utterance in corpus.utterances), MOST_SECONDS)
    speakers = defaultdict(list)
    for utterance in corpus.utterances:
        speakers[utterance.speaker].append(utterance)
    held = _fill(speakers, wanted) or _fill({u.id: [u] for u in corpus.utterances}, wanted)
    held = held or [min(corpus.utterances, key=lambda utterance: utterance.seconds)]
    return without(corpus, Corpus.of(held)), Corpus.of(held)


def without(corpus: Corpus, held: Corpus) -> Corpus:
    """The corpus less the held-out audio, under whatever ids it has there."""
    names = {utterance.id for utterance in held.utterances}
    rest = [
        utterance for utterance in merge([held, corpus]).utterances if utterance.id not in names
    ]
    return Corpus(tuple(rest), corpus.skipped)


def _fill(parts: dict[str, list[Utterance]], wanted: float) -> list[Utterance]:
    held: list[Utterance] = []
    seconds = 0.0
    for name in sorted(parts, key=lambda name: zlib.crc32(name.encode())):
        more = sum(utterance.seconds for utterance in parts[name])
        if seconds < wanted and seconds + more <= 2 * wanted:
            held += parts[name]
            seconds += more
    return held if 2 * seconds >= wanted else []
