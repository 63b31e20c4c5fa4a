import random
from dataclasses import fields

import numpy as np
import pytest

from alignment.language.lexicon import UNKNOWN, build_lexicon, read_lexicon, spelled_lexicon
from bam.errors import InputError
from bam.phones import FIRST_SPEECH_PHONE, NOISE

CLEAN = "a AH\na EY\ncafé K AE F EY\ndon't D OW N T\nhash HH AE SH\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "lexicon.txt").write_bytes(text.encode())
        return read_lexicon(tmp_path / "lexicon.txt")

    return read


def arrays(lexicon):
    return [list(getattr(lexicon, field.name)) for field in fields(lexicon)]


def entries(lexicon):
    return {
        word: [" ".join(phones) for phones in lexicon.pronunciations(number)]
        for number, word in enumerate(lexicon.words)
        if number != UNKNOWN
    }


def test_the_arrays_hold_the_pronunciations_by_word(read):
    assert arrays(read("b Y X\na Y\na X\n")) == [
        ["sil", "spn", "X", "Y"],
        ["<unk>", "a", "b"],
        [0, 1, 3, 4],
        [0, 1, 2, 3, 5],
        [NOISE, 2, 3, 3, 2],
        [0, 0, 0, 0],
        pytest.approx([0.2] * 3),
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("a EY", "a(2) EY"),
        ";;; a comment\n# another\n#and another\n#####\n" + CLEAN.replace("SH", "SH # a sign"),
        CLEAN + CLEAN,
        CLEAN.replace("F EY", "F\tEY").replace("a AH", "a \t AH\t# a remark") + "café K AE F EY",
        "word\tpronunciation\n" + CLEAN,
        "My lexicon, second edition\n\nWord Probability Phones\n" + CLEAN,
        "\ufeff" + CLEAN.replace(" ", "\t").replace("\n", " \r\n\r\n").rstrip(),
        CLEAN.replace(" ", "\xa0"),
        "\n".join(reversed(CLEAN.splitlines())),
        "<unk> SPN\n<UNK> spn\n!SIL SIL\n<s> SIL\n</s> SIL\n<sil> SIL\n<eps> sil\n" + CLEAN,
        *(
            "\n".join(line.replace(" ", columns, 1) for line in CLEAN.splitlines())
            for columns in (" 1.0 ", " 1 ", "\t0,5\t", "\t1\t0.25\t1.0\t1\t")
        ),
    ],
)
def test_other_forms_give_the_clean_lexicon(read, text):
    assert arrays(read(text)) == arrays(read(CLEAN))


def test_probabilities_are_relative_to_the_likeliest(read):
    lexicon = read("a 0.2 AH\na 0.8 EY\nb B IY\n")
    assert entries(lexicon) == {"a": ["EY", "AH"], "b": ["B IY"]}
    np.testing.assert_allclose(np.exp(lexicon.log_probs), [1, 1, 0.25, 1])


@pytest.mark.parametrize("weight", ["", "0.5", "0.5 0.1 1.0 1.0"])
@pytest.mark.parametrize(
    "phones", ["1 2 30 4", "2: r\\ @ { 9", "t͡ʃ aː ŋ̊", "sil spn <eps> #0 / ~ ___"]
)
def test_any_phone_set_is_read(read, weight, phones):
    lexicon = read(f"x {weight} {phones}\ny {weight} 7\n")
    assert entries(lexicon) == {"x": [phones], "y": ["7"]}
    assert lexicon.phone_ids[1:].min() >= FIRST_SPEECH_PHONE
    assert len(set(lexicon.phones)) == len(lexicon.phones)


@pytest.mark.parametrize("word", ["sil", "<eps>", "#0", "#hash", "/", "~", "___", ";semi", "(2)"])
def test_any_spelling_is_a_word(read, word):
    lexicon = read(f"{CLEAN}{word} HH AE SH\n")
    words, ids = lexicon.encode(f"a {word} a")
    assert words == ["a", word, "a"]
    assert lexicon.pronunciations(ids[1]) == [("HH", "AE", "SH")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b", "no phones"),
        ("b 0.5", "no phones"),
        ("b # B", "no phones"),
        ("b 0.0 B", "probability"),
        ("b -1.5 B", "probability"),
        ("b NaN B\nc 1 S", "probability NaN"),
        ("d c\tD IY\nb\tB IY\nc 0.5\tS IY\nd\tD", "'c' stands outside"),
        ("b\tB IY\tok\nc\tS IY\tok\ne\tIY\tok", "'ok' stands outside"),
        ("b #DIV/0! B\nc 0.5 S", "probability #DIV"),
        ("b" + " B" * 1001, "more than 1,000"),
        ("b,B IY\nc,S IY\nd,D IY", "comma"),
        ('"b" "B IY"\n"c" "S IY"\n"d" "D IY"', "quoted"),
        ("new york 0.5 N\nb 1.0 B", "followed by 'york'"),
    ],
)
def test_a_bad_entry_is_refused_by_line(read, line, message):
    with pytest.raises(InputError, match=rf"lexicon.txt:2: .*{message}"):
        read(f"# first\n{line}\n")


