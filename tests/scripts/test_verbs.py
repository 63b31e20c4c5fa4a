"""What each verb promises on the command line, on synthetic speech."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bam_cli.main import VERBS

from alignment.language.arpa import read_arpa


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help(bam, verb):
    assert f"bam {verb}" in bam(verb, "--help").out


def test_the_command_exits_with_2_and_one_line_for_bad_input(tmp_path):
    (tmp_path / "c.jsonl").write_text('{"audio": "a.wav"}\n{"audio": \n')
    command = [sys.executable, "-m", "bam_cli", "check", "c.jsonl"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(r"bam: .*c\.jsonl:2: The line is not JSON.*\. Write .*\n", done.stderr)


def test_check_lists_every_skip_and_unknown_word_and_sums_up(bam, speech, rows, jsonl):
    rows[0]["text"] += " zq zq za zb zc zd ze"
    rows[1]["audio"] = "gone.wav"
    out = bam("check", jsonl("c.jsonl", rows), "--lexicon", speech.lexicon, "--lm", speech.lm).out
    assert (
        f"3 speakers, {sum(len(r['text'].split()) for r in rows if r is not rows[1])} words" in out
    )
    assert "Unknown word: zq (2)" in out
    assert "Unknown word: ze (1)" in out
    assert re.search(rf"Skipped {rows[1]['id']}: .*gone\.wav", out)


def test_lm_takes_the_same_sentences_from_text_and_from_corpora(bam, rows, jsonl):
    Path("plain.txt").write_text("".join(f"{row['text']}\n" for row in rows))
    Path("data").mkdir()
    for name, field in ("text", "text"), ("wav.scp", "audio"):
        Path("data", name).write_text("".join(f"{row['id']} {row[field]}\n" for row in rows))
    models = set()
    for source in "plain.txt", jsonl("c.jsonl", rows), "data", "data/text":
        bam("lm", source, "--order", 2, "-o", "lm.arpa")
        models.add(Path("lm.arpa").read_bytes())
    assert len(models) == 1
    said = {word for row in rows for word in row["text"].split()}
    assert set(read_arpa("lm.arpa").words) == said | {"<s>", "</s>", "<unk>"}


def test_first_pass_prints_what_adaptation_gained_and_info_describes_it(bam, speech):
    err = bam(
        "first-pass", speech.train, "--lexicon", speech.lexicon, "--no-perturb", "-o", "f"
    ).err
    assert 0 < float(re.search(r"log-likelihood by (\S+) a frame", err)[1]) < 20
    info = json.loads(bam("info", "f", "--json").out)
    assert f"sat, {info['states']:,} senones, {info['gaussians']:,} Gaussians" in err


def test_first_pass_refuses_the_lexicon_of_another_language(bam, speech):
    Path("lexicon").write_text("oui w i\nthe t e\n")
    err = bam("first-pass", speech.train, "--lexicon", "lexicon", "-o", "f", status=2).err
    assert "not in the lexicon" in err


def test_align_gives_the_same_words_and_scores_in_each_format(bam, made, rows, jsonl):
    for format in "jsonl", "ctm", "textgrid":
        err = bam("align", jsonl("c.jsonl", rows), *made.using, "--format", format, "-o", "out").err
        assert f"Aligned {len(rows)} utterances" in err
    timings = jsonl("out/alignments.jsonl")
    assert [" ".join(w["label"] for w in t["words"]) for t in timings] == [r["text"] for r in rows]
    assert all(part["score"] for t in timings for part in (t, *t["words"], *t["phones"]))
    ctm = [line.split() for line in Path("out/words.ctm").read_text().splitlines()]
    assert [(name, float(start), word) for name, _, start, _, word, _ in ctm] == [
        (t["id"], word["start"], word["label"]) for t in timings for word in t["words"]
    ]
    assert {path.stem for path in Path("out").glob("*.TextGrid")} == {row["id"] for row in rows}


def test_saved_frames_train_the_model_that_info_describes(bam, made, speech):
    bam("align", speech.dev, *made.using, "--format", "frames", "-o", "frames")
    saved = json.loads(bam("train", "--aligned", "frames", "--jobs", 1, "-o", "a", "--json").out)
    bam("train", speech.dev, *made.using, "-o", "b")
    info = json.loads(bam("info", "b", "--json").out)
    assert all(info[name] == saved[name] for name in ("states", "gaussians", "digest"))


def test_decode_prints_the_best_text_of_its_lists(bam, made, speech, jsonl):
    out = bam("decode", speech.dev, *made.using, "--lm", speech.lm).out
    lists = jsonl(made.lists)
    assert out.splitlines() == [f"{one['id']} {one['hypotheses'][0]['text']}" for one in lists]
    assert all(1 <= len(one["hypotheses"]) <= 5 for one in lists)
    assert all({"text", "am", "lm"} <= h.keys() for one in lists for h in one["hypotheses"])


def test_tuned_weights_give_their_error_rate_in_each_format(bam, made, speech, jsonl):
    given = made.lists, "--corpus", speech.dev, "--model", made.model
    promised = re.search(r"give (\S+)% WER", bam("tune", *given, "-o", "weights.json").err)[1]
    for format in "jsonl", "text", "trn", "ctm":
        bam("rescore", *given, "--weights", "weights.json", "--format", format, "-o", format)
    rates = json.loads(bam("wer", speech.dev, "jsonl", "--json").out)
    assert f"{rates['wer']:.2f}" == promised
    assert rates["oracle_wer"] <= rates["wer"]
    assert rates["words"] == sum(len(row["text"].split()) for row in jsonl(speech.dev))

    lists = jsonl("jsonl")
    for one in lists:
        scores = [hypothesis["score"] for hypothesis in one["hypotheses"] if "bam" in hypothesis]
        assert scores and scores == sorted(scores, reverse=True)
    best = [(one["id"], one["hypotheses"][0]["text"]) for one in lists]
    assert Path("text").read_text().splitlines() == [f"{name} {text}" for name, text in best]
    assert Path("trn").read_text().splitlines() == [f"{text} ({name})" for name, text in best]
    assert Path("ctm").read_text().split()[4::6] == " ".join(text for _, text in best).split()


@pytest.mark.parametrize("name", ["dev.nbest", "dev.hyp", "dev.lm"])
def test_lists_are_read_back_under_any_name(bam, made, speech, name):
    shutil.copy(made.lists, name)
    assert bam("wer", speech.dev, name).out == bam("wer", speech.dev, made.lists).out


def test_run_writes_its_results_and_then_has_nothing_to_do(bam, speech):
    arguments = "--train", speech.train, "--test", speech.test, "--recipe", "mono", "--jobs", 1
    bam("run", *arguments, "-o", "out")
    results = json.loads(Path("out/results.json").read_text())
    for name, lists in ("first_pass_wer", "nbest"), ("rescored_wer", "rescored"):
        rates = json.loads(bam("wer", speech.test, f"out/test.{lists}.jsonl", "--json").out)
        assert results[name] == rates["wer"]
    made = [Path("out", name) for name in ("first-pass.h5", "model/bam-model.json", "weights.json")]
    times = [path.stat().st_mtime_ns for path in made]
    bam("run", *arguments, "-o", "out")
    assert [path.stat().st_mtime_ns for path in made] == times


COMMANDS = [
    "check CORPUS --lexicon LEXICON --lm LM",
    "lm CORPUS --lexicon LEXICON -o out",
    "first-pass CORPUS --lexicon LEXICON -o out",
    "align CORPUS --first-pass FIRST -o out",
    "decode CORPUS --first-pass FIRST --lm LM --weights WEIGHTS -o out",
    "train CORPUS --first-pass FIRST -o out",
    "tune LISTS --corpus CORPUS --model MODEL -o out",
    "rescore LISTS --corpus CORPUS --model MODEL --weights WEIGHTS -o out",
    "wer CORPUS LISTS",
    "info MODEL",
    "info FIRST",
    "run --train CORPUS --test CORPUS --lexicon LEXICON --lm LM -o out",
]
TEXTS = "CORPUS", "LEXICON", "LM", "LISTS", "WEIGHTS"


def reading(*kinds):
    """Each command with each of these kinds of file that it reads."""
    pairs = [(line, kind) for line in COMMANDS for kind in kinds if kind in line.split()]
    return [
        pytest.param(line.split(), kind, id=f"{line.split()[0]}-{kind}") for line, kind in pairs
    ]


@pytest.fixture
def files(bam, speech, made):
    Path("weights.json").write_text('{\n"lm_weight": 12\n}\n')
    return {
        "CORPUS": speech.dev, "LEXICON": speech.lexicon, "LM": speech.lm, "LISTS": made.lists,
        "WEIGHTS": Path("weights.json"), "FIRST": made.first_pass, "MODEL": made.model,
    }  # fmt: skip


@pytest.fixture
def refusal(bam, files):
    """The one line that a command prints when some of its files are replaced by bad ones."""

    def call(command, **bad):
        printed = bam(*((files | bad).get(word, word) for word in command), status=2)
        assert not printed.out
        assert not Path("out").is_file()
        [line] = printed.err.splitlines()
        return line

    return call


@pytest.mark.parametrize(("command", "kind"), reading(*TEXTS))
def test_a_bad_line_is_refused_by_file_and_line(refusal, files, command, kind):
    lines = files[kind].read_text().splitlines(keepends=True)
    number = 9 if kind == "LM" else 2
    lines[number - 1] = "oops\n"
    Path("bad.jsonl").write_text("".join(lines))
    assert f"bad.jsonl:{number}: " in refusal(command, **{kind: "bad.jsonl"})


@pytest.mark.parametrize(("command", "kind"), reading(*TEXTS))
def test_utf_16_is_refused_with_the_remedy(refusal, files, command, kind):
    Path("bad.jsonl").write_text(files[kind].read_text(), encoding="utf-16")
    assert re.search("bad.jsonl:1: .*--encoding", refusal(command, **{kind: "bad.jsonl"}))


@pytest.mark.parametrize(("command", "kind"), reading(*TEXTS, "FIRST", "MODEL"))
def test_a_missing_file_is_named(refusal, command, kind):
    assert "gone.jsonl: " in refusal(command, **{kind: "gone.jsonl"})


@pytest.mark.parametrize(("command", "kind"), reading("FIRST", "MODEL"))
@pytest.mark.parametrize("fault", ["cut", "newer"])
def test_a_damaged_or_newer_model_is_refused_by_name(refusal, files, command, kind, fault):
    (shutil.copytree if kind == "MODEL" else shutil.copy)(files[kind], "copy")
    path = Path("copy/bam-model.json" if kind == "MODEL" else "copy")
    data = path.read_bytes()
    newer = re.sub(rb'(first pass|"version":) \d+', rb"\1 99", data, count=1)
    path.write_bytes(newer if fault == "newer" else data[:-20])
    expected = "Upgrade" if fault == "newer" else "damaged"
    assert re.search(f"{path}: .*{expected}", refusal(command, **{kind: "copy"}))


WRITERS = [
    pytest.param(line.split(), id=line.split()[0])
    for line in (
        *(c for c in COMMANDS if c.startswith(("lm", "first-pass", "decode", "tune", "rescore"))),
        "consensus CORPUS -o out",
        "consensus CORPUS -o merged.csv --workers out",
        "topics CORPUS -o out",
        "transfer --source CORPUS --target CORPUS -o out",
        "transfer --source CORPUS --target CORPUS -o labels --save out",
    )
]


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize(
    ("output", "message"),
    [(".", "folder"), ("c.jsonl", "replace an input"), ("c.jsonl/out", "Cannot be written")],
)
def test_a_bad_output_is_refused_before_any_input_is_read(refusal, command, output, message):
    Path("c.jsonl").write_text("not read")
    assert message in refusal(command, CORPUS="c.jsonl", out=output)
    assert Path("c.jsonl").read_text() == "not read"


def test_a_url_never_becomes_a_local_folder(bam, speech):
    assert "URL" in bam("lm", speech.dev, "-o", "s3://bucket/lm.arpa", status=2).err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("command", ["info model URL", "serve URL --shards 1"])
def test_a_misplaced_address_does_not_show_its_password(bam, command):
    words = command.replace("URL", "redis://:hunter2@127.0.0.1:1/m").split()
    assert "hunter2" not in bam(*words, status=2).err
