"""Words and their pronunciations."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from os import PathLike

import numpy as np

from alignment.language.lexicon_file import Pronunciation, read_pronunciations
from alignment.language.spelling import (
    APOSTROPHES,
    fold,
    is_punctuation,
    is_tag,
    split_letters,
    split_words,
)
from bam.arrays import Floats, Ints, Longs, offsets_of, ranges
from bam.errors import InputError
from bam.phones import FIRST_SPEECH_PHONE, NOISE

UNKNOWN = 0
"""The id of every word that a lexicon lacks."""
UNKNOWN_NAME = "<unk>"
PAUSE = 0.2
"""The probability of silence after a word, until training has measured it."""
LETTER_SHARE = 0.01
"""A punctuation mark is a letter of the language if this share of the words is spelled with it."""


@dataclass(frozen=True, eq=False)
class Lexicon:
    """W words with P pronunciations."""

    phones: tuple[str, ...]
    """Names by id, all different. The first two stand for `SILENCE` and `NOISE`."""
    words: tuple[str, ...]
    """(W,) spellings by id."""
    word_offsets: Longs
    """(W + 1,) cuts the pronunciations into words."""
    phone_offsets: Longs
    """(P + 1,) cuts `phone_ids` into pronunciations."""
    phone_ids: Ints
    log_probs: Floats
    """(P,) relative to the word's likeliest pronunciation."""
    pauses: Floats
    """(W,) the probability of silence after each word. That of `UNKNOWN` is the average."""

    def ids(self, words: Iterable[str]) -> Ints:
        """Match each word by its exact spelling, else by its folded one, else as `UNKNOWN`."""
        exact = self._exact.get
        return np.array([exact(word) or self._find(word) for word in words], np.int32)

    def encode(self, text: str) -> tuple[list[str], Ints]:
        """The words of `text` as they are spelled there, and their ids."""
        words = []
        for token in text.split():
            if token.isalnum():
                words.append(token)
            else:
                words += self._words_in(token)
        return words, self.ids(words)

    def pronunciations(self, word: int) -> list[tuple[str, ...]]:
        """A word's pronunciations, as the names of their phones."""
        cuts = self.phone_offsets
        return [
            tuple(self.phones[phone] for phone in self.phone_ids[cuts[p] : cuts[p + 1]])
            for p in range(self.word_offsets[word], self.word_offsets[word + 1])
        ]

    def extended(self, other: Lexicon) -> Lexicon:
        """Append the words of `other` that this lexicon lacks. Phones are matched by name."""
        new = np.flatnonzero(self.ids(other.words) == UNKNOWN)[1:]
        variants = np.diff(other.word_offsets)[new]
        kept = ranges(other.word_offsets[new], variants)
        lengths = np.diff(other.phone_offsets)[kept]
        theirs = other.phone_ids[ranges(other.phone_offsets[kept], lengths)]

        own = _number_phones(self.phones[FIRST_SPEECH_PHONE:])
        speech = [own.get(name, -1) for name in other.phones[FIRST_SPEECH_PHONE:]]
        ours = np.array([*range(FIRST_SPEECH_PHONE), *speech], np.int32)[theirs]
        if (ours < 0).any():
            names = " ".join(other.phones[phone] for phone in np.unique(theirs[ours < 0]))
            raise InputError(
                f"The new words use phones that the model lacks: {names}",
                "Write them with the phones of the lexicon that the model was trained with",
            )
        return Lexicon(
            self.phones,
            self.words + tuple(other.words[word] for word in new),
            offsets_of(np.concatenate((np.diff(self.word_offsets), variants))),
            offsets_of(np.concatenate((np.diff(self.phone_offsets), lengths))),
            np.concatenate((self.phone_ids, ours)),
            np.concatenate((self.log_probs, other.log_probs[kept])),
            np.append(self.pauses, np.full(len(new), self.pauses[UNKNOWN])),
        )

    @cached_property
    def letters(self) -> frozenset[str]:
        """The punctuation marks that this language spells with, as `:` may mark a long vowel."""
        counts: Counter[str] = Counter()
        for word in self._folded:
            if not word.isalnum() and not is_tag(word) and any(map(str.isalpha, word)):
                # An apostrophe inside a word always stays, so only those at its ends count.
                counts.update({word[0], word[-1], *word.replace("'", "")})
        needed = LETTER_SHARE * len(self.words)
        marks = {c for c, count in counts.items() if count >= needed and is_punctuation(c)}
        return frozenset(marks.union(APOSTROPHES) if "'" in marks else marks)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def _folded(self) -> dict[str, int]:
        # Of `US` and `us`, the later id wins: in a sorted lexicon, the one in lower case.
        return {fold(word): number for number, word in enumerate(self.words)}

    def _find(self, word: str) -> int:
        return self._folded.get(fold(word), UNKNOWN)

    def _words_in(self, token: str) -> list[str]:
        """A token sheds as little punctuation as makes it a word: `(Mr.)` may be `Mr.`."""
        if self._find(token):
            return [token]
        marks = "".join(c for c in set(token) if is_punctuation(c) and c not in self.letters)
        before, after = len(token) - len(token.lstrip(marks)), len(token.rstrip(marks))
        if before < after and not is_tag(token):
            for start, end in product((max(before - 1, 0), before), (after + 1, after)):
                if self._find(token[start:end]):
                    return [token[start:end]]
        return split_words(token, self.letters)


