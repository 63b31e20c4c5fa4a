"""Choosing between words that sound alike, where a language model has no preference."""

from dataclasses import replace

import numpy as np

from alignment.language.lexicon import Lexicon
from alignment.language.ngram import Automaton
from bam.arrays import Longs

TIE_BREAK = 0.02
"""The cost of a word that has a commoner homophone."""


def prefer_common(lexicon: Lexicon, counts: Longs) -> Lexicon:
    """The lexicon with a slight cost on each word that was said less often than a homophone."""
    sounds, most = _sounds(lexicon, np.arange(len(counts))), np.zeros_like(counts)
    np.maximum.at(most, sounds, counts)
    rarer = np.repeat(counts < most[sounds], np.diff(lexicon.word_offsets))
    return replace(lexicon, log_probs=(lexicon.log_probs - TIE_BREAK * rarer).astype(np.float32))


def share_pauses(lexicon: Lexicon, words: Longs, automaton: Automaton) -> Lexicon:
    """The lexicon in which homophones of equal unigram cost pause as the commonest of them does.

    Their own pauses would outweigh `TIE_BREAK`, and choose between them by chance.
    """
    costs = np.zeros(max(len(lexicon.words), int(automaton.label.max()) + 1))
    costs[automaton.label[automaton.source == 0]] = automaton.cost[automaton.source == 0]
    likeliest = np.maximum.reduceat(lexicon.log_probs, lexicon.word_offsets[:-1])
    words = words[np.argsort(-likeliest[words], kind="stable")]
    kinds = _sounds(lexicon, words) + 1j * costs[words]
    _, firsts, kind = np.unique(kinds, return_index=True, return_inverse=True)
    pauses = lexicon.pauses.copy()
    pauses[words] = pauses[words[firsts[kind]]]
    return replace(lexicon, pauses=pauses)


def _sounds(lexicon: Lexicon, words: Longs) -> Longs:
    """For each word, the first of `words` with the same pronunciations."""
    raw, size = lexicon.phone_ids.tobytes(), lexicon.phone_ids.itemsize
    cuts, variants = (size * lexicon.phone_offsets).tolist(), lexicon.word_offsets.tolist()
    firsts: dict[frozenset[bytes], int] = {}

    def first_like(word: int) -> int:
        own = (raw[cuts[k] : cuts[k + 1]] for k in range(variants[word], variants[word + 1]))
        return firsts.setdefault(frozenset(own), word)

    return np.array([first_like(word) for word in words.tolist()])
