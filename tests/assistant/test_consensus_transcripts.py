import random
import subprocess
import sys

import numpy as np
import pytest
from bam_cli.main import main

from alignment.corpus.reading import read_corpus
from assistant.consensus import slots
from assistant.consensus.answers import Answers, read_answers
from assistant.consensus.transcripts import MAX_WORDS, merge_transcripts, vote
from assistant.tables import read_table, write_table
from bam.errors import InputError
from bam.wer import WordErrors, word_errors


def merged(*texts):
    rows = [("t", f"w{number}", text) for number, text in enumerate(texts)]
    return merge_transcripts(Answers.of("text", rows))


def noisy_crowd(error_rates, tasks=80):
    rng, words = random.Random(0), [f"w{number}" for number in range(50)]
    truths = {f"t{task}": rng.choices(words, k=rng.randrange(1, 15)) for task in range(tasks)}

    def heard(word, rate):
        return rng.choice(["", "uh", f"{word} uh"]) if rng.random() < rate else word

    rows = [
        (task, f"w{worker}", " ".join(heard(word, rate) for word in truth))
        for task, truth in truths.items()
        for worker, rate in enumerate(error_rates)
    ]
    return rows, truths


def wer(consensus, truths):
    pairs = zip(consensus.answers.tasks, consensus.values, strict=True)
    return sum((word_errors(truths[t], text.split()) for t, text in pairs), WordErrors()).rate


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["the bat sat down", "a cat sat down", "the cat sat"], "the cat sat down"),
        (["It’s FINE, Straße!", "it's fine straße", "It's\nfine. Straße"], "it's fine straße"),
        (["one two", "", "one uh two"], "one two"),
        (["alone"], "alone"),
        (["", "..."], ""),
        (["go on"] * 60 + ["no"] * 30, "go on"),
    ],
)
def test_words_are_voted_on(texts, expected):
    assert merged(*texts).values == [expected]


def test_two_transcripts_line_up_at_their_edit_distance():
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 12, 400)
    texts = [rng.integers(1, 5, length) for length in lengths]
    places, sizes = slots.line_up(np.concatenate(texts), lengths, np.full(200, 2))
    places = np.split(places, lengths.cumsum())
    for task, size in enumerate(sizes):
        grid, pair = np.zeros((2, size), int), slice(2 * task, 2 * task + 2)
        for row, text, own in zip(grid, texts[pair], places[pair], strict=True):
            assert (np.diff(own) > 0).all()
            row[own] = text
        assert (grid[0] != grid[1]).sum() == word_errors(*(t.tolist() for t in texts[pair])).errors


def test_neither_row_order_nor_batching_matters(monkeypatch):
    rows, _ = noisy_crowd([0.3] * 5, 30)
    rows = rows[::2] + rows[1::6]
    first = merge_transcripts(Answers.of("text", rows))
    monkeypatch.setattr(slots, "BATCH_CELLS", 1)
    second = merge_transcripts(Answers.of("text", rows[::-1]))
    assert sorted(zip(first.answers.tasks, first.values, strict=True)) == sorted(
        zip(second.answers.tasks, second.values, strict=True)
    )


def test_reliable_workers_count_for_more():
    rows, truths = noisy_crowd([0.03, 0.03, 0.5, 0.5, 0.5], 200)
    answers = Answers.of("text", rows)
    weighted = merge_transcripts(answers)
    assert wer(weighted, truths) < 0.7 * wer(merge_transcripts(answers, weighted=False), truths)
    assert weighted.qualities[:2].min() > 0.9 > 0.7 > weighted.qualities[2:].max()


def test_confidence_grows_with_agreement():
    crowds = ["a b", "c d", "e f"], ["a b", "a b", "a c"], ["a b"] * 3
    low, middle, high = (merged(*texts).confidences[0] for texts in crowds)
    assert low < middle < high < 1
    assert merged("a b").confidences[0] < high


def test_an_endless_transcript_is_refused():
    with pytest.raises(InputError, match="shorter tasks"):
        merged("a " * (MAX_WORDS + 1), "a")


def test_audio_overrules_a_narrow_majority_and_gives_a_corpus(speech, first_pass, tmp_path):
    utterances, rows = read_corpus(speech.extra).utterances[:20], [("lost", "a", "hello")]
    for utterance, other in zip(utterances, utterances[::-1], strict=True):
        words = utterance.text.split()
        wrong = " ".join([*words[:-1], other.text.split()[0]])
        # Workers take turns at being right, so that none is more reliable.
        names = random.Random(utterance.id).sample("abcde", 5)
        texts = [wrong] * 3 + [utterance.text] * 2
        rows += [(utterance.id, *answer) for answer in zip(names, texts, strict=True)]
    write_table(tmp_path / "in.csv", ("task", "worker", "text"), rows)
    first_pass.save(tmp_path / "first.h5")

    def right(*options):
        out = tmp_path / "out.jsonl"
        command = ["consensus", tmp_path / "in.csv", "--corpus", speech.extra, "-o", out, *options]
        assert main(list(map(str, command))) == 0
        made = read_corpus(out).utterances
        assert [(u.audio, u.speaker) for u in made] == [(u.audio, u.speaker) for u in utterances]
        return sum(a.text == b.text.lower() for a, b in zip(made, utterances, strict=True))

    assert right() <= 4
    assert right("--first-pass", tmp_path / "first.h5", "--jobs", 1) >= 16
    assert '"lost"' in (tmp_path / "skipped.jsonl").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--first-pass", "a.h5"], "The audio is missing"),
        (["--corpus", "a"], "--corpus is unused"),
        (["--method", "gtic"], "is for labels"),
    ],
)
def test_options_that_do_not_fit_are_refused(tmp_path, capsys, options, message):
    (tmp_path / "in.csv").write_text("task,worker,text\nt,w,hello\n")
    assert main(["consensus", str(tmp_path / "in.csv"), "-o", str(tmp_path / "o"), *options]) == 2
    assert message in capsys.readouterr().err


def test_the_verb_imports_nothing_heavy(tmp_path):
    (tmp_path / "in.csv").write_text("task,worker,text\nt,w,Hello!\n")
    code = (
        "import sys; from bam_cli.main import main; main(['consensus', 'in.csv', '-o', 'out.csv']);"
        "print(*{'numba', 'scipy', 'sklearn', 'h5py', 'mrjob'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b""
    assert (tmp_path / "out.csv").read_text() == "task,text\nt,hello\n"


def test_real_transcripts_are_merged_well(data):
    gold = read_table(data / "crowd/transcripts-gold.csv", ("task", "text")).rows
    consensus = vote(read_answers(data / "crowd/transcripts-labels.csv")).consensus()
    assert wer(consensus, {task: text.split() for _, (task, text) in gold}) <= 5.4
