"""What becomes of the words that a lexicon lacks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Literal

from alignment.language.lexicon import UNKNOWN, Lexicon, build_lexicon, spell, spelled_lexicon
from alignment.language.spelling import fold, is_tag, split_words

if TYPE_CHECKING:
    from alignment.language.letter_to_sound import LetterToSound

NewWords = Literal["noise", "spell", "predict"]
"""They count as spoken noise, are spelled by their letters, or get a predicted pronunciation."""


@dataclass(frozen=True)
class Vocabulary:
    lexicon: Lexicon
    new_words: NewWords = "noise"

    def covering(self, texts: Iterable[str]) -> Lexicon:
        """The lexicon, with those words of `texts` added that its phones can say."""
        if self.new_words == "noise":
            return self.lexicon
        words = sorted({word for text in texts for word in self.lexicon.encode(text)[0]})
        unknown = (w for w, i in zip(words, self.lexicon.ids(words), strict=True) if i == UNKNOWN)
        missing = {fold(word): word for word in unknown if fold(word) and not is_tag(word)}
        if not missing:
            return self.lexicon
        if self.new_words == "predict":
            found = self._letter_to_sound.pronounce(missing.values())
        else:
            spelled = {word: spell(folded) for folded, word in missing.items()}
            known = set(self.lexicon.phones).issuperset
            found = {word: {phones: 1.0} for word, phones in spelled.items() if known(phones)}
        return self.lexicon.extended(build_lexicon(found))

    @cached_property
    def _letter_to_sound(self) -> LetterToSound:
        from alignment.language.letter_to_sound import learn_letter_to_sound

        return learn_letter_to_sound(self.lexicon)


def choose_vocabulary(
    texts: Sequence[str], lexicon: Lexicon | None, *, g2p: bool = False
) -> Vocabulary:
    """The lexicon, with whatever can be added for `texts`. Without one, words are spelled."""
    if lexicon is None:
        return Vocabulary(spelled_lexicon(chain.from_iterable(map(split_words, texts))), "spell")
    vocabulary = Vocabulary(lexicon, "predict" if g2p else "noise")
    return replace(vocabulary, lexicon=vocabulary.covering(texts))
