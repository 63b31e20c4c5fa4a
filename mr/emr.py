"""A cluster on Amazon EMR that lasts as long as one job. mrjob's own defaults date from 2020."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import boto3
from mrjob.emr import EMRJobRunner
from mrjob.job import MRJob

from bam.errors import InputError
from bam.s3 import address, aws_errors
from bam.storage import join
from mr import shipping
from mr.options import EmrOptions, pairs
from mr.source import Source

PREFIX = "/opt/bam"
BOOTSTRAP = """\
#!/bin/sh
# usage: bootstrap.sh CODE.tar REQUIREMENTS.txt PREFIX
set -eu
umask 022
python=python3.14
# An image is locked to the packages of its own date, which may be older than this Python.
command -v $python || dnf install -y --releasever=latest $python
$python -m venv "$3"
"$3/bin/python" -m pip install --quiet --only-binary numpy,scipy,llvmlite --requirement "$2"
tar -x -f "$1" -C "$3/lib/$python/site-packages" --no-same-owner --no-same-permissions
cd /
"$3/bin/python" -c 'import alignment.aligning, mr.job'
"""

_DEFAULT_ROLES = ("EMR_DefaultRole_V2", "EMR_EC2_DefaultRole")
_OWN_ROLES = ("bam-emr-service", "bam-emr-node")
_REQUIRED_TAG = {"for-use-with-amazon-emr-managed-policies": "true"}
"""AmazonEMRServicePolicy_v2 lets EMR launch only what is tagged so from the start."""
_IDLE_SECONDS = 900
_IAM_DELAY_SECONDS = 15


def write_bootstrap(folder: Path) -> list[Path]:
    """The script that prepares a node, and the two files that it is given."""
    script, requirements = folder / "bootstrap.sh", folder / "requirements.txt"
    script.write_text(BOOTSTRAP)
    requirements.write_text("\n".join(shipping.requirements()))
    return [script, shipping.pack(folder / "code.tar", dependencies=False), requirements]


def emr_conf(folder: Path, output: str | None, options: EmrOptions) -> dict[str, Any]:
    """mrjob's options for the cluster."""
    with aws_errors("EMR"):
        region = boto3.Session().region_name
    if not region:
        raise InputError("No AWS region is set", "Set AWS_DEFAULT_REGION to that of your buckets")
    files = " ".join(f"{path}#" for path in write_bootstrap(folder))
    service_role, node_role = _OWN_ROLES if options.create_roles else _DEFAULT_ROLES
    groups = [
        ("MASTER", "ON_DEMAND", "m6i.xlarge", 1),
        ("CORE", "ON_DEMAND", options.instance_type, options.workers),
        ("TASK", "SPOT", options.instance_type, options.spot_workers),
    ]
    fields = ("InstanceRole", "Market", "InstanceType", "InstanceCount")
    return {
        "region": region,
        "release_label": options.release,
        "applications": ["Hadoop"],
        "instance_groups": [dict(zip(fields, group, strict=True)) for group in groups if group[-1]],
        "subnet": options.subnet,
        "iam_service_role": service_role,
        "iam_instance_profile": node_role,
        "tags": _REQUIRED_TAG | pairs(options.tags),
        "bootstrap": [f"sudo sh {files} {PREFIX}"],
        "python_bin": [f"{PREFIX}/bin/python"],
        "cleanup": ["TMP"],
        "cloud_tmp_dir": output and join(output, "tmp/"),
        # This wait before the launch was for S3, which no longer needs it. New roles do.
        "cloud_fs_sync_secs": _IAM_DELAY_SECONDS if options.create_roles else 0,
        # So a failed step ends the cluster, unless mrjob.conf names one that is not the job's own.
        "add_steps_in_batch": True,
        "extra_cluster_params": {"AutoTerminationPolicy": {"IdleTimeout": _IDLE_SECONDS}},
    }


