import gzip

import pytest

from bam import textfile
from bam.errors import InputError
from bam.textfile import read_lines

TEXT = "one\n\ncafé two\n"
LINES = [(1, "one"), (2, ""), (3, "café two")]


@pytest.mark.parametrize(
    ("name", "data", "encoding"),
    [
        ("plain", TEXT.encode(), "utf-8"),
        ("crlf", TEXT.replace("\n", "\r\n").encode(), "utf-8"),
        ("cr", TEXT.replace("\n", "\r").encode(), "utf-8"),
        ("bom", TEXT.encode("utf-8-sig"), "utf-8"),
        ("joined", b"one\n\n" + "café two".encode("utf-8-sig"), "utf-8"),
        ("unended", TEXT.rstrip().encode(), "utf-8"),
        ("packed.gz", gzip.compress(TEXT.encode(), mtime=0), "utf-8"),
        ("wide", TEXT.encode("utf-16"), "utf-16"),
        ("latin", TEXT.encode("latin-1"), "latin-1"),
    ],
)
def test_every_way_of_saving_gives_the_same_lines(tmp_path, name, data, encoding):
    (tmp_path / name).write_bytes(data)
    assert list(read_lines(tmp_path / name, encoding)) == LINES


@pytest.mark.parametrize(
    ("saved", "assumed", "line"),
    [
        ("utf-16", "utf-8", 1),
        ("utf-16-le", "utf-8", 1),
        ("latin-1", "utf-8", 3),
        ("utf-8", "utf-16", 1),
        ("utf-8", "klingon", None),
    ],
)
def test_a_wrong_encoding_names_the_line_and_the_flag(tmp_path, saved, assumed, line):
    (tmp_path / "text").write_bytes(TEXT.encode(saved))
    with pytest.raises(InputError, match="--encoding") as caught:
        list(read_lines(tmp_path / "text", assumed))
    assert caught.value.line == line


@pytest.mark.parametrize("name", ["missing", "", "cut.gz", "plain.gz"])
def test_an_unreadable_file_is_named(tmp_path, name):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(TEXT.encode())[:-9])
    (tmp_path / "plain.gz").write_bytes(TEXT.encode())
    with pytest.raises(InputError) as caught:
        list(read_lines(tmp_path / name))
    assert caught.value.path == tmp_path / name


def test_a_line_may_reach_the_limit_but_not_pass_it(tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "MAX_LINE_CHARACTERS", 4)
    (tmp_path / "text").write_text("abcd\nabcde\n")
    lines = read_lines(tmp_path / "text")
    assert next(lines) == (1, "abcd")
    with pytest.raises(InputError, match=r"text:2: .*longer than 4"):
        next(lines)
