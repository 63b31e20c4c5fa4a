import random

import pytest

from bam.errors import InputError
from bam.nbest import Hypothesis, NBest, write_nbest
from serving.formats import read_lists, write_kaldi_text, write_trn

KALDI = {"words": "u-1 a b \nu-2 \n", "ac": "u-1 10.5 \nu-2 12 \n", "lm": "u-1 3 \nu-2 -1e-2 \n"}
LIST = NBest("u", (Hypothesis("a b", -10.5, -3), Hypothesis("", -12, 0.01)))


def write_archives(prefix, archives):
    for suffix, text in archives.items():
        prefix.with_name(f"{prefix.name}.{suffix}").write_text(text, encoding="utf-8")


@pytest.mark.parametrize("name", ["dev.1", "dev.1.words", "dev.1.ac", "dev.jsonl"])
def test_the_name_tells_the_format(tmp_path, name):
    write_archives(tmp_path / "dev.1", KALDI)
    write_nbest([LIST], tmp_path / "dev.jsonl")
    assert list(read_lists(tmp_path / name)) == [LIST]


@pytest.mark.parametrize("seed", range(5))
def test_kaldi_lines_may_come_in_any_order(tmp_path, seed):
    rng = random.Random(seed)
    lists = {
        name: tuple(
            Hypothesis(" ".join(rng.choices("aéb", k=rng.randrange(4))), rng.random(), rng.random())
            for _ in range(rng.randint(1, 25))
        )
        for name in ("1-2-3", "1-2", "x")
    }
    keyed = [(f"{name}-{k}", h) for name in lists for k, h in enumerate(lists[name], 1)]
    archives = {
        "words": [f"{key}\t{h.text}\r\n" for key, h in keyed],
        "ac": [f"{key} {-h.am}\n\n" for key, h in keyed],
        "lm": [f"{key} {-h.lm}\n" for key, h in keyed],
    }
    shuffled = {suffix: "".join(rng.sample(rows, len(rows))) for suffix, rows in archives.items()}
    write_archives(tmp_path / "dev", shuffled)
    assert {nbest.id: nbest.hypotheses for nbest in read_lists(tmp_path / "dev")} == lists


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ac": "u-1 1\n"}, "words:2: dev.ac has no key 'u-2'"),
        ({"words": "u-1 a\n"}, "ac:2: dev.words has no key 'u-2'"),
        ({"lm": "u-1 1\nu-2 inf"}, "lm:2: 'inf' is not a cost"),
        ({"lm": "u-1 1,5\nu-2 1"}, "lm:1: '1,5' is not a cost"),
        ({"words": "u-1 a\nu-1 b"}, "words:2: .* line 1 too"),
        (dict.fromkeys(KALDI, "u 1"), "words:1: .* no rank"),
    ],
)
def test_bad_archives_are_refused_by_line(tmp_path, change, message):
    write_archives(tmp_path / "dev", KALDI | change)
    with pytest.raises(InputError, match=message):
        list(read_lists(tmp_path / "dev"))


def test_pocketsphinx_lists_are_distinct_ranked_and_in_nats(tmp_path):
    (tmp_path / "anna").mkdir()
    (tmp_path / "anna/u1.hyp").write_text("go 2 -1010\n(null) -2000\n\ngo to -1000\ngo 2 -1020\n")
    (tmp_path / "u2.hyp").touch()
    first, second = read_lists(tmp_path)
    assert (first.id, second) == ("u1", NBest("u2", ()))
    assert [h.text for h in first.hypotheses] == ["go to", "go 2", ""]
    assert first.hypotheses[1] == Hypothesis("go 2", None, None, total=pytest.approx(-103.4188))
    assert list(read_lists(tmp_path / "anna/u1.hyp")) == [first]


@pytest.mark.parametrize("line", ["go to (u1 -1000)", "T -30 A -20 L -10 0 -20 -10 go 55"])
def test_other_sphinx_output_is_not_taken_for_a_list(tmp_path, line):
    (tmp_path / "u.hyp").write_text(line)
    with pytest.raises(InputError, match=r"u\.hyp:1: This is not a PocketSphinx"):
        list(read_lists(tmp_path))


def test_a_folder_without_lists_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no \.hyp"):
        list(read_lists(tmp_path))


def test_best_hypotheses_are_written_one_a_line(tmp_path):
    lists = [LIST, NBest("take (2)", ()), NBest("v", (Hypothesis(" c\nd", 0, 0),))]
    write_kaldi_text(lists, tmp_path / "text")
    write_trn(lists, tmp_path / "trn")
    assert (tmp_path / "text").read_text() == "u a b\ntake%20(2)\nv c d\n"
    assert (tmp_path / "trn").read_text() == "a b (u)\n(take%20%282%29)\nc d (v)\n"