class EmrRunner(EMRJobRunner):
    """Reaches into mrjob's private methods, which is why its version is pinned."""

    def __init__(self, reads: set[str], writes: set[str], create_roles: bool, **options: Any):
        super().__init__(**options)
        self._reads, self._create_roles = reads, create_roles
        self._writes = writes | {self._opts["cloud_tmp_dir"], self._opts["cloud_log_dir"]}

    def requests(self) -> dict[str, Any]:
        """What `run` would ask of EMR. Makes no call to AWS."""
        self._opts["cleanup_on_failure"] = ["NONE"]  # Nothing is uploaded.
        self._add_input_files_for_upload()
        self._create_setup_wrapper_scripts()
        self._add_bootstrap_files_for_upload()
        self._add_job_files_for_upload()
        return {"RunJobFlow": self._cluster_kwargs(), "AddJobFlowSteps": self._steps_to_submit()}

    def get_hadoop_version(self) -> str:
        """Only picks the spelling of properties, and mrjob would ask a running cluster."""
        return "3"

    def get_image_version(self) -> str:
        return self._opts["release_label"].removeprefix("emr-")

    def _set_cloud_tmp_dir(self) -> None:
        """mrjob would make a bucket."""
        raise InputError("EMR needs a folder on S3 to work in", "Set cloud_tmp_dir in mrjob.conf")

    def _cluster_kwargs(self, persistent: bool = False) -> dict[str, Any]:
        tags = [{"Key": key, "Value": value} for key, value in self._opts["tags"].items()]
        return super()._cluster_kwargs(persistent) | {"Tags": tags}

    def _prepare_for_launch(self) -> None:
        if self._create_roles:
            _create_roles(self.make_iam_client(), self._reads, self._writes)
        super()._prepare_for_launch()


@contextmanager
def emr_engine(
    job: MRJob, source: Source, output: str | None, options: EmrOptions
) -> Iterator[EmrRunner]:
    reads = {location for chunk in source.chunks for location in chunk.files}
    writes = {output} if output else set()
    if local := sorted(place for place in reads | writes if not place.startswith("s3://")):
        raise InputError("EMR's nodes cannot reach this", "Put it on S3", local[0])
    with (
        aws_errors("EMR"),
        EmrRunner(reads, writes, options.create_roles, **job._runner_kwargs()) as engine,
    ):
        yield engine


def _create_roles(iam: Any, reads: set[str], writes: set[str]) -> None:
    service, node = _OWN_ROLES
    for role, principal in ((service, "elasticmapreduce"), (node, "ec2")):
        trust = _policy(
            Action="sts:AssumeRole", Principal={"Service": f"{principal}.amazonaws.com"}
        )
        with suppress(iam.exceptions.EntityAlreadyExistsException):
            iam.create_role(RoleName=role, AssumeRolePolicyDocument=trust)
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_instance_profile(InstanceProfileName=node)
    if not iam.get_instance_profile(InstanceProfileName=node)["InstanceProfile"]["Roles"]:
        iam.add_role_to_instance_profile(InstanceProfileName=node, RoleName=node)

    node_arn = iam.get_role(RoleName=node)["Role"]["Arn"]
    arn = f"arn:{node_arn.split(':')[1]}"
    managed = f"{arn}:iam::aws:policy/service-role/AmazonEMRServicePolicy_v2"
    iam.attach_role_policy(RoleName=service, PolicyArn=managed)
    # The managed policy may pass only the default role to instances.
    passing = _policy(Action="iam:PassRole", Resource=node_arn)
    iam.put_role_policy(RoleName=service, PolicyName="pass-node-role", PolicyDocument=passing)

    reading = ["s3:GetObject", "s3:GetBucketLocation", "s3:ListBucket"]
    writing = [*reading, "s3:PutObject", "s3:DeleteObject", "s3:*MultipartUpload*"]
    for name, places, actions in (("read", reads, reading), ("write", writes, writing)):
        for bucket in {address(place)["Bucket"] for place in places}:
            resources = [f"{arn}:s3:::{bucket}", f"{arn}:s3:::{bucket}/*"]
            policy = _policy(Action=actions, Resource=resources)
            iam.put_role_policy(RoleName=node, PolicyName=f"{name}-{bucket}", PolicyDocument=policy)


def _policy(**statement: Any) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})
