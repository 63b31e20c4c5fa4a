"""AN4 on real HDFS, YARN and Spark, with moto's server for S3. Every model must have one digest."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from bam_cli.main import main

from alignment.corpus.reading import read_corpus
from alignment.corpus.utterance import Corpus
from alignment.language.lexicon import read_lexicon
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass
from bam import storage
from bam.errors import InputError
from mr.aligned import aligned_source, save_aligned
from mr.options import ClusterOptions, TrainingOptions
from mr.source import audio_source
from mr.training import make_job, train, train_model
from serving.embedded import EmbeddedStore

from .hadoop_cluster import get_json, hadoop_cluster, loopback_only

pytestmark = pytest.mark.usefixtures("data", "private_network", "s3")

OPTIONS = TrainingOptions(order=2, reducers=3, chunk_minutes=8)
BARE_PYTHON = os.path.realpath(sys.executable)
"""The interpreter behind the virtual environment, which has none of its packages."""


@pytest.fixture(scope="module")
def private_network():
    with loopback_only():
        yield


@pytest.fixture(scope="module")
def hadoop(installed, environment, tmp_path_factory):
    with hadoop_cluster(tmp_path_factory.mktemp("hadoop"), installed["hadoop"]) as variables:
        for name, value in variables.items():
            environment.setenv(name, value)
        yield


@pytest.fixture
def spark(installed, monkeypatch):
    monkeypatch.setenv("SPARK_HOME", str(installed["spark"] / "pyspark"))
    monkeypatch.setenv("SPARK_SCALA_VERSION", "2.13")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    yield
    shutil.rmtree(installed["spark"] / "pyspark/work", ignore_errors=True)


@pytest.fixture(scope="module")
def an4(data):
    return read_corpus(data / "an4/etc/an4_train.fileids")


@pytest.fixture(scope="module")
def first_pass(data, an4):
    options = FirstPassOptions(max_hours=0.2, perturb=False)
    return train_first_pass(an4, read_lexicon(data / "an4/etc/an4.dic"), options)[0]


@pytest.fixture(scope="module")
def reference(an4, first_pass, tmp_path_factory):
    return train_model([an4], first_pass, tmp_path_factory.mktemp("embedded"), OPTIONS, jobs=1)


@pytest.fixture(scope="module")
def an4_on_s3(an4):
    return upload(an4, "s3://speech/an4")


@pytest.fixture(scope="module")
def aligned_on_s3(an4_on_s3, first_pass):
    save_aligned(audio_source([an4_on_s3], first_pass, OPTIONS), "s3://speech/aligned", jobs=1)
    return aligned_source("s3://speech/aligned")


@pytest.fixture
def killing(tmp_path):
    """Options under which one mapper and one reducer are killed, and the tasks reach moto."""
    folder = tmp_path / "killer"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("killer.py"), folder / "sitecustomize.py")
    variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    settings = {"cmdenv": variables | {"PYTHONPATH": str(folder)}}
    (folder / "conf").write_text(json.dumps({"runners": {"hadoop": settings, "spark": settings}}))
    yield ClusterOptions(conf=folder / "conf", mappers=2, python=BARE_PYTHON)
    assert (folder / "mapper").exists() and (folder / "reducer").exists()


def upload(corpus, folder):
    """The corpus, with its audio copied to a folder on S3 or HDFS."""
    moved = [replace(u, audio=f"{folder}/{Path(u.audio).name}") for u in corpus.utterances]
    for old, new in zip(corpus.utterances, moved, strict=True):
        storage.write_bytes(new.audio, Path(old.audio).read_bytes())
    return Corpus(tuple(moved))


def assert_same_model(report, reference, folder):
    store = EmbeddedStore(folder)
    assert report.digest == store.manifest.digest == reference.digest
    for name in ("utterances", "frames", "skips", "states", "gaussians", "shuffled_frames"):
        assert report.counters[name] == reference.counters[name]
    assert store.lookup(store.keys()).sizes.sum() == report.counters["gaussians"]
    assert len(storage.list_files(folder)) == len(store.shards) + 2


def test_embedded_reads_and_writes_s3(aligned_on_s3, reference):
    report = train(aligned_on_s3, "s3://speech/embedded", OPTIONS, jobs=1)
    assert_same_model(report, reference, "s3://speech/embedded")


def test_spark_on_this_machine(spark, an4, first_pass, reference, tmp_path):
    report = train_model([an4], first_pass, tmp_path / "model", OPTIONS, runner="spark", jobs=2)
    assert_same_model(report, reference, tmp_path / "model")


def test_spark_executors_with_shipped_code_killed_attempts_and_s3(
    spark, aligned_on_s3, reference, killing
):
    cluster, output = replace(killing, spark_master="local-cluster[1,1,1024]"), "s3://speech/spark"
    report = train(aligned_on_s3, output, OPTIONS, runner="spark", cluster=cluster)
    assert_same_model(report, reference, output)


def test_hadoop_with_shipped_code_killed_attempts_and_s3(
    hadoop, an4_on_s3, first_pass, reference, killing, caplog
):
    caplog.set_level("INFO", "mrjob")
    source, output, steps = audio_source([an4_on_s3], first_pass, OPTIONS), "s3://speech/hadoop", []
    cluster = replace(killing, queue="speech")
    report = train(
        source,
        output,
        OPTIONS,
        runner="hadoop",
        cluster=cluster,
        progress=lambda *s: steps.append(s),
    )
    assert_same_model(report, reference, output)
    assert f"gaussians={report.counters['gaussians']}" in caplog.text
    assert ("reduce", 100, 100) in steps

    # Hadoop's partitioner dealt the keys as this program's does.
    job, shards = make_job(source, output, OPTIONS), EmbeddedStore(output).shards
    owners = [np.unique(job.partitions(shard.index["key"]) % 3).tolist() for shard in shards]
    assert sorted(owners) == [[0], [1], [2]]


def test_the_command_decodes_audio_from_hdfs_on_hadoop(hadoop, data, an4, first_pass, tmp_path):
    corpus, model = tmp_path / "corpus.jsonl", tmp_path / "first-pass.h5"
    utterances = upload(Corpus(an4.utterances[:30]), "hdfs:///an4 audio").utterances
    corpus.write_text("".join(f"{json.dumps({'audio': u.audio})}\n" for u in utterances))
    first_pass.save(model)
    lists = []
    for runner in ("embedded", "hadoop"):
        command = ["decode", corpus, "--first-pass", model, "--lm", data / "an4/etc/an4.lm"]
        command += ["--runner", runner, "--no-ship", "-o", tmp_path / runner]
        assert main(list(map(str, command))) == 0
        lists.append(sorted((tmp_path / runner).read_text().splitlines()))
    assert lists[0] == lists[1]
    assert len(lists[0]) == 30


def test_a_model_on_hdfs_is_replaced_by_retraining(hadoop, aligned_on_s3, reference):
    train(aligned_on_s3, "hdfs:///model", replace(OPTIONS, order=1), jobs=1)
    report = train(aligned_on_s3, "hdfs:///model", OPTIONS, jobs=1)
    assert_same_model(report, reference, "hdfs:///model")
    with pytest.raises(InputError, match="no finished model"):
        EmbeddedStore("hdfs:///nothing")


def test_a_job_that_hadoop_refuses_gets_a_message(hadoop, aligned_on_s3, tmp_path, caplog):
    cluster = ClusterOptions(queue="absent", ship=False)
    with pytest.raises(InputError, match="failed on hadoop"):
        train(aligned_on_s3, tmp_path, OPTIONS, runner="hadoop", cluster=cluster)
    assert "unknown queue: absent" in caplog.text


def test_an_interrupt_kills_the_job_and_clears_its_files(hadoop, aligned_on_s3, tmp_path):
    def interrupt(stage, done, total):
        if stage.startswith("submitted"):
            raise KeyboardInterrupt

    cluster = ClusterOptions(ship=False)
    with pytest.raises(KeyboardInterrupt):
        train(aligned_on_s3, tmp_path, runner="hadoop", cluster=cluster, progress=interrupt)
    applications = get_json(f"{os.environ['YARN_URL']}/ws/v1/cluster/apps")["apps"]["app"]
    assert max(applications, key=lambda one: one["id"])["finalStatus"] == "KILLED"
    listing = [f"{os.environ['HADOOP_HOME']}/bin/hadoop", "fs", "-ls", "tmp/mrjob"]
    assert subprocess.check_output(listing) == b""
