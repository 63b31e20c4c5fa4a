"""The files that people bring, through the verbs. The speech is synthetic.

Each form and the test that covers it. A bare name is in this module; `audio::` stands for
test_audio.py and so on, and `test_` is left out.

Bit depths, WAV headers, FLAC, SPHERE   audio::lossless_forms_give_the_same_samples
                                        audio::a_streamed_header_gives_the_same_samples
MP3, Ogg, other and mixed rates         mixed_formats_and_rates_align_alike
8 kHz                                   narrow_band_trains_its_own_model_and_no_other
Stereo                                  audio::stereo_is_mixed_down_unless_a_channel_is_named
Empty, cut, 20 ms or missing audio      bad_audio_is_skipped_and_listed_by_every_verb
Digital silence, clipping               silence_and_clipping_give_no_nan
A long recording                        a_long_recording_aligns_as_its_sentences_do
Segments                                segments_share_their_recordings_textgrid
A command in wav.scp                    a_command_runs_only_with_its_flag
Spaces, accents, one name twice         odd_paths_and_namesakes_are_utterances
CRLF, tabs, BOM, order of lines         windows_text_gives_the_clean_result
UTF-16, Latin-1                         windows_text_gives_the_clean_result
                                        verbs::utf_16_is_refused_with_the_remedy
                                        textfile::a_wrong_encoding_names_the_line_and_the_flag
Case, NFD, apostrophes, punctuation     spelling_is_matched_loosely_and_kept
                                        lexicon::a_mark_that_the_language_spells_with_is_never_stripped
An unknown word                         an_unknown_word_is_noise_and_is_listed
                                        mphone::silence_and_noise_take_no_context_and_noise_cuts_it
Empty text, id twice, no audio          entries_that_do_not_pair_up_are_named
A transcript of other audio             a_wrong_transcript_is_left_out
                                        first_pass::swapped_transcripts_are_flagged_and_left_out
Variants, comments, duplicate entries   lexicon::other_forms_give_the_clean_lexicon
Probabilities, any phone set            lexicon::any_phone_set_is_read
An entry without phones                 verbs::a_bad_line_is_refused_by_file_and_line
Words and phones like `sil` or `#0`     reserved_looking_symbols_clash_with_nothing
ARPA's forms, order 1 to 5              ngram::forms_of_one_file_score_alike
                                        ngram::minus_99_makes_no_arc_and_no_backoff
                                        a_gzipped_model_of_any_order_decodes
No output and no error                  losing_over_half_fails_in_every_verb
Alignment fails inside the beam         a_failed_beam_is_widened
Scores for alignments                   verbs::align_gives_the_same_words_and_scores_in_each_format
A TextGrid that ends early              export::textgrid_tiers_span_the_recording_exactly
A few minutes of speech                 first_pass::model_sizes_follow_the_data_down_to_a_few_utterances
The number of jobs                      results_do_not_depend_on_jobs
                                        first_pass::the_first_pass_does_not_depend_on_the_number_of_jobs
One speaker, all cores                  one_speaker_is_spread_over_the_jobs
Other files in the output, stale caches safety::a_changed_input_is_not_resumed_from_and_other_files_stay
Adaptation that does nothing            verbs::first_pass_prints_what_adaptation_gained_and_info_describes_it
"""  # noqa: E501

import json
import re
import shlex
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from praatio import textgrid

from alignment.corpus.reading import read_corpus
from alignment.search import forced
from mr.chunks import make_chunks
from mr.options import TrainingOptions

RATE = 16000


@pytest.fixture
def align(bam, made, jsonl):
    """The alignments of a corpus, or of a manifest's rows, by id."""

    def call(corpus, *more):
        corpus = jsonl("c.jsonl", corpus) if isinstance(corpus, list) else corpus
        bam("align", corpus, *made.using, *more, "-o", "out")
        return {timing["id"]: timing for timing in jsonl("out/alignments.jsonl")}

    return call