def build_lexicon(entries: Mapping[str, Mapping[Pronunciation, float]]) -> Lexicon:
    """A lexicon from each word's pronunciations and their probabilities, in any order."""
    words = sorted(sorted(entries), key=fold)
    spoken: list[Pronunciation] = []
    weights = [1.0]
    for word in words:
        variants = entries[word]
        if len(variants) == 1:
            spoken += variants
            weights.append(1.0)
        else:
            ranked = sorted(sorted(variants), key=variants.__getitem__, reverse=True)
            spoken += ranked
            weights += [variants[phones] / variants[ranked[0]] for phones in ranked]
    flat = list(chain.from_iterable(spoken))
    numbers = _number_phones(sorted(set(flat)))
    return Lexicon(
        (_unused("sil", numbers), _unused("spn", numbers), *numbers),
        (UNKNOWN_NAME, *words),
        offsets_of([1, *(len(entries[word]) for word in words)]),
        offsets_of([1, *map(len, spoken)]),
        np.fromiter(chain([NOISE], map(numbers.__getitem__, flat)), np.int32, 1 + len(flat)),
        np.log(weights).astype(np.float32),
        np.full(1 + len(words), PAUSE, np.float32),
    )


def read_lexicon(path: str | PathLike[str], encoding: str = "utf-8") -> Lexicon:
    """Read a lexicon in the form of CMUdict, Sphinx, Kaldi or the Montreal Forced Aligner."""
    return build_lexicon(read_pronunciations(path, encoding))


def spelled_lexicon(words: Iterable[str]) -> Lexicon:
    """A lexicon whose phones are the words' letters, for a language with no dictionary."""
    spellings = {fold(word): word for word in sorted(set(words))}
    return build_lexicon(
        {
            word: {spell(folded): 1.0}
            for folded, word in spellings.items()
            if folded and not is_tag(word)
        }
    )


def spell(word: str) -> Pronunciation:
    """The letters of a folded word."""
    letters = split_letters(word)
    # An apostrophe inside a word is seldom spoken, and a phone lasts three frames or more.
    return tuple(letters[0] + letters[1:-1].replace("'", "") + letters[1:][-1:])


def _number_phones(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, FIRST_SPEECH_PHONE)}


def _unused(name: str, taken: Mapping[str, int]) -> str:
    while name in taken:
        name = f"<{name}>"
    return name
