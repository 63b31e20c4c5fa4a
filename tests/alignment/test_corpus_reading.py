"""The audio here is synthetic noise."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from praatio.textgrid import IntervalTier, Textgrid

from alignment.corpus.check import check_corpus
from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import ReadOptions, check_losses, read_corpus
from alignment.corpus.utterance import Utterance, merge
from alignment.language.lexicon import build_lexicon
from bam.errors import InputError, Skip

ROWS = [("7-1-a", "7", "Café au lait"), ("7-1-b", "7", "don’t"), ("8-1-a", "8", "one two")]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def record(path, seconds=0.5, rate=16000, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).uniform(-0.5, 0.5, (round(seconds * rate), 2))
    soundfile.write(path, noise, rate)
    return path


def lay_out(root, layout, rows=ROWS):
    """Write `rows` in a layout, and return the path to read."""
    files = {}

    def add(name, line):
        files[name] = files.get(name, "") + line + "\n"

    for seed, (name, speaker, text) in enumerate(rows):
        stem = f"wav/{speaker}/{name}"
        record(root / f"{stem}.flac", seed=seed)
        if layout == "kaldi":
            add("wav.scp", f"{name} {stem}.flac")
            add("text", f"{name} {text}")
            add("utt2spk", f"{name} {speaker}")
        elif layout == "sphinx":
            add("etc/c.fileids", f"{speaker}/{name}")
            add("etc/c.transcription", f"<s> {text} </s> ({name})")
        elif layout == "json":
            row = {"id": name, "audio": f"{stem}.flac", "text": text, "speaker": speaker}
            add("c.jsonl", json.dumps(row, ensure_ascii=False))
        elif layout == "librispeech":
            add(f"wav/{speaker}/{speaker}-1.trans.txt", f"{name} {text}")
        else:
            add(f"{stem}.{layout}", text)
    for name, text in files.items():
        write(root / name, text)
    return root / {"kaldi": "", "sphinx": "etc/c.fileids", "json": "c.jsonl"}.get(layout, "wav")


def resave(root, change, encoding="utf-8"):
    for path in sorted(root.rglob("*")):
        if path.is_file() and path.suffix != ".flac":
            path.write_bytes(change(path.read_text(encoding="utf-8")).encode(encoding))


def rows_of(corpus):
    return [(u.id, u.speaker, u.text) for u in corpus.utterances]


layouts = pytest.mark.parametrize(
    "layout", ["kaldi", "sphinx", "json", "librispeech", "lab", "txt"]
)


@layouts
def test_every_layout_gives_the_same_measured_utterances(tmp_path, monkeypatch, layout):
    monkeypatch.chdir(tmp_path)
    corpus = read_corpus(lay_out(Path("déjà vu"), layout))
    assert (rows_of(corpus), corpus.skipped) == (ROWS, ())
    for utterance in corpus.utterances:
        assert Path(utterance.audio).is_absolute()
        assert (utterance.samples, utterance.rate, utterance.seconds) == (8000, 16000, 0.5)
        assert Utterance.from_json(utterance.to_json()) == utterance


@layouts
@pytest.mark.parametrize("seed", range(4))
def test_a_random_corpus_survives_the_ways_that_editors_save(tmp_path, layout, seed):
    rng = random.Random(seed)
    words = ["é", "(so)", "a,b", '"q"', "#0", "你好", "x|", "\\"]
    speakers = rng.choices("123", k=5)
    rows = sorted(
        (f"{speaker}-1-{n}", speaker, " ".join(rng.choices(words, k=rng.randint(1, 5))))
        for n, speaker in enumerate(speakers)
    )

    def edit(text):
        lines = text.splitlines()
        rng.shuffle(lines)
        text = rng.choice(["\r\n", "\r", " \n\n"]).join(lines)
        space = rng.choice([" ", "  "] if layout == "json" else ["\t", "\xa0", "  "])
        return rng.choice(["", "\ufeff"]) + text.replace(" ", space)

    path = lay_out(tmp_path, layout, rows)
    resave(tmp_path, edit)
    assert rows_of(read_corpus(path)) == rows


@layouts
def test_utf_16_needs_the_flag_and_then_works(tmp_path, layout):
    path = lay_out(tmp_path, layout)
    resave(tmp_path, str, "utf-16")
    with pytest.raises(InputError, match="--encoding"):
        check_losses(read_corpus(path).skipped, len(ROWS))
    assert rows_of(read_corpus(path, ReadOptions(encoding="utf-16"))) == ROWS


@pytest.mark.parametrize("layout", ["kaldi", "sphinx", "json", "librispeech", "lab"])
def test_bad_utterances_are_skipped_and_the_rest_are_read(tmp_path, layout):
    bad = [("9-empty", "9", "x"), ("9-gone", "9", "x"), ("9-mute", "9", ""), ("9-short", "9", "x")]
    path = lay_out(tmp_path, layout, ROWS + bad)
    write(tmp_path / "wav/9/9-empty.flac", "")
    (tmp_path / "wav/9/9-gone.flac").unlink()
    record(tmp_path / "wav/9/9-short.flac", 0.02)
    corpus = read_corpus(path)
    assert rows_of(corpus) == ROWS
    assert [skip.id for skip in corpus.skipped] == [name for name, _, _ in bad]
    assert ("9-mute", "9", None) in rows_of(read_corpus(path, transcribed=False))
    assert bad[0] in rows_of(read_corpus(path, measure=False))
    with pytest.raises(InputError, match="4 of 7 utterances"):
        check_losses(corpus.skipped, 7)


@pytest.mark.parametrize(
    ("layout", "name", "line", "message"),
    [
        ("kaldi", "text", "7-1-a again", "'7-1-a' is a duplicate of the one on line 1"),
        ("kaldi", "wav.scp", "alone", "has no audio"),
        ("sphinx", "etc/c.transcription", "no id", "does not end with an id"),
        ("json", "c.jsonl", '{"id": "8-1-a", "audio": "a.wav"}', "duplicate"),
        ("json", "c.jsonl", '{"id": "a", ', "not JSON"),
        ("json", "c.jsonl", "[" * 9999, "not JSON"),
        ("json", "c.jsonl", "[]", "not a JSON object"),
        ("json", "c.jsonl", '{"id": "a"}', 'no "audio"'),
        ("json", "c.jsonl", '{"audio": "a", "text": ["a"]}', "not a string"),
        ("json", "c.jsonl", '{"audio": "a\\u0000"}', "not a character"),
        ("json", "c.jsonl", '{"audio": "a", "start": 2, "end": 1}', "not a stretch of time"),
        ("json", "c.jsonl", '{"audio": "a", "channel": "left"}', "not a channel"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_line_is_refused_by_file_and_line(tmp_path, layout, name, line, message):
    path = lay_out(tmp_path, layout)
    write(tmp_path / name, (tmp_path / name).read_text(encoding="utf-8") + line)
    with pytest.raises(InputError, match=f"{name}:4: .*{message}"):
        read_corpus(path)


@pytest.mark.parametrize("name", ["missing", "", "notes.csv"])
def test_what_is_not_a_corpus_is_refused(tmp_path, name):
    write(tmp_path / "notes.csv", "a,b")
    with pytest.raises(InputError, match="corpus"):
        read_corpus(tmp_path / name)


def test_kaldi_segments_are_honoured(tmp_path):
    write(tmp_path / "wav.scp", f"r {record(tmp_path / 'r.wav', 2)}")
    write(tmp_path / "segments", "a r 0.25 1\nb r 1.5 -1 1\nc r 5 6\nd other 0 1")
    write(tmp_path / "text", "a x\nb x\nc x\nd x\ne x")
    corpus = read_corpus(tmp_path)
    assert [(u.speaker, u.start, u.seconds, u.channel) for u in corpus.utterances] == [
        ("a", 0.25, 0.75, None),
        ("b", 1.5, 0.5, 1),
    ]
    assert [skip.id for skip in corpus.skipped] == ["c", "d", "e"]
    assert "text:5: The transcript has no audio" in corpus.skipped[-1].reason


def test_a_command_runs_only_when_allowed(tmp_path):
    ran = tmp_path / "ran"
    write(tmp_path / "wav.scp", f"a touch '{ran}'; cat '{record(tmp_path / 'a.wav')}' |")
    with pytest.raises(InputError, match=r"wav.scp:1: .*--allow-commands"):
        read_corpus(tmp_path, transcribed=False)
    assert not read_corpus(tmp_path, transcribed=False, measure=False).utterances[0].command
    assert not ran.exists()
    corpus = read_corpus(tmp_path, ReadOptions(allow_commands=True), transcribed=False)
    assert corpus.utterances[0].seconds == 0.5


def test_a_stated_length_spares_opening_the_audio(tmp_path):
    line = '{"audio": "gone.wav", "text": "a", "samples": %s, "rate": 8000}'
    [utterance] = read_corpus(write(tmp_path / "c.jsonl", line % 12000)).utterances
    assert (utterance.seconds, utterance.rate) == (1.5, 8000)
    with pytest.raises(InputError, match=r"c.jsonl:1: .*not a count"):
        read_corpus(write(tmp_path / "c.jsonl", line % 1.5))


def test_a_url_stays_as_it_is(tmp_path):
    path = write(tmp_path / "c.jsonl", '{"id": 7, "audio": "s3://bucket/a.wav", "text": "x"}')
    corpus = read_corpus(path, measure=False)
    assert corpus.utterances == (Utterance("7", "s3://bucket/a.wav", "7", "x"),)


@pytest.mark.parametrize("layout", ["sphinx", "lab"])
def test_one_file_name_under_two_speakers_is_two_utterances(tmp_path, layout):
    path = lay_out(tmp_path, layout, [("a", "ann", "yes"), ("a", "bo", "no")])
    assert rows_of(read_corpus(path)) == [("ann/a", "ann", "yes"), ("bo/a", "bo", "no")]


def test_a_folder_may_hold_clutter_and_link_loops(tmp_path):
    path = record(tmp_path / "take 1.2.WAV")
    write(tmp_path / "take 1.2.txt", "two\nlines")
    write(tmp_path / "._take 1.2.WAV", "resource fork")
    write(tmp_path / "README.txt", "about")
    (tmp_path / "loop").symlink_to(tmp_path)
    corpus = read_corpus(tmp_path)
    assert (rows_of(corpus), corpus.skipped) == ([("take 1.2", "take 1.2", "two lines")], ())
    assert read_corpus(path) == corpus


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_textgrid_tiers_are_speakers_and_intervals_are_segments(tmp_path, form):
    record(tmp_path / "talk.wav", 3)
    grid, path = Textgrid(), tmp_path / "talk.TextGrid"
    grid.addTier(IntervalTier("ann", [(0.5, 1, "hello"), (2, 3, 'say "bye"')], 0, 3))
    grid.addTier(IntervalTier("bo", [(0.75, 2, "hi")], 0, 3))
    grid.addTier(IntervalTier("notes", [(0, 1, "door slams")], 0, 3))
    grid.save(str(path), form, includeBlankSpaces=True)
    assert [
        (u.id, u.speaker, u.text, u.start, u.seconds) for u in read_corpus(tmp_path).utterances
    ] == [
        ("talk-0001", "ann", "hello", 0.5, 0.5),
        ("talk-0002", "bo", "hi", 0.75, 1.25),
        ("talk-0003", "ann", 'say "bye"', 2, 1),
    ]
    lines, clean = path.read_text().splitlines(keepends=True), read_corpus(tmp_path)
    path.write_text("".join(lines), encoding="utf-16")  # as Praat saves any that is not ASCII
    assert read_corpus(tmp_path) == clean
    for kept in range(len(lines)):
        write(path, "".join(lines[:kept]))
        assert not read_corpus(tmp_path).utterances
    write(path, "File type = nonsense")
    assert "TextGrid is malformed" in read_corpus(tmp_path).skipped[0].reason


def test_an4_is_read_whole():
    if "BAM_DATA" not in os.environ:
        pytest.skip("BAM_DATA does not name the folder that holds AN4")
    corpus = read_corpus(Path(os.environ["BAM_DATA"], "an4/etc/an4_test.fileids"))
    assert len(corpus.utterances) == 130
    assert sum(len(utterance.text.split()) for utterance in corpus.utterances) == 773


def test_the_commonest_reason_explains_heavy_losses():
    short = [Skip(n, f"/{n}.wav: The audio is too short, at 0.0{n} s. Cut less.") for n in "12"]
    skipped = [Skip("0", "/0.wav: The audio is truncated. Copy it."), *short]
    check_losses(skipped, 6)
    with pytest.raises(InputError, match=r"3 of 5 .* 2 of them .* too short"):
        check_losses(skipped, 5)


def test_merging_counts_the_same_audio_once_and_keeps_namesakes(tmp_path):
    first = read_corpus(lay_out(tmp_path / "first", "kaldi"))
    shutil.copy(first.utterances[0].audio, tmp_path / "copy.flac")
    write(tmp_path / "renamed.jsonl", json.dumps({"id": "x", "audio": first.utterances[1].audio}))
    others = [tmp_path / "copy.flac", tmp_path / "renamed.jsonl", tmp_path / "first/wav"]
    assert merge([first, *(read_corpus(path, transcribed=False) for path in others)]) == first

    namesake = read_corpus(record(tmp_path / "7-1-a.flac", seed=9), transcribed=False)
    merged = merge([first, namesake, namesake])
    assert [u.id for u in merged.utterances] == ["7-1-a", "7-1-a~2", "7-1-b", "8-1-a"]


def test_merging_keeps_a_transcript_that_only_the_later_corpus_has(tmp_path):
    path = lay_out(tmp_path, "kaldi")
    merged = merge([read_corpus(path / "wav", transcribed=False), read_corpus(path)])
    assert rows_of(merged) == ROWS


def timed(seconds, speakers):
    pairs = enumerate(zip(seconds, speakers, strict=True))
    return [Utterance(f"{n:04}", "", who, samples=length, rate=1) for n, (length, who) in pairs]


def test_groups_are_of_near_equal_length():
    assert [len(group) for group in speaker_groups(timed(62 * [10], 62 * "a"))] == [31, 31]


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_bounded_runs_of_one_speaker_in_any_input_order(seed):
    rng = random.Random(seed)
    utterances = timed(rng.choices([3, 40, 700], [9, 9, 1], k=300), rng.choices("abc", k=300))
    groups = speaker_groups(rng.sample(utterances, 300))
    assert groups == speaker_groups(utterances)
    assert [u for group in groups for u in group] == sorted(utterances, key=lambda u: u.speaker)
    for group in groups:
        assert len({u.speaker for u in group}) == 1
        assert len(group) == 1 or sum(u.seconds for u in group) <= 600


def test_a_check_reports_everything_at_once(tmp_path):
    rows = [("a", "1", "Yes " * 10 + "zebra"), ("b", "2", "no zebra, gnu"), ("cut", "2", "no")]
    path = lay_out(tmp_path, "kaldi", [*rows, ("mute", "2", ""), ("phone", "3", "no")])
    record(tmp_path / "wav/1/a.flac", 3.1, 48000)
    record(tmp_path / "wav/3/phone.flac", 0.1, 8000)
    os.truncate(tmp_path / "wav/2/cut.flac", 9000)
    lexicon = build_lexicon({"yes": {("Y", "S"): 1}, "no": {("N",): 1}, "ah": {("A",): 1}})
    corpus = read_corpus(path)

    findings = check_corpus(corpus, lexicon, ["<s>", "</s>", "<UNK>", "YES", "MAYBE"], jobs=2)
    assert (findings.utterances, findings.speakers, findings.words) == (2, 2, 14)
    assert findings.hours == pytest.approx(0.001)
    assert findings.sample_rates == {48000: 1, 16000: 1}
    assert [skip.id for skip in findings.skipped] == ["cut", "mute", "phone"]
    assert list(findings.unknown_words.items()) == [("zebra", 2), ("gnu", 1)]
    assert list(findings.rare_phones.items()) == [("A", 0), ("N", 1)]
    assert (findings.missing_from_lexicon, findings.missing_from_lm) == (("MAYBE",), {"no": 1})
    assert len(findings.problems) == 7
    assert findings.problems[1].remedy == "Write down what is said"

    assert [s.id for s in check_corpus(corpus, lexicon, listen=False).skipped] == ["mute", "phone"]
