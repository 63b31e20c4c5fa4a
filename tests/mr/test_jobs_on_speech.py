"""From audio, with a real first pass, on synthetic speech."""

import shutil
from dataclasses import replace

import pytest

from alignment.aligning import align_groups
from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import read_corpus
from alignment.corpus.utterance import Corpus
from alignment.decoding import Decoder
from alignment.first_pass import FirstPass
from alignment.hypotheses import best_list
from alignment.language.arpa import read_arpa
from bam.errors import InputError
from bam.model import model_info
from bam.weights import Weights
from mr.aligned import aligned_source, save_aligned
from mr.options import ClusterOptions, TrainingOptions
from mr.plan import plan
from mr.recognition import align_corpus, decode_corpus
from mr.source import audio_source
from mr.training import train, train_model
from serving.embedded import EmbeddedStore

SMALL_CHUNKS = TrainingOptions(chunk_minutes=0.1, reducers=2)


@pytest.fixture(scope="module")
def corpus(speech):
    return read_corpus(speech.train)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tmp_path_factory.mktemp("model")


@pytest.fixture(scope="module")
def report(corpus, first_pass, model):
    return train_model([corpus], first_pass, model, jobs=1)


def with_audio(corpus, count, audio):
    moved = [replace(u, audio=str(audio)) for u in corpus.utterances[:count]]
    return Corpus((*moved, *corpus.utterances[count:]))


@pytest.mark.parametrize(
    ("runner", "jobs", "options"),
    [("embedded", 2, SMALL_CHUNKS), ("inline", 1, SMALL_CHUNKS), ("local", 1, TrainingOptions())],
)
def test_every_runner_gives_one_digest(corpus, first_pass, report, tmp_path, runner, jobs, options):
    other = train_model([corpus, corpus], first_pass, tmp_path, options, runner=runner, jobs=jobs)
    assert model_info(tmp_path)["digest"] == report.digest
    assert other.counters["frames"] == report.counters["frames"]


def test_a_model_holds_its_first_pass(first_pass, model, report):
    store = EmbeddedStore(model)
    assert FirstPass.from_bytes(store.first_pass()).digest == store.manifest.first_pass_digest
    assert store.manifest.first_pass_digest == first_pass.digest


def test_saved_alignments_give_the_same_model(corpus, first_pass, report, tmp_path):
    source = audio_source([corpus], first_pass, SMALL_CHUNKS)
    save_aligned(source, tmp_path / "aligned", runner="inline")
    saved = aligned_source(tmp_path / "aligned")
    assert train(saved, tmp_path / "model", jobs=1).digest == report.digest

    victim = min((tmp_path / "aligned").glob("speech-*"))
    victim.write_bytes(victim.read_bytes()[:-1])
    with pytest.raises(InputError, match=victim.name):
        train(saved, tmp_path / "model", jobs=1)


@pytest.mark.parametrize("runner", ["embedded", "inline"])
def test_one_bad_recording_is_listed_and_the_rest_trains(corpus, first_pass, tmp_path, runner):
    broken = with_audio(corpus, 1, tmp_path / "gone.wav")
    report = train_model([broken], first_pass, tmp_path, runner=runner, jobs=1)
    assert any("gone.wav" in skip.reason for skip in report.skipped)
    assert report.counters["utterances"] + len(report.skipped) == len(corpus.utterances)


def test_losing_over_half_fails_and_leaves_no_model(corpus, first_pass, tmp_path):
    with pytest.raises(InputError, match="over half"):
        train_model([with_audio(corpus, -3, tmp_path / "gone.wav")], first_pass, tmp_path, jobs=1)
    with pytest.raises(InputError, match="no finished model"):
        model_info(tmp_path)


def test_changed_audio_is_not_resumed_from(corpus, first_pass, tmp_path):
    def kill(stage, done, total):
        if stage == "reduce":
            raise KeyboardInterrupt

    audio = tmp_path / "audio.wav"
    changing = with_audio(corpus, 1, audio)
    audio.write_bytes(b"")
    with pytest.raises(KeyboardInterrupt):
        train_model([changing], first_pass, tmp_path, jobs=1, progress=kill)
    shutil.copy(corpus.utterances[0].audio, audio)
    assert "resumed_tasks" not in train_model([changing], first_pass, tmp_path, jobs=1).counters


def test_logs_add_their_sure_stretches(speech, corpus, first_pass, report, tmp_path):
    new = read_corpus(speech.dev)
    logs = Corpus(new.utterances + corpus.utterances[:5])
    counters = train_model([corpus], first_pass, tmp_path, logs=logs, lm=speech.lm, jobs=1).counters
    assert 0 < counters["log_utterances"] <= len(new.utterances)
    assert counters["frames"] == report.counters["frames"] + counters["log_frames"]
    with pytest.raises(InputError, match="--lm"):
        train_model([corpus], first_pass, tmp_path, logs=logs)


def test_a_plan_that_samples_everything_is_close_to_the_outcome(corpus, first_pass, model, report):
    planned = plan(audio_source([corpus], first_pass, TrainingOptions()))
    assert planned.gaussians == pytest.approx(report.counters["gaussians"], rel=0.1)
    assert planned.shuffle_bytes == pytest.approx(report.counters["shuffled_bytes"], rel=0.1)
    assert planned.model_bytes == pytest.approx(model_info(model)["bytes"], rel=0.15)
    assert planned.core_hours > 0


@pytest.mark.parametrize("runner", ["embedded", "inline"])
def test_runners_align_and_decode_as_one_process_does(speech, first_pass, runner):
    corpus = read_corpus(speech.dev)
    groups, decoder = speaker_groups(corpus.utterances), Decoder(first_pass, read_arpa(speech.lm))
    timings = {one.timing(first_pass) for one in align_groups(first_pass, groups)}
    assert set(align_corpus(corpus, first_pass, runner=runner, jobs=1)) == timings
    lists = {
        best_list(one.utterance.id, one.lattice, decoder.lexicon, Weights(), 5)
        for one in decoder.decode_groups(groups)
    }
    assert set(decode_corpus(corpus, first_pass, speech.lm, size=5, runner=runner, jobs=1)) == lists


@pytest.mark.parametrize(
    ("runner", "conf", "cause"),
    [
        ("hadoop", "runners: [", "mrjob.conf"),
        ("hadoop", "runners: {hadoop: {hadoop_bin: /no/hadoop}}", "no command `/no/hadoop`"),
        ("spark", "runners: {spark: {spark_submit_bin: /no/spark}}", "no command `/no/spark`"),
    ],
)
def test_a_cluster_that_cannot_be_used_gets_a_message(saved, tmp_path, runner, conf, cause, caplog):
    (tmp_path / "mrjob.conf").write_text(conf)
    cluster = ClusterOptions(conf=tmp_path / "mrjob.conf", ship=False)
    with pytest.raises(InputError, match=cause):
        train(saved(1), tmp_path / "model", runner=runner, cluster=cluster)
    assert not caplog.text
