"""How often each pronunciation is used, and each word followed by a pause."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from alignment.language.homophones import prefer_common
from alignment.language.lexicon import UNKNOWN, Lexicon
from alignment.search.lattice import Route
from bam.arrays import Floats, Ints, Longs, ranges
from bam.phones import SILENCE

_VARIANT_PRIOR = 1.0
_PAUSE_PRIOR = 5.0
_PAUSE_STEP = 0.5
"""Log-odds are rounded to this, since L has a state for each distinct probability."""


def learn_pronunciations(lexicon: Lexicon, routes: Sequence[Route]) -> Lexicon:
    """The lexicon with the probabilities that these alignments show. Its own are the prior."""
    phones = np.concatenate([np.append(route.path.phones, -1) for route in routes])
    starts = np.cumsum([0, *(len(route.path.phones) + 1 for route in routes[:-1])])
    spans = [
        np.add(route.path.word_spans, start) for route, start in zip(routes, starts, strict=True)
    ]
    firsts, ends = np.concatenate(spans, axis=1)
    words = np.concatenate([route.words for route in routes])
    # That a recording ends in silence says nothing about its last word.
    inside = np.ones(len(words), bool)
    inside[np.cumsum([len(route.words) for route in routes]) - 1] = False
    learned = replace(
        lexicon,
        log_probs=_variants(lexicon, words, phones, firsts, ends),
        pauses=_pauses(len(lexicon.words), words[inside], phones[ends[inside]] == SILENCE),
    )
    return prefer_common(learned, np.bincount(words, minlength=len(lexicon.words)))


def _variants(lexicon: Lexicon, words: Ints, phones: Longs, firsts: Longs, ends: Longs) -> Floats:
    variants, lengths = np.diff(lexicon.word_offsets), np.diff(lexicon.phone_offsets)
    token = np.repeat(np.arange(len(words)), variants[words])
    variant = ranges(lexicon.word_offsets[words], variants[words])
    same_length = lengths[variant] == (ends - firsts)[token]
    token, variant = token[same_length], variant[same_length]
    said = phones[ranges(firsts[token], lengths[variant])]
    listed = lexicon.phone_ids[ranges(lexicon.phone_offsets[variant], lengths[variant])]
    same = np.logical_and.reduceat(said == listed, np.cumsum(lengths[variant]) - lengths[variant])
    counts = np.bincount(variant[same], minlength=len(lengths))
    weights = counts + _VARIANT_PRIOR * np.exp(lexicon.log_probs)
    likeliest = np.maximum.reduceat(weights, lexicon.word_offsets[:-1])
    return np.log(weights / np.repeat(likeliest, variants)).astype(np.float32)


def _pauses(size: int, words: Ints, paused: np.ndarray) -> Floats:
    average = (paused.sum() + 1) / (len(paused) + 2)
    counts = np.bincount(words, paused, size) + _PAUSE_PRIOR * average
    pauses = counts / (np.bincount(words, minlength=size) + _PAUSE_PRIOR)
    pauses[UNKNOWN] = average
    steps = np.round((logit(pauses) - logit(average)) / _PAUSE_STEP)
    return expit(logit(average) + _PAUSE_STEP * steps).astype(np.float32)
