"""S3 and EMR against moto's server, which records requests and never runs a step."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import boto3
import numpy as np
import pytest
import soundfile

from alignment.corpus.audio import measure_audio, read_audio
from alignment.corpus.utterance import Utterance
from bam import storage
from bam.errors import InputError
from bam.s3 import S3
from mr import emr
from mr.chunks import Chunk
from mr.options import ClusterOptions, EmrOptions
from mr.source import Source
from mr.training import emr_requests, train

pytestmark = pytest.mark.usefixtures("s3")

CHUNK = Chunk(((Utterance("u", "s3://audio/u.wav", "speaker", "yes"),),))
SOURCE = Source([CHUNK] * 3, 4, [100.0] * 9, b"a first pass", "its digest")
CLUSTER = ClusterOptions(
    define=("mapreduce.task.timeout=900000",),
    queue="speech",
    emr=EmrOptions(spot_workers=5, tags=("team=speech",), create_roles=True),
)


def test_s3_lists_past_one_page_and_reads_ranges(s3):
    for number in range(1005):
        s3.put_object(Bucket="speech", Key=f"many/{number}", Body=b"x")
    storage.write_bytes("s3://speech/many/inner/é #1", b"0123456789")
    assert storage.list_files("s3://speech/many") == {str(number): 1 for number in range(1005)}
    with storage.open_binary("s3://speech/many/inner/é #1") as file:
        assert (file.seek(-3, os.SEEK_END), file.read(9), file.read()) == (7, b"789", b"")
    storage.remove_file("s3://speech/many/inner/é #1")
    assert storage.list_files("s3://speech/many/inner") == {}


def test_a_failed_write_leaves_nothing_on_s3():
    with pytest.raises(ZeroDivisionError), storage.atomic_path("s3://speech/half/file") as path:
        path.write_bytes(b"half")
        raise ZeroDivisionError
    assert storage.list_files("s3://speech/half") == {}


@pytest.mark.parametrize("url", ["s3://speech/absent", "s3://absent/file", "s3://a b/", "gs://a/b"])
def test_a_wrong_address_is_named(url):
    with pytest.raises(InputError, match=url):
        storage.read_bytes(url)


def test_an_outage_within_a_recording_is_not_taken_for_bad_audio(monkeypatch):
    with storage.atomic_path("s3://speech/long.wav") as path:
        soundfile.write(path, np.zeros(16000 * 60), 16000)
    utterance = measure_audio(Utterance("u", "s3://speech/long.wav", "speaker"))
    assert len(read_audio(utterance, 16000)) == 16000 * 60

    def read(self, url, start, length, working=S3.read):
        if start > 1 << 19:
            raise ConnectionError
        return working(self, url, start, length)

    monkeypatch.setattr(S3, "read", read)
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    with pytest.raises(ConnectionError):
        read_audio(utterance, 16000)


def test_a_dry_run_shows_the_requests_and_calls_nobody(monkeypatch):
    monkeypatch.setattr(
        "botocore.client.BaseClient._make_api_call", lambda *call: pytest.fail(call[1])
    )
    requests = json.loads(json.dumps(emr_requests(SOURCE, "s3://speech/dry", cluster=CLUSTER)))
    cluster, (step,) = requests["RunJobFlow"], requests["AddJobFlowSteps"]
    assert cluster["ReleaseLabel"] == EmrOptions.release
    assert {"Key": "for-use-with-amazon-emr-managed-policies", "Value": "true"} in cluster["Tags"]
    assert {"Key": "team", "Value": "speech"} in cluster["Tags"]
    assert [group["Market"] for group in cluster["Instances"]["InstanceGroups"]][-1] == "SPOT"
    assert cluster["BootstrapActions"][0]["ScriptBootstrapAction"]["Path"].startswith(
        "s3://speech/"
    )
    assert not cluster["Instances"].get("KeepJobFlowAliveWhenNoSteps")
    assert cluster["AutoTerminationPolicy"]["IdleTimeout"] > 0
    assert step["ActionOnFailure"] == "TERMINATE_CLUSTER"
    arguments = step["HadoopJarStep"]["Args"]
    assert {"mapreduce.job.queuename=speech", "mapreduce.task.timeout=900000"} <= set(arguments)
    assert f"{emr.PREFIX}/bin/python" in arguments[arguments.index("-mapper") + 1]
    assert not any("testing" in argument for argument in arguments)


def test_mrjob_conf_overrides_the_defaults(tmp_path):
    conf = tmp_path / "mrjob.conf"
    conf.write_text("runners:\n  emr:\n    iam_service_role: ours\n    tags: {cost: '7'}")
    requests = emr_requests(SOURCE, "s3://speech/dry", cluster=ClusterOptions(conf=conf))
    assert requests["RunJobFlow"]["ServiceRole"] == "ours"
    assert len(requests["RunJobFlow"]["Tags"]) == 2


def test_a_failure_does_not_end_a_cluster_that_is_not_the_jobs_own(tmp_path):
    conf = tmp_path / "mrjob.conf"
    conf.write_text("runners: {emr: {cluster_id: j-THEIRS}}")
    requests = emr_requests(SOURCE, "s3://speech/dry", cluster=ClusterOptions(conf=conf))
    assert requests["AddJobFlowSteps"][0]["ActionOnFailure"] == "CANCEL_AND_WAIT"


def test_what_the_nodes_cannot_reach_is_refused_before_a_cluster_starts(tmp_path):
    with pytest.raises(InputError, match="Put it on S3"):
        train(SOURCE, tmp_path, runner="emr")
    with pytest.raises(InputError, match=r"/here\.h5"):
        train(replace(SOURCE, chunks=[Chunk(saved="/here.h5")]), "s3://speech/m", runner="emr")


@pytest.mark.parametrize("ending", ["interrupted", "FAILED"])
def test_the_cluster_ends_with_the_job(ending, monkeypatch, tmp_path):
    """moto ends a cluster at once unless it is kept alive, and its steps never finish."""
    conf = tmp_path / "mrjob.conf"
    settings = {"check_cluster_every": 0.01, "cloud_fs_sync_secs": 0, "read_logs": False}
    settings["extra_cluster_params"] = {"Instances.KeepJobFlowAliveWhenNoSteps": True}
    conf.write_text(json.dumps({"runners": {"emr": settings}}))
    client, seen = boto3.client("emr"), {}

    def watch(parsed, **_):
        (cluster,) = client.list_clusters(ClusterStates=["WAITING", "RUNNING"])["Clusters"]
        seen.update(client.describe_cluster(ClusterId=cluster["Id"])["Cluster"])
        if ending == "interrupted":
            raise KeyboardInterrupt
        parsed["Step"]["Status"]["State"] = ending

    monkeypatch.setattr(boto3, "DEFAULT_SESSION", boto3.Session())
    boto3.DEFAULT_SESSION.events.register("after-call.emr.DescribeStep", watch)
    with pytest.raises(KeyboardInterrupt if ending == "interrupted" else InputError):
        train(SOURCE, "s3://speech/model", runner="emr", cluster=replace(CLUSTER, conf=conf))

    assert {"Key": "team", "Value": "speech"} in seen["Tags"]
    state = client.describe_cluster(ClusterId=seen["Id"])["Cluster"]["Status"]["State"]
    assert state == "TERMINATED"
    assert "bam-model.json" not in storage.list_files("s3://speech/model")
    iam = boto3.client("iam")
    (policy,) = iam.list_attached_role_policies(RoleName=seen["ServiceRole"])["AttachedPolicies"]
    assert policy["PolicyName"] == "AmazonEMRServicePolicy_v2"
    node = seen["Ec2InstanceAttributes"]["IamInstanceProfile"]
    assert set(iam.list_role_policies(RoleName=node)["PolicyNames"]) == {
        "read-audio",
        "write-speech",
    }


def test_the_bootstrap_makes_a_python_that_runs_the_job(tmp_path):
    path = f"{Path(sys.executable).resolve().parent}:{os.environ['PATH']}"
    bootstrap = ["sh", *emr.write_bootstrap(tmp_path), tmp_path / "node"]
    subprocess.run(bootstrap, env=os.environ | {"PATH": path}, check=True)
    where = "import boto3, mr.batch_job as job; print(job.__file__)"
    found = subprocess.check_output([tmp_path / "node/bin/python", "-I", "-c", where], text=True)
    assert found.startswith(str(tmp_path / "node"))
