"""Where the words of a text begin and end, and which spellings are one word."""

import re
import unicodedata
from functools import cache

APOSTROPHES = "'’‘ʼ"
SILENCE_MARKS = frozenset({"<s>", "</s>", "<sil>", "!sil"})
"""What Sphinx and Kaldi write for a pause or a sentence's end. These are not words."""
VARIANT_MARK = re.compile(r"(?<=.)\(\d+\)$")
"""The end of `word(2)`, which numbers a pronunciation."""

_INVISIBLE = "\xad\u200b\u200e\u200f\u2060\ufeff"
"""Hints for breaking lines and for their direction, which come along with pasted text."""
_PLAIN = str.maketrans(APOSTROPHES, "'" * len(APOSTROPHES), _INVISIBLE)
_DIGIT_MARK = re.compile(r"(?<=\d)[.,:](?=\d)")
_HANGUL = re.compile("[가-힣]+")
_TAG = re.compile(r"(<[^<>]+>|\[[^\[\]]+\]|\+\+[^+]+\+\+)")


def fold(word: str) -> str:
    """The form under which words are matched: one case, NFC, and straight apostrophes."""
    if word.isascii():
        return word.lower()
    caseless = unicodedata.normalize("NFD", word).casefold()
    return unicodedata.normalize("NFC", caseless.translate(_PLAIN))


def split_letters(word: str) -> str:
    """A word's letters, folded. A Hangul syllable is a block of several."""
    folded = fold(word)
    return _HANGUL.sub(lambda block: unicodedata.normalize("NFD", block[0]), folded)


def is_tag(word: str) -> bool:
    """Whether `word` names a sound, as `<unk>`, `[laughter]` and `++UH++` do."""
    return _TAG.fullmatch(word) is not None


@cache
def is_punctuation(character: str) -> bool:
    """Signs that are read aloud, such as `&` and `%`, are not punctuation."""
    return unicodedata.category(character)[0] == "P" and character not in "&%@"


def split_words(text: str, letters: frozenset[str] = frozenset()) -> list[str]:
    """The words of `text` as they are spelled there, without punctuation.

    Characters in `letters`, apostrophes inside a word, numbers and tags like `[noise]` stay whole.
    """
    words = []
    for token in text.split():
        if token.isalnum():
            words.append(token)
            continue
        for piece in _TAG.split(token):
            if fold(piece) not in SILENCE_MARKS:
                words += [piece] if is_tag(piece) else _split_at_punctuation(piece, letters)
    return words


def _split_at_punctuation(token: str, letters: frozenset[str]) -> list[str]:
    kept = letters.union(APOSTROPHES)
    spaced = "".join(
        " " if is_punctuation(c) and c not in kept and not _DIGIT_MARK.match(token, at) else c
        for at, c in enumerate(token)
    )
    quotes = "'’‘" if letters.isdisjoint(APOSTROPHES) else ""
    return [word for piece in spaced.split() if (word := piece.strip(quotes + _INVISIBLE))]