@pytest.fixture(params=["first-pass", "align", "decode", "train", "tune", "rescore"])
def verb(request, bam, made, speech, rows, jsonl):
    """Call each verb that listens to audio, with its skips in out/skipped.jsonl."""
    ids = {row["id"] for row in rows}
    lists = jsonl("lists.jsonl", [one for one in jsonl(made.lists) if one["id"] in ids])
    rescoring = lists, "--corpus", "c.jsonl", "--model", made.model, "-o", "out/file"
    arguments = {
        "first-pass": ("c.jsonl", "--recipe", "mono", "-o", "out/file"),
        "align": ("c.jsonl", *made.using, "-o", "out"),
        "decode": ("c.jsonl", *made.using, "--lm", speech.lm, "-o", "out/file"),
        "train": ("c.jsonl", *made.using, "-o", "out"),
    }.get(request.param, rescoring)

    def call(rows, status=0):
        jsonl("c.jsonl", rows)
        return bam(request.param, *arguments, status=status)

    return call


def samples(row):
    return soundfile.read(row["audio"])[0]


def recorded(row, name, sound, rate=RATE, **form):
    """The row with new audio."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, sound, rate, **form)
    return row | {"audio": name}


def edges(timings):
    return np.array([(w["start"], w["end"]) for timing in timings for w in timing["words"]])


def kaldi(rows, **files):
    """A Kaldi data directory. `files` add to its lines."""
    Path("data").mkdir(exist_ok=True)
    for name, field in ("wav.scp", "audio"), ("text", "text"), ("utt2spk", "speaker"):
        lines = "".join(f"{row['id']} {row[field]}\n" for row in rows)
        Path("data", name).write_text(lines + files.get(name, ""), encoding="utf-8")
    return "data"


def test_the_table_names_tests_that_exist():
    named = re.findall(r"(?m) (?:(\w+)::)?(\w+_\w+_\w+)$", __doc__)
    assert len(named) > 35
    for module, name in named:
        paths = Path(__file__).parents[1].glob(f"*/test_{module or 'inputs'}.py")
        assert any(f"def test_{name}(" in path.read_text("utf-8") for path in paths), name


def test_mixed_formats_and_rates_align_alike(align, rows):
    clean = align(rows)
    forms = ("mp3", 44100), ("ogg", 48000), ("WAV", 22050), ("flac", 48000)
    for i, (suffix, rate) in enumerate(forms):
        sound = soxr.resample(samples(rows[i]), RATE, rate)
        rows[i] = recorded(rows[i], f"{i}.{suffix}", np.column_stack((sound, sound)), rate)
    assert np.median(abs(edges(align(rows).values()) - edges(clean.values()))) <= 0.01


def test_narrow_band_trains_its_own_model_and_no_other(bam, made, rows, jsonl):
    narrow = [recorded(r, f"{r['id']}.wav", soxr.resample(samples(r), 2, 1), 8000) for r in rows]
    bam("first-pass", jsonl("c.jsonl", narrow), "--recipe", "mono", "-o", "narrow.h5")
    assert json.loads(bam("info", "narrow.h5", "--json").out)["sample_rate"] == 8000
    bam("align", "c.jsonl", "--first-pass", "narrow.h5", "--jobs", 1, "-o", "out")
    err = bam("align", "c.jsonl", *made.using, "-o", "out", status=2).err
    assert "at 8 kHz and the model at 16 kHz" in err


def test_bad_audio_is_skipped_and_listed_by_every_verb(verb, rows, jsonl):
    Path("empty.wav").touch()
    recorded(rows[0], "whole.flac", samples(rows[0]))
    Path("cut.flac").write_bytes(Path("whole.flac").read_bytes()[:9000])
    recorded(rows[0], "short.wav", np.zeros(320))
    for row, name in zip(
        rows[::2], ("empty.wav", "cut.flac", "short.wav", "gone.wav"), strict=False
    ):
        row["audio"] = name
    assert "skipped 4 utterances" in verb(rows).err
    skips = {skip["id"]: skip["reason"] for skip in jsonl("out/skipped.jsonl")}
    assert all(row["audio"] in skips[row["id"]] for row in rows[:8:2])


def test_losing_over_half_fails_in_every_verb(verb, rows):
    err = verb([rows[0], *(row | {"audio": f"{row['id']}.wav"} for row in rows[1:])], status=2).err
    assert "over half" in err
    assert not any(Path("out", name).exists() for name in ("file", "alignments.jsonl"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_silence_and_clipping_give_no_nan(verb, rows):
    rows[0] = recorded(rows[0] | {"speaker": "mute"}, "silent.wav", np.zeros(3 * RATE))
    rows[1] = recorded(rows[1], "loud.wav", np.clip(50 * samples(rows[1]), -1, 1))
    rows[2] = recorded(rows[2], "padded.wav", np.pad(samples(rows[2]), RATE))
    printed = verb(rows)
    written = [path.read_bytes() for path in Path("out").iterdir() if path.is_file()]
    texts = [*printed, *(data.decode() for data in written if data.isascii())]
    assert not re.search(r"(?i)\b(nan|inf|infinity)\b", " ".join(texts))


@pytest.fixture
def joined(rows):
    """The rows as segments of one recording, with a second of silence before each and after."""
    parts, segments = [np.zeros(RATE)], []
    for row in rows:
        start, sound = sum(map(len, parts)) / RATE, samples(row)
        segments.append(
            row | {"audio": "talk.wav", "start": start, "end": start + len(sound) / RATE}
        )
        parts += sound, np.zeros(RATE)
    return segments, np.concatenate(parts)


def test_a_long_recording_aligns_as_its_sentences_do(align, rows):
    own = [row for row in rows if row["speaker"] == rows[0]["speaker"]] * 30
    sentences, sounds = align(rows), [samples(row) for row in own]
    starts = np.cumsum([0, *map(len, sounds)]) / RATE
    expected = np.concatenate([edges([sentences[r["id"]]]) + starts[i] for i, r in enumerate(own)])
    whole = {"id": "long", "text": " ".join(row["text"] for row in own)}
    found = edges(align([recorded(whole, "long.wav", np.concatenate(sounds))]).values())
    assert np.quantile(abs(found - expected), 0.9) < 0.03


def test_segments_share_their_recordings_textgrid(bam, align, made, rows, joined):
    segments, sound = joined
    clean = align(rows)
    soundfile.write("talk.wav", sound, RATE)
    assert align(segments) == clean
    bam("align", "c.jsonl", *made.using, "--format", "textgrid", "-o", "grids")
    grid = textgrid.openTextgrid("grids/talk.TextGrid", False, reportingMode="error")
    assert grid.maxTimestamp == len(sound) / RATE
    for speaker in {row["speaker"] for row in rows}:
        own = [segment for segment in segments if segment["speaker"] == speaker]
        words = grid.getTier(f"{speaker} - words").entries
        assert " ".join(word.label for word in words) == " ".join(s["text"] for s in own)
        expected = np.concatenate([edges([clean[s["id"]]]) + s["start"] for s in own])
        np.testing.assert_allclose([word[:2] for word in words], expected, atol=1e-5)


def test_a_users_textgrid_is_never_replaced(bam, made, rows):
    shutil.copy(rows[0]["audio"], "talk.wav")
    grid, seconds = textgrid.Textgrid(), len(samples(rows[0])) / RATE
    grid.addTier(textgrid.IntervalTier("ann", [(0, seconds, rows[0]["text"])], 0, seconds))
    grid.save("talk.TextGrid", "long_textgrid", includeBlankSpaces=True)
    before = Path("talk.TextGrid").read_bytes()
    err = bam("align", ".", *made.using, "--format", "textgrid", "-o", ".", status=2).err
    assert "talk.TextGrid: " in err
    assert Path("talk.TextGrid").read_bytes() == before


def test_a_command_runs_only_with_its_flag(bam, align, made, rows):
    piped = kaldi([r | {"audio": f"touch ran; cat {shlex.quote(r['audio'])} |"} for r in rows])
    err = bam("align", piped, *made.using, "-o", "out", status=2).err
    assert re.search("wav.scp:1: .*--allow-commands", err)
    assert not Path("ran").exists()
    assert align(piped, "--allow-commands") == align(rows)


def test_odd_paths_and_namesakes_are_utterances(align, rows):
    texts = {"Zoë M/día 1": rows[0], "bo/día 1": rows[-1]}
    for stem, row in texts.items():
        recorded(row, f"my corpus/{stem}.wav", samples(row))
        Path(f"my corpus/{stem}.lab").write_text(row["text"])
    found = {name: [w["label"] for w in t["words"]] for name, t in align("my corpus").items()}
    assert found == {stem: row["text"].split() for stem, row in texts.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_windows_text_gives_the_clean_result(align, rows, encoding):
    for path in Path(kaldi(rows)).iterdir():
        lines = [line.replace(" ", "\t", 1) for line in reversed(path.read_text().splitlines())]
        text = "\r\n\r\n".join(lines).replace(" ", "\xa0" if path.name == "text" else " ")
        path.write_bytes(f"\ufeff{text}".encode(encoding))
    assert align("data", "--encoding", encoding) == align(rows)


def test_spelling_is_matched_loosely_and_kept(bam, align, made, speech, rows, jsonl):
    clean = align(rows)
    for row in rows:
        row["text"] = "“" + ", ".join(row["text"].upper().split()) + "!”"
    shouted = align(rows)
    assert np.array_equal(edges(shouted.values()), edges(clean.values()))
    assert all(word["label"].isupper() for t in shouted.values() for word in t["words"])

    Path("upper.arpa").write_text(
        re.sub(r"(?<=\s)[a-z]+(?=\s)(?! \d=)", lambda word: word[0].upper(), speech.lm.read_text())
    )
    lower, upper = (
        bam("decode", "c.jsonl", *made.using, "--lm", lm).out for lm in (speech.lm, "upper.arpa")
    )
    assert upper.lower() == lower

    Path("lexicon").write_text("café K\ndon't D\n", encoding="utf-8")
    row = rows[0] | {"text": unicodedata.normalize("NFD", "CAFÉ don’t")}
    assert "Unknown" not in bam("check", jsonl("c.jsonl", [row]), "--lexicon", "lexicon").out


def test_an_unknown_word_is_noise_and_is_listed(align, rows):
    known = [dict(row) for row in rows]
    for row in rows[:2]:
        row["text"] = "Zyzzyva " + row["text"].partition(" ")[2]
    timing = align(rows)[rows[0]["id"]]
    assert (timing["words"][0]["label"], timing["phones"][0]["label"]) == ("Zyzzyva", "spn")
    assert Path("out/unknown-words.txt").read_text() == "2 Zyzzyva\n"
    align(known)
    assert not Path("out/unknown-words.txt").exists()


def test_entries_that_do_not_pair_up_are_named(bam, align, made, rows, jsonl):
    rows[1]["text"] = ""
    assert len(align(kaldi(rows, text="stray some words\n"))) == len(rows) - 1
    skips = {skip["id"]: skip["reason"] for skip in jsonl("out/skipped.jsonl")}
    assert "text:2: The transcript is missing or empty" in skips[rows[1]["id"]]
    assert f"text:{len(rows) + 1}: The transcript has no audio" in skips["stray"]
    err = bam("align", kaldi([rows[0], *rows]), *made.using, "-o", "out", status=2).err
    assert re.search(f":2: The id '{rows[0]['id']}' is a duplicate", err)


def test_a_wrong_transcript_is_left_out(bam, made, rows, jsonl):
    rows[0]["text"], rows[-1]["text"] = rows[-1]["text"], rows[0]["text"]
    out = bam("train", jsonl("c.jsonl", rows), *made.using, "-o", "out", "--json").out
    assert json.loads(out)["utterances"] == len(rows) - 2
    assert [skip["id"] for skip in jsonl("out/skipped.jsonl")] == [rows[0]["id"], rows[-1]["id"]]


def test_reserved_looking_symbols_clash_with_nothing(bam, speech, jsonl):
    odd = ["sil", "<eps>", "#0", "/", "~", "___"]
    names = dict(zip(["the", "is", "where", "and", "a", "my"], odd, strict=True))
    names |= dict(zip(["AH", "T", "N", "S", "R", "IH"], odd, strict=True))

    def renamed(text):
        return re.sub(r"\S+", lambda word: names.get(word[0], word[0]), text)

    Path("lexicon").write_text(renamed(speech.lexicon.read_text()))
    rows = [
        row | {"text": renamed(row["text"]), "audio": str(speech.train.parent / row["audio"])}
        for row in jsonl(speech.train)
    ]
    given = jsonl("c.jsonl", rows), "--lexicon", "lexicon"
    bam("first-pass", *given, "--recipe", "mono", "-o", "first.h5")
    bam("lm", *given, "-o", "lm.arpa")
    bam("align", "c.jsonl", "--first-pass", "first.h5", "--jobs", 1, "-o", "out")
    for part in "words", "phones":
        assert set(odd) <= {x["label"] for t in jsonl("out/alignments.jsonl") for x in t[part]}
    heard = bam("decode", "c.jsonl", "--first-pass", "first.h5", "--lm", "lm.arpa").out
    assert set(odd) <= set(heard.split())


@pytest.mark.parametrize("order", [1, 5])
def test_a_gzipped_model_of_any_order_decodes(bam, made, rows, jsonl, order):
    bam("lm", jsonl("c.jsonl", rows), "--order", order, "-o", "lm.arpa.gz")
    bam("decode", "c.jsonl", *made.using, "--lm", "lm.arpa.gz", "-o", "lists")
    assert json.loads(bam("wer", "c.jsonl", "lists", "--json").out)["wer"] < 25


def test_a_failed_beam_is_widened(bam, align, made, rows, monkeypatch):
    clean, beams = align(rows), forced.BEAMS
    monkeypatch.setattr(forced, "BEAMS", (1e-4,))
    bam("align", "c.jsonl", *made.using, "-o", "out", status=2)
    monkeypatch.setattr(forced, "BEAMS", (1e-4, *beams))
    assert align(rows).keys() == clean.keys()


def test_results_do_not_depend_on_jobs(bam, made, speech):
    given = "--model", made.model, "-o", "out"
    for arguments in (
        ("decode", speech.dev, "--lm", speech.lm, "--nbest", 5, *given),
        ("rescore", made.lists, "--corpus", speech.dev, *given),
    ):
        outputs = set()
        for jobs in 1, 3:
            bam(*arguments, "--jobs", jobs)
            outputs.add(Path("out").read_bytes())
        assert len(outputs) == 1


def test_one_speaker_is_spread_over_the_jobs(bam, rows, jsonl):
    hour = [rows[0] | {"id": str(number)} for number in range(3600 * RATE // len(samples(rows[0])))]
    utterances = read_corpus(jsonl("c.jsonl", hour)).utterances
    assert len([*make_chunks(utterances, TrainingOptions().chunk_minutes)]) >= 4


def test_ids_that_look_like_paths_stay_inside_the_output(bam, made, speech, rows, jsonl, tmp_path):
    names = "../up", str(tmp_path / "absolute"), "..", "a/../../b", "c:\\d", "-o", "x y\tz"
    for row, name in zip(rows, names, strict=False):
        row["id"] = name
    jsonl("c.jsonl", rows)
    for format in "textgrid", "ctm", "frames":
        bam("align", "c.jsonl", *made.using, "--format", format, "-o", "deep/out")
    bam("train", "c.jsonl", *made.using, "-o", "deep/out")
    bam("decode", "c.jsonl", *made.using, "--lm", speech.lm, "-o", "deep/out/lists")
    assert {one["id"] for one in jsonl("deep/out/lists")} == {row["id"] for row in rows}
    assert len(list(Path("deep/out").glob("*.TextGrid"))) == len(rows)
    folders = {
        path.parent for path in Path().rglob("*") if path.is_file() and path.name != "c.jsonl"
    }
    assert folders == {Path("deep/out")}


def test_the_encoding_of_a_corpus_does_not_garble_what_bam_wrote(bam, rows, jsonl):
    row = rows[0] | {"text": "café olé"}
    Path(kaldi([row]), "text").write_text(f"{row['id']} {row['text']}", encoding="latin-1")
    jsonl(
        "lists.jsonl", [{"id": row["id"], "hypotheses": [{"text": "café olé", "am": 0, "lm": 0}]}]
    )
    printed = bam("wer", "data", "lists.jsonl", "--json", "--encoding", "latin-1").out
    assert json.loads(printed)["wer"] == 0


def test_transcripts_that_are_left_out_of_a_count_or_a_model_are_named(bam, rows, jsonl):
    for name, text in ("a", "one"), ("b", "two"), ("c", "café"):
        recorded(rows[0], f"talk/{name}.wav", samples(rows[0]))
        Path(f"talk/{name}.lab").write_text(text, encoding="latin-1")
    jsonl("lists.jsonl", [{"id": "a", "hypotheses": [{"text": "one", "am": 0, "lm": 0}]}])
    assert "Skipped c: " in bam("wer", "talk", "lists.jsonl").err
    assert "Skipped c: " in bam("lm", "talk", "-o", "lm.arpa").err


def test_a_transcript_beside_unreadable_audio_is_a_skip_and_a_readme_is_not(rows, tmp_path):
    recorded(rows[0], tmp_path / "talk/a.wav", samples(rows[0]))
    for name in "a.txt", "b.txt", "b.m4a", "c.TextGrid", "README.txt", "README.md":
        (tmp_path / "talk" / name).write_text("one")
    assert [skip.id for skip in read_corpus(tmp_path / "talk").skipped] == ["b", "c"]


def test_run_never_trains_on_its_dev_or_test_set(bam, speech, rows, jsonl):
    test, dev = jsonl("test.jsonl", rows[:4]), jsonl("dev.jsonl", rows[4:8])
    extra = jsonl("extra.jsonl", [row | {"id": f"copy-{row['id']}"} for row in rows])
    corpora = "--train", speech.train, "--dev", dev, "--test", test, "--extra", extra
    printed = bam("run", *corpora, "--recipe", "mono", "--jobs", 1, "-o", "out").err
    assert f"words, {len(jsonl(speech.train)) + len(rows) - 8:,} utterances" in printed


def test_run_finds_a_narrow_test_set_before_it_trains(bam, speech, rows, jsonl):
    narrow = jsonl("c.jsonl", [recorded(rows[0], "a.wav", samples(rows[0])[::2], RATE // 2)])
    assert "8 kHz" in bam("run", "--train", speech.dev, "--test", narrow, "-o", "out", status=2).err
    assert not Path("out").exists()


def test_a_sample_of_a_large_corpus_is_not_outvoted_by_the_skips_of_the_whole(bam, rows, jsonl):
    own = [row | {"speaker": row["id"]} for row in rows]
    lost = [row | {"id": f"lost-{row['id']}", "audio": "gone.wav"} for row in rows[1:]]
    corpus = jsonl("c.jsonl", own + lost)
    bam("first-pass", corpus, "--recipe", "mono", "--max-hours", 0.005, "-o", "out/file")
    assert len(jsonl("out/skipped.jsonl")) >= len(lost)
