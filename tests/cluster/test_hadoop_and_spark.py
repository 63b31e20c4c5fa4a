"""AN4 on real HDFS, YARN and Spark, with moto's server for S3. Every model must have one digest."""

import json
import os
import sys

import numpy as np
import pytest

from alignment.corpus.reading import read_corpus
from alignment.corpus.utterance import Corpus
from alignment.language.lexicon import read_lexicon
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass
from bam import storage
from bam.errors import InputError
from mr.options import ClusterOptions
from mr.recognition import decode_corpus
from mr.source import audio_source
from mr.training import make_job, train_model
from serving.embedded import EmbeddedStore

from .engine_fixtures import (  # noqa: F401
    DUMMY_AWS,
    OPTIONS,
    environment,
    killer,
    moto_folder,
    own_cache,
    pip_install,
    s3,
    upload,
)
from .hadoop_cluster import hadoop_cluster, install, loopback_only

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("private_network", "own_cache")

BARE_PYTHON = os.path.realpath(sys.executable)
"""The interpreter behind the virtual environment, which has none of its packages."""


@pytest.fixture(scope="module")
def downloads(data, moto_folder):
    return install(), pip_install("pyspark>=4.0,<5")


@pytest.fixture(scope="module")
def private_network(downloads):
    with loopback_only():
        yield


@pytest.fixture(scope="module")
def hadoop(downloads, private_network, environment, tmp_path_factory):
    with hadoop_cluster(tmp_path_factory.mktemp("hadoop"), downloads[0]) as variables:
        for name, value in variables.items():
            environment.setenv(name, value)
        yield


@pytest.fixture
def spark(downloads, monkeypatch):
    monkeypatch.syspath_prepend(downloads[1])
    monkeypatch.setenv("SPARK_HOME", str(downloads[1] / "pyspark"))
    monkeypatch.setenv("SPARK_SCALA_VERSION", "2.13")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")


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
def an4_on_s3(an4, private_network, s3):
    return upload(an4, "s3://speech/an4")


def write_conf(folder, runner, **variables):
    path = folder / "mrjob.conf"
    path.write_text(json.dumps({"runners": {runner: {"cmdenv": DUMMY_AWS | variables}}}))
    return path


def assert_same_model(report, reference, folder):
    store = EmbeddedStore(folder)
    assert report.digest == store.manifest.digest == reference.digest
    for name in ("utterances", "frames", "skips", "states", "gaussians", "shuffled_frames"):
        assert report.counters[name] == reference.counters[name]
    assert store.lookup(store.keys()).sizes.sum() == report.counters["gaussians"]
    assert len(storage.list_files(folder)) == len(store.shards) + 2


def test_embedded_reads_and_writes_s3(an4_on_s3, first_pass, reference):
    report = train_model([an4_on_s3], first_pass, "s3://speech/embedded", OPTIONS, jobs=1)
    assert_same_model(report, reference, "s3://speech/embedded")


def test_hadoop_with_shipped_code_killed_attempts_and_s3(
    hadoop, an4, an4_on_s3, first_pass, reference, killer, tmp_path, caplog
):
    caplog.set_level("INFO", "mrjob")
    conf = write_conf(tmp_path, "hadoop", PYTHONPATH=str(killer))
    cluster = ClusterOptions(conf=conf, queue="speech", mappers=2, python=BARE_PYTHON)
    output = "s3://speech/hadoop"
    report = train_model([an4_on_s3], first_pass, output, OPTIONS, runner="hadoop", cluster=cluster)
    assert (killer / "mapper").exists() and (killer / "reducer").exists()
    assert_same_model(report, reference, output)
    assert f"gaussians={report.counters['gaussians']}" in caplog.text

    # Hadoop's partitioner dealt the keys as this program's does.
    job = make_job(audio_source([an4], first_pass, OPTIONS), output, OPTIONS)
    shards = EmbeddedStore(output).shards
    owners = [np.unique(job.partitions(shard.index["key"]) % 3).tolist() for shard in shards]
    assert sorted(owners) == [[0], [1], [2]]


def test_hadoop_decodes_audio_from_hdfs(hadoop, data, an4, first_pass):
    corpus, lm = Corpus(an4.utterances[:30]), data / "an4/etc/an4.lm"
    on_hdfs, cluster = upload(corpus, "hdfs:///an4 audio"), ClusterOptions(ship=False)
    lists = list(decode_corpus(on_hdfs, first_pass, lm, runner="hadoop", cluster=cluster))
    assert lists == list(decode_corpus(corpus, first_pass, lm, jobs=1))
    assert len(lists) == 30


def test_a_model_on_hdfs_is_replaced_by_retraining(hadoop, an4, first_pass, reference):
    train_model([Corpus(an4.utterances[:50])], first_pass, "hdfs:///model", OPTIONS, jobs=1)
    report = train_model([an4], first_pass, "hdfs:///model", OPTIONS, jobs=1)
    assert_same_model(report, reference, "hdfs:///model")
    with pytest.raises(InputError, match="no finished model"):
        EmbeddedStore("hdfs:///nothing")


def test_a_job_that_hadoop_refuses_gets_a_message(hadoop, an4, first_pass, tmp_path):
    cluster = ClusterOptions(queue="absent", ship=False)
    with pytest.raises(InputError, match="failed on hadoop"):
        train_model([an4], first_pass, tmp_path, OPTIONS, runner="hadoop", cluster=cluster)


def test_spark_on_this_machine(spark, environment, an4, first_pass, reference, tmp_path):
    report = train_model([an4], first_pass, tmp_path / "model", OPTIONS, runner="spark", jobs=1)
    assert_same_model(report, reference, tmp_path / "model")


def test_spark_executors_with_shipped_code_killed_attempts_and_s3(
    spark, an4_on_s3, first_pass, reference, killer, tmp_path
):
    conf = write_conf(tmp_path, "spark", PYTHONPATH=str(killer))
    cluster = ClusterOptions(conf=conf, spark_master="local-cluster[1,1,1024]", python=BARE_PYTHON)
    output = "s3://speech/spark"
    report = train_model([an4_on_s3], first_pass, output, OPTIONS, runner="spark", cluster=cluster)
    assert (killer / "mapper").exists() and (killer / "reducer").exists()
    assert_same_model(report, reference, output)
