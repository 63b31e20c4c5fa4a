import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from bam_cli.main import main


@pytest.fixture
def bam(capsys, tmp_path, monkeypatch):
    """Call the command in a folder of the test's own, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        capsys.readouterr()
        returned = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert returned == status, printed.err
        assert printed.out or printed.err
        return printed

    return call


@pytest.fixture(scope="session")
def made(speech, first_pass, tmp_path_factory):
    """A first pass, a model and the dev set's lists, and the verbs' usual arguments."""
    folder = tmp_path_factory.mktemp("made")
    file, model, lists = folder / "first-pass.h5", folder / "model", folder / "dev.jsonl"
    first_pass.save(file)
    using = "--first-pass", file, "--jobs", 1
    for arguments in (
        ("train", speech.extra, *using, "-o", model),
        ("decode", speech.dev, *using, "--lm", speech.lm, "--nbest", 5, "-o", lists),
    ):
        assert main([str(argument) for argument in arguments]) == 0
    return SimpleNamespace(first_pass=file, model=model, lists=lists, using=using)


@pytest.fixture
def rows(speech):
    """Three speakers of the dev set, as the lines of a manifest that may lie anywhere."""
    every = [json.loads(line) for line in speech.dev.read_text().splitlines()]
    return [
        row | {"audio": str(speech.dev.parent / row["audio"])}
        for row in every
        if row["speaker"].endswith(("00", "01", "02"))
    ]


@pytest.fixture
def jsonl():
    """Write JSON Lines and return the path, or without rows read them."""

    def write_or_read(path, rows=None):
        if rows is None:
            return [json.loads(line) for line in Path(path).read_bytes().splitlines()]
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        Path(path).write_text(text, encoding="utf-8")
        return path

    return write_or_read
