import csv
import gzip
import random

import pytest

from assistant.tables import read_table, write_table
from bam.errors import InputError

ROWS = [["t1", "well, yes"], ["t2", 'a "b"; c']]


def read(tmp_path, content, name="table.csv", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for _, row in read_table(path, ("task", "text"), **options).rows]


@pytest.mark.parametrize(
    "content",
    [
        'task,text\nt1,"well, yes"\nt2,"a ""b""; c"',
        '\ufefftask;text\r\nt1;well, yes\r\nt2;"a ""b""; c"\r\n;\r\n',
        'task\ttext\rt1\twell, yes\rt2\ta "b"; c\r',
        'sep=;\n"Task";"Text"\n"t1";"well, yes"\n"t2";"a ""b""; c"\n',
        'Batch 7,,\n\n,Text ,TASK,\n0, "well, yes", t1 ,\n\n1,"a ""b""; c",t2\n',
        'task,text\nt1,"well, yes"\n\ufefftask,text\nt2,"a ""b""; c"\n',
    ],
)
def test_spreadsheets_forms_read_alike(tmp_path, content):
    assert read(tmp_path, content) == ROWS


def test_other_encodings_and_gzip_are_read(tmp_path):
    text = "task\ttext\nt\tgrüß\n"
    assert read(tmp_path, text.encode("utf-16"), encoding="utf-16") == [["t", "grüß"]]
    assert read(tmp_path, gzip.compress(text.encode()), "a.csv.gz") == [["t", "grüß"]]


def test_a_row_knows_its_first_line_and_may_be_long_or_short(tmp_path):
    (tmp_path / "a.csv").write_text(f'title\ntask,text\na,"x\ny"\nb,{"z" * 200_000}\nc\n')
    rows = list(read_table(tmp_path / "a.csv", ("task", "text")).rows)
    assert rows == [(3, ["a", "x\ny"]), (5, ["b", "z" * 200_000]), (6, ["c", ""])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "1: The file is empty"),
        ("t1,yes\n", "1: No header .* task,text"),
        ("task,text,Text\n", "1: Two columns are named text"),
        ("task,text\nt1,ok\nt2,well, yes\n", "3: The row has more cells"),
        ('task,text\nt1,"open\nt2,b\n', "2: A quote"),
        ('task,text\nt1,"open\nt2,"b"\n', "2: A quote"),
        (b"task,text\nt1,gr\xfc\n", "2: .*--encoding"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv:{message}"):
        read(tmp_path, content)


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1", "\t=A1"]
    plain = ["-1", "+1", "-0.5", "1e-3", "-", "'tis", "a=b"]
    write_table(tmp_path / "a.csv", ["=x"], [[cell] for cell in formulas + plain])
    with (tmp_path / "a.csv").open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == [f"'{cell}" for cell in ["=x", *formulas]] + plain


def test_what_is_written_reads_back(tmp_path):
    rng = random.Random(0)
    texts = ["".join(rng.choices("'=+-@1. a,;\"\n", k=rng.randrange(6))) for _ in range(2000)]
    rows = [[str(number), text.strip()] for number, text in enumerate(texts)]
    write_table(tmp_path / "a.csv", ("task", "text"), rows)
    assert [row for _, row in read_table(tmp_path / "a.csv", ("task", "text")).rows] == rows


def test_a_lone_column_keeps_its_commas_and_a_row_like_its_header(tmp_path):
    (tmp_path / "t.tsv").write_text('text\nwell, yes\nText\n"no, never"\n')
    rows = read_table(tmp_path / "t.tsv", ("text",)).rows
    assert [cell for _, (cell,) in rows] == ["well, yes", "Text", "no, never"]
