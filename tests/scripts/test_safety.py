"""Kills, Ctrl-C, full disks and runs that meet: no finished work is lost or spoilt."""

import errno
import json
import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

import pytest
from bam_cli.main import INTERRUPTED, main

from alignment.first_pass import FirstPass
from bam.errors import InputError
from bam.locking import exclusive
from bam.model import model_info
from bam.storage import atomic_path
from serving.rescorer import Rescorer

# A fork has the kernels loaded already, so its time goes into the work that is to be disturbed.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
OUTPUTS = "first-pass.h5", "weights.json", "test.nbest.jsonl", "test.rescored.jsonl"


def start(*arguments, file_size=None):
    """The command in a process of its own, whose files may have a limit on their size."""

    def child():
        if file_size:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.exit(main([str(argument) for argument in arguments]))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    return process


def status(process):
    process.join()
    return process.exitcode


def outcome(folder):
    """The model's digest and the bytes of the other outputs, as far as they are there."""
    found = {name: (folder / name).read_bytes() for name in OUTPUTS if (folder / name).exists()}
    if (folder / "model/bam-model.json").exists():
        found["model"] = model_info(folder / "model")["digest"]
    return found


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def run(speech):
    corpora = "--train", speech.train, "--test", speech.test, "--lexicon", speech.lexicon
    return "run", *corpora, "--recipe", "mono", "--nbest", 5, "--jobs", 1, "-o"


@pytest.fixture(scope="module")
def undisturbed(run, tmp_path_factory):
    """The outcome of a run, and the seconds that its stages took."""
    folder = tmp_path_factory.mktemp("undisturbed")
    assert main([str(argument) for argument in (*run, folder)]) == 0
    assert len(outcome(folder)) == len(OUTPUTS) + 1
    return outcome(folder), sum(
        json.loads((folder / "results.json").read_text())["seconds"].values()
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_run_killed_at_random_moments_ends_as_an_undisturbed_one(
    run, undisturbed, tmp_path, seed
):
    (expected, seconds), rng, kills = undisturbed, random.Random(seed), 0
    # The first kill comes early enough to hit on any machine, and later runs are given longer.
    for attempt in range(100):
        process = start(*run, tmp_path)
        process.join(rng.uniform(0, seconds * (0.02 + attempt / 8)))
        process.kill()
        if status(process) != -signal.SIGKILL:
            break
        kills += 1
        assert outcome(tmp_path).items() <= expected.items()
    assert (process.exitcode, kills > 0) == (0, True)
    assert outcome(tmp_path) == expected


def test_ctrl_c_leaves_whole_files_and_a_rerun_keeps_them(run, undisturbed, tmp_path):
    process = start(*run, tmp_path)
    while process.is_alive() and not (tmp_path / "model").exists():
        time.sleep(0.001)
    os.kill(process.pid, signal.SIGINT)
    assert status(process) == INTERRUPTED
    assert not list(tmp_path.rglob("*.partial*"))
    written = (tmp_path / "first-pass.h5").stat().st_mtime_ns
    assert status(start(*run, tmp_path)) == 0
    assert outcome(tmp_path) == undisturbed[0]
    assert (tmp_path / "first-pass.h5").stat().st_mtime_ns == written


def test_two_runs_on_one_folder_leave_one_whole_result(run, undisturbed, tmp_path):
    processes = [start(*run, tmp_path) for _ in range(2)]
    assert sorted(map(status, processes)) in ([0, 2], [0, 0])
    assert outcome(tmp_path) == undisturbed[0]


def test_a_folder_in_use_is_refused(bam, run, made, speech):
    with exclusive("out"):
        for arguments in (
            run,
            *((verb, speech.dev, *made.using, "-o") for verb in ("align", "train")),
        ):
            assert "out: Another run is writing" in bam(*arguments, "out", status=2).err
    assert not contents("out")


@pytest.mark.parametrize("verb", ["lm", "first-pass", "align", "decode", "train", "rescore", "run"])
def test_a_full_disk_leaves_the_earlier_output(bam, run, made, speech, verb):
    arguments = {
        "lm": ("lm", speech.train, "-o"),
        "first-pass": ("first-pass", speech.dev, "--recipe", "mono", "--jobs", 1, "-o"),
        "align": ("align", speech.dev, *made.using, "-o"),
        "decode": ("decode", speech.dev, *made.using, "--lm", speech.lm, "-o"),
        "train": ("train", speech.dev, *made.using, "-o"),
        "rescore": ("rescore", made.lists, "--corpus", speech.dev, "--model", made.model, "-o"),
        "run": run,
    }[verb]
    bam(*arguments, "out")
    before = contents(".")
    more = ("--order", 2) if verb == "run" else ()
    # Status 1 is also that of a traceback, so the message is looked at too.
    with pytest.MonkeyPatch.context() as patch:
        reader, writer = os.pipe()
        with os.fdopen(writer, "w") as stderr:
            patch.setattr(sys, "stderr", stderr)
            assert status(start(*arguments, "out", *more, file_size=4096)) in (1, 2)
    with os.fdopen(reader) as printed:
        assert printed.read().splitlines()[-1].startswith("bam: ")
    assert contents(".").items() >= before.items()
    assert not list(Path().rglob("*.partial*"))
    bam(*arguments, "out", *more)


def test_a_full_disk_is_told_from_a_bad_path(tmp_path):
    with pytest.raises(InputError, match=r"out: .*Free some space"), atomic_path(tmp_path / "out"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_second_rescoring_into_one_file_is_refused(bam, made, speech, monkeypatch):
    arguments = "rescore", made.lists, "--corpus", speech.dev, "--model", made.model, "-o", "out"
    rescore_corpus = Rescorer.rescore_corpus

    def meet(*given, **named):
        assert "Another run is writing" in bam(*arguments, status=2).err
        return rescore_corpus(*given, **named)

    monkeypatch.setattr(Rescorer, "rescore_corpus", meet)
    bam(*arguments)
    assert list(contents(".")) == [Path("out")]


def test_a_changed_input_is_not_resumed_from_and_other_files_stay(bam, speech, rows, jsonl):
    theirs = [Path("out/notes.txt"), Path("out/model/mine.h5")]
    theirs[1].parent.mkdir(parents=True)
    for path in theirs:
        path.write_text("mine")
    corpora = "--train", "c.jsonl", "--dev", "c.jsonl", "--test", "c.jsonl"
    digests = set()
    for kept in rows, rows[1:]:
        jsonl("c.jsonl", kept)
        bam("run", *corpora, "--recipe", "mono", "--nbest", 5, "--jobs", 1, "-o", "out")
        assert len(jsonl("out/test.rescored.jsonl")) == len(kept)
        digests |= {FirstPass.load("out/first-pass.h5").digest, model_info("out/model")["digest"]}
    assert len(digests) == 4
    assert [path.read_text() for path in theirs] == ["mine", "mine"]
