"""Errors and CPU time of letter-to-sound, on a twentieth of a lexicon that is held out.

Usage: python bench/letter_to_sound.py LEXICON
"""

import sys
import zlib
from time import process_time

from kaldialign import edit_distance

from alignment.language.letter_to_sound import learn_letter_to_sound
from alignment.language.lexicon import build_lexicon
from alignment.language.lexicon_file import read_pronunciations

REPORTED_FOLD = 1
"""Fold 0 is for tuning."""


def main(path: str) -> None:
    entries = read_pronunciations(path, "utf-8")
    held = [word for word in entries if zlib.crc32(word.encode()) % 20 == REPORTED_FOLD]
    truth = {word: entries.pop(word) for word in held}
    lexicon = build_lexicon(entries)

    began = process_time()
    model = learn_letter_to_sound(lexicon)
    learned = process_time()
    predicted = {word: max(own, key=own.get) for word, own in model.pronounce(held).items()}
    ended = process_time()

    # Each prediction is scored against the nearest of its word's pronunciations.
    nearest = [
        min(
            (edit_distance(right, predicted.get(word, ()))["total"], len(right))
            for right in truth[word]
        )
        for word in held
    ]
    errors, lengths = zip(*nearest, strict=True)
    print(f"learned from {len(entries):,} words in {learned - began:.1f} s")
    print(f"predicted {len(held):,} words in {ended - learned:.1f} s")
    print(f"word error {sum(map(bool, errors)) / len(held):.1%}")
    print(f"phone error {sum(errors) / sum(lengths):.1%}")


if __name__ == "__main__":
    main(sys.argv[1])
