import pytest

from alignment.language.spelling import fold, split_words


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("HELLO", "hello"),
        ("CAFE\u0301", "café"),
        ("don’t", "DON'T"),
        ("STRASSE", "straße"),
        ("ΟΔΟΣ", "οδος"),
        ("hy\xadphen\u200b", "hyphen"),
    ],
)
def test_spellings_of_one_word_fold_alike(one, other):
    assert fold(one) == fold(other)


def test_accents_tell_words_apart():
    assert fold("côte") != fold("cote")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“Don’t,” she said... ‘Why?’", "Don’t she said Why"),
        ("a\xa0b\tc — well-known", "a b c well known"),
        ("¿Qué? नमस्ते। 你好，世界。", "Qué नमस्ते 你好 世界"),
        ("<s> yes [noise], <unk> ++UH++ !SIL </s>", "yes [noise] <unk> ++UH++"),
        ("AT&T rose 5%, to 3.5 or 1,000.", "AT&T rose 5% to 3.5 or 1,000"),
        ("-- ... ' \u200b", ""),
    ],
)
def test_punctuation_goes_and_spelling_stays(text, words):
    assert split_words(text) == words.split()


def test_a_letter_is_never_stripped():
    assert split_words("ma: 'ana, po'.", frozenset(":'")) == ["ma:", "'ana", "po'"]
