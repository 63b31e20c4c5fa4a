"""moto's server, and an environment in which nothing reaches a real cluster or account."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from bam import storage
from serving.launcher import HOST, free_ports

from .hadoop_cluster import server, wait_until
from .installing import MOTO, SPARK, install_hadoop, pip_install, require

DUMMY_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@pytest.fixture(scope="session", autouse=True)
def installed():
    """The folders of moto, Hadoop and Spark. They are fetched side by side, and Redis too."""
    require("redis-server", "valkey-server", "redis-server")
    require("openssl", "openssl")
    with ThreadPoolExecutor() as pool:
        folders = {
            "moto": pool.submit(pip_install, *MOTO),
            "hadoop": pool.submit(install_hadoop),
            "spark": pool.submit(pip_install, SPARK),
        }
    return {name: folder.result() for name, folder in folders.items()}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "mrjob.conf").write_text("runners: {}")
    own = {"MRJOB_CONF": str(folder / "mrjob.conf"), "XDG_CACHE_HOME": str(folder)}
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith(("AWS_", "HADOOP_", "YARN_", "SPARK_", "PYSPARK_")):
                patch.delenv(name)
        for name, value in (DUMMY_AWS | own | {"no_proxy": f"{HOST},localhost"}).items():
            patch.setenv(name, value)
        yield patch


@pytest.fixture(scope="module")
def s3(installed, environment, tmp_path_factory):
    """A client of moto's server, with the bucket `speech`."""
    logs, (port,) = tmp_path_factory.mktemp("moto"), free_ports(1)
    environment.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{port}")
    environment.setattr(boto3, "DEFAULT_SESSION", None)
    storage._connect.cache_clear()
    command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
    settings = {"PYTHONPATH": str(installed["moto"]), "MOTO_IAM_LOAD_MANAGED_POLICIES": "true"}
    with server(command, logs / "moto.log", **settings) as process:
        wait_until(lambda: "Running on" in (logs / "moto.log").read_text(), [process], logs)
        client = boto3.client("s3")
        client.create_bucket(Bucket="speech")
        yield client
