"""Class tags, such as `_NAME`: words of a language model that stand for another model."""

import re
from collections.abc import Callable, Collection

_CLASS_TAG = re.compile(r"_[A-Z][A-Z0-9_]*")
_MARKED = re.compile(r"\[\s*([A-Za-z]\w*)\s*:([^\[\]]*)\]|(?<!\S)(_[A-Z][A-Z0-9_]*)\b", re.ASCII)


def is_class_tag(word: str) -> bool:
    return _CLASS_TAG.fullmatch(word) is not None


def class_tag(name: str) -> str:
    """`_NAME` for `name`, `NAME` or `_NAME`."""
    return "_" + name.lstrip("_").upper()


def split_tagged(
    text: str, tags: Collection[str], split: Callable[[str], list[str]]
) -> tuple[list[str], list[tuple[str, list[str]]]]:
    """The carrier's words in `call [name : anna]`, and each class's words with its tag.

    A marked stretch whose class is not among `tags` stays in the carrier as plain words.
    """
    carrier, fills, at = [], [], 0
    for match in _MARKED.finditer(text):
        tag, words = class_tag(match[1] or match[3]), split(match[2] or "")
        carrier += split(text[at : match.start()]) + ([tag] if tag in tags or match[3] else words)
        if tag in tags and words:
            fills.append((tag, words))
        at = match.end()
    return carrier + split(text[at:]), fills