def test_a_first_entry_with_phones_of_its_own_is_no_heading(read):
    for first in (
        "[laughter] LAUGHTER_SOUND",
        "backwards BACKWARDS_1",
        "backwards BACKWARDS",
        "oy OY",
    ):
        assert first.split()[0] in read(f"{first}\n{CLEAN}").words


def test_an_empty_lexicon_is_refused(read):
    with pytest.raises(InputError, match="no words"):
        read(";;; nothing\n")


def test_transcripts_match_in_any_spelling_and_keep_their_own(read):
    lexicon = read(CLEAN)
    words, ids = lexicon.encode("“DON’T, a CAFE\u0301-hash zebra!”")
    assert words == ["DON’T", "a", "CAFE\u0301", "hash", "zebra"]
    assert [lexicon.words[i] for i in ids] == ["don't", "a", "café", "hash", "<unk>"]


def test_an_exact_spelling_wins_over_a_folded_one(read):
    lexicon = read("US Y UW EH S\nus AH S\n")
    assert [lexicon.words[i] for i in lexicon.ids(["US", "us", "Us"])] == ["US", "us", "us"]


def test_a_mark_that_the_language_spells_with_is_never_stripped(read):
    lexicon = read("ma m a\nma: m a:\nba b a\n'a q a\n")
    words, ids = lexicon.encode("ma:, (ma) ba: ’a.")
    assert words == ["ma:", "ma", "ba:", "’a"]
    assert [lexicon.words[i] for i in ids] == ["ma:", "ma", "<unk>", "'a"]


def test_a_mark_in_a_few_entries_stays_only_in_those(read):
    lexicon = read("mr. M\n'em M\nx-ray M\n" + "".join(f"w{n} M\n" for n in range(200)))
    words, _ = lexicon.encode("(Mr.) w1. 'w2' 'em, x-ray! w3-w4")
    assert words == ["Mr.", "w1", "w2", "'em", "x-ray", "w3", "w4"]


def test_extending_keeps_ids_and_matches_phones_by_name(read):
    lexicon = read(CLEAN)
    longer = lexicon.extended(read("A T\nbat T AE T\nbat T EY\n"))
    assert longer.words == (*lexicon.words, "bat")
    assert entries(longer) == entries(lexicon) | {"bat": ["T AE T", "T EY"]}
    with pytest.raises(InputError, match="lacks: ZH"):
        lexicon.extended(read("beige EY ZH\n"))


def test_a_spelled_lexicon_has_letters_for_phones():
    lexicon = spelled_lexicon(["Ça", "C\u0327A", "l’eau", "한", "<s>", "[noise]"])
    assert sorted(entries(lexicon).values()) == [["l e a u"], ["ç a"], ["ᄒ ᅡ ᆫ"]]
    assert UNKNOWN not in lexicon.ids(["ça", "L'EAU"])


@pytest.mark.parametrize("seed", range(20))
def test_a_random_lexicon_survives_any_formatting(read, seed):
    rng = random.Random(seed)
    phones = ["a", "sil", "1", "@:", "ʃ", "#1"]
    truth = {
        "".join(rng.choices("abAé'-/", k=rng.randint(1, 4))): {
            tuple(rng.choices(phones, k=rng.randint(1, 5))): rng.choice([0.25, 0.5, 1.0])
            for _ in range(rng.randint(1, 3))
        }
        for _ in range(30)
    }
    lines = [
        rng.choice([" ", "\t", "  "]).join([word + rng.choice(["", "(2)"]), str(weight), *spoken])
        + rng.choice(["\n", "\r\n", " # note\n", "\n\n;;; note\n"])
        for word, variants in truth.items()
        for spoken, weight in variants.items()
    ]
    rng.shuffle(lines)
    lexicon = read("".join(lines))
    assert arrays(lexicon) == arrays(build_lexicon(truth))
    for word, number in zip(truth, lexicon.ids(truth), strict=True):
        assert set(lexicon.pronunciations(number)) == set(truth[word])
