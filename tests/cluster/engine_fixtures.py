"""What the tests of Hadoop, Spark and EMR share."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import boto3
import pytest

from alignment.corpus.utterance import Corpus
from bam import storage
from mr.options import TrainingOptions

from .hadoop_cluster import free_address, server, wait_until

OPTIONS = TrainingOptions(order=2, reducers=3, chunk_minutes=8)
DUMMY_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
KILLER = '''"""Kills the first task that writes a shard, and the first that opens the first pass."""
import os, sys

def hook(event, arguments):
    if event in ("open", "os.remove") and "mr.tasks" in sys.modules:
        name = str(arguments[0])
        mapping = event == "open" and name.endswith("first-pass.h5")
        if mapping or (event == "os.remove" and name.endswith(".partial.h5")):
            try:
                os.mkdir(os.path.dirname(__file__) + ("/mapper" if mapping else "/reducer"))
            except FileExistsError:
                return
            os.kill(os.getpid(), 9)

sys.addaudithook(hook)
'''


def pip_install(requirement):
    """A folder with this package, apart from the project's environment. It is fetched once."""
    target = storage.cache_folder() / f"{quote(requirement)}-py3{sys.version_info.minor}"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent) as folder:
            install = [sys.executable, "-m", "pip", "install", "--quiet", requirement]
            subprocess.run([*install, "--target", f"{folder}/new"], check=True)
            Path(folder, "new").rename(target)
    return target


@pytest.fixture(scope="session")
def moto_folder():
    return pip_install("moto[server]>=5.1,<6")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        empty = tmp_path_factory.mktemp("conf") / "mrjob.conf"
        empty.write_text("runners: {}")
        patch.setenv("MRJOB_CONF", str(empty))
        yield patch


@pytest.fixture(scope="module")
def s3(moto_folder, environment, tmp_path_factory):
    """A client of moto's server, with the bucket `speech`."""
    logs, address = tmp_path_factory.mktemp("moto"), free_address()
    host, port = address.split(":")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        environment.delenv(name)
    place = {"AWS_ENDPOINT_URL": f"http://{address}", "AWS_DEFAULT_REGION": "us-east-1"}
    for name, value in (DUMMY_AWS | place | {"no_proxy": host}).items():
        environment.setenv(name, value)
    environment.setattr(boto3, "DEFAULT_SESSION", None)
    storage._connect.cache_clear()
    command = [sys.executable, "-m", "moto.server", "-H", host, "-p", port]
    settings = {"PYTHONPATH": str(moto_folder), "MOTO_IAM_LOAD_MANAGED_POLICIES": "true"}
    with server(command, logs / "moto.log", **settings) as process:
        wait_until(lambda: "Running on" in (logs / "moto.log").read_text(), [process], logs)
        client = boto3.client("s3")
        client.create_bucket(Bucket="speech")
        yield client


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def killer(tmp_path):
    """A folder for the tasks' PYTHONPATH. It gains `mapper` and `reducer` as one of each dies."""
    folder = tmp_path / "killer"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(KILLER)
    return folder


def upload(corpus, folder):
    """The corpus, with its audio copied to a folder on S3 or HDFS."""
    moved = [replace(u, audio=f"{folder}/{Path(u.audio).name}") for u in corpus.utterances]
    for old, new in zip(corpus.utterances, moved, strict=True):
        storage.write_bytes(new.audio, Path(old.audio).read_bytes())
    return Corpus(tuple(moved))
