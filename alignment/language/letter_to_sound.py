"""Pronunciations for words that a lexicon lacks, from an n-gram of letters paired with phones."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.letter_alignment import MAX_LETTERS, align_letters
from alignment.language.lexicon import Lexicon
from alignment.language.lexicon_file import Pronunciation
from alignment.language.ngram import BEGIN, END, NGramModel
from alignment.language.spelling import is_tag, split_letters
from bam.arrays import Doubles, Longs, offsets_of, ranges
from bam.errors import InputError

ORDER = 5
BEAM = 20
"""Partial pronunciations kept for a word."""
VARIANTS, LEAST_ODDS = 4, 0.1
"""A name's spelling often leaves its sound open, so a word keeps its likelier guesses too."""
_BATCH_WORDS = 2000


@dataclass(frozen=True)
class LetterToSound:
    """The words of `ngrams` are graphones. They run from a word's last letter to its first."""

    ngrams: NGramModel
    choices: dict[str, list[int]]
    """The graphones of each letter."""
    sounds: dict[int, Pronunciation]
    """The phones of each graphone."""

    def pronounce(self, words: Iterable[str]) -> dict[str, dict[Pronunciation, float]]:
        """For each word in known letters, its likeliest pronunciations, against the first's 1."""
        by_length = defaultdict(list)
        for word in words:
            if 0 < len(letters := self._known_letters(word)) <= MAX_LETTERS:
                by_length[len(letters)].append((word, letters[::-1]))
        found = defaultdict[str, dict[Pronunciation, float]](dict)
        for alike in by_length.values():
            for start in range(0, len(alike), _BATCH_WORDS):
                names, spellings = zip(*alike[start : start + _BATCH_WORDS], strict=True)
                guesses = (x.tolist() for x in self._search(spellings))
                for word, path, odds in zip(*guesses, strict=True):
                    if phones := tuple(chain.from_iterable(map(self.sounds.__getitem__, path))):
                        found[names[word]].setdefault(phones, odds)
        return dict(found)

    def _known_letters(self, word: str) -> list[str]:
        """An unknown accent or sign is passed over. Any other unknown letter leaves nothing."""
        letters = [
            part
            for letter in split_letters(word)
            for part in (letter if letter in self.choices else unicodedata.normalize("NFD", letter))
            if part in self.choices or part.isalnum()
        ]
        return letters if all(letter in self.choices for letter in letters) else []

    def _search(self, spellings: Sequence[Sequence[str]]) -> tuple[Longs, Longs, Doubles]:
        """Beam search for reversed words of L letters, all at once.

        Returns each guess's word, its L graphones unreversed, and its odds against the word's best.
        """
        word = np.arange(len(spellings))
        node = np.full(len(word), 1 + self.ngrams.words.index(BEGIN))
        score, paths = np.zeros(len(word)), np.empty((len(word), 0), np.int64)
        for letters in zip(*spellings, strict=True):
            options = [self.choices[letter] for letter in letters]
            offsets = offsets_of(list(map(len, options)))
            counts = np.diff(offsets)[word]
            parent = np.repeat(np.arange(len(word)), counts)
            graphone = np.concatenate(options)[ranges(offsets[word], counts)]
            reached, log_prob = self.ngrams.advance(node[parent], graphone)
            total = score[parent] + log_prob
            kept = _best_of_each(word[parent], total, BEAM)
            word, node, score = word[parent[kept]], reached[kept], total[kept]
            paths = np.column_stack((graphone[kept], paths[parent[kept]]))
        _, log_prob = self.ngrams.advance(node, np.full(len(node), self.ngrams.words.index(END)))
        kept = _best_of_each(word, score + log_prob, VARIANTS)
        word, paths, score = word[kept], paths[kept], (score + log_prob)[kept]
        odds = np.exp(score - score[word.searchsorted(word)])
        return word[odds >= LEAST_ODDS], paths[odds >= LEAST_ODDS], odds[odds >= LEAST_ODDS]


def learn_letter_to_sound(lexicon: Lexicon) -> LetterToSound:
    """Align the lexicon's letters with its phones, and estimate an n-gram of the pairs."""
    phones = lexicon.phone_ids.tolist()
    spoken = [tuple(phones[start:end]) for start, end in pairwise(lexicon.phone_offsets.tolist())]
    cuts = pairwise(lexicon.word_offsets.tolist())
    graphones, paths = align_letters(
        [
            (letters, pronunciation)
            for word, (start, end) in zip(lexicon.words, cuts, strict=True)
            if not is_tag(word) and (letters := split_letters(word))
            for pronunciation in spoken[start:end]
        ]
    )
    if not paths:
        raise InputError(
            "The lexicon has no words to learn pronunciations from",
            "Add the missing words to it yourself",
        )
    names = list(map(str, range(len(graphones))))
    sentences = ([names[graphone] for graphone in reversed(path)] for path in paths)
    ngrams = estimate(sentences, KneserNeyOptions(order=ORDER))
    choices, sounds = defaultdict(list), {}
    for number, name in enumerate(ngrams.words):
        if name.isdigit():
            letter, sound = graphones[int(name)]
            choices[letter].append(number)
            sounds[number] = tuple(lexicon.phones[phone] for phone in sound)
    return LetterToSound(ngrams, dict(choices), sounds)


def _best_of_each(owners: Longs, scores: Doubles, count: int) -> Longs:
    """The indices of each owner's `count` highest scores. `owners` must be ascending."""
    order = np.lexsort((-scores, owners))
    return order[np.arange(len(owners)) - owners.searchsorted(owners) < count]
