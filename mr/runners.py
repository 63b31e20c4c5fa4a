"""Running a job on one of mrjob's engines.

Settings come in three layers: this module's defaults, the user's `mrjob.conf`, and the options.
"""

import json
import math
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import yaml
from mrjob.conf import find_mrjob_conf, load_opts_from_mrjob_confs
from mrjob.runner import MRJobRunner
from mrjob.spark.runner import SparkMRJobRunner
from mrjob.step import StepFailedException
from mrjob.util import to_lines

from bam.errors import InputError
from bam.parallel import count_jobs
from bam.progress import Progress
from mr import shipping
from mr.job import ChunkJob
from mr.monitor import monitoring
from mr.options import ClusterOptions, Runner, pairs
from mr.pool import ONE_THREAD
from mr.source import Source

Conf = dict[str, Any]
"""mrjob's options for one runner."""

_PASSED_ON = ("AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "BAM_WEBHDFS", "HADOOP_USER_NAME")
"""Never credentials: a job's environment can be read in the cluster's web pages."""
_ARITHMETIC = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")
"""These choose machine code, and so rounding: the digest needs them alike here and on the nodes."""
_KERNEL_CACHE = 'export NUMBA_CACHE_DIR="${NUMBA_CACHE_DIR:-$PWD/../numba-cache}"'
"""Above a task's folder is the application's, so a node compiles the kernels once a job."""
_UNPACK = (
    "test -d ../bam-code || (mkdir bam-code && tar -xf code.pack -C bam-code && mv bam-code ..)"
)
"""Also once a node and job, under mrjob's lock. YARN's own unpacking can take minutes: without
its native library, it starts a process for each file."""
_CONTAINERS = {
    # By default the JVM takes four fifths of a container, and leaves Python no room.
    "mapreduce.map.memory.mb": 3072,
    "mapreduce.map.java.opts": "-Xmx768m",
    "mapreduce.reduce.memory.mb": 3072,
    "mapreduce.reduce.java.opts": "-Xmx1024m",
}


@dataclass(frozen=True)
class Submission:
    """A job, its input, and where it is to run."""

    job_class: type[ChunkJob]
    settings: str
    """For the job's tasks."""
    source: Source
    output: str | None
    """The folder that tasks write to, if any."""
    reducers: int
    runner: Runner
    jobs: int | None
    cluster: ClusterOptions

    def __post_init__(self) -> None:
        if self.runner not in get_args(Runner):
            remedy = f"Use one of {', '.join(get_args(Runner))}"
            raise InputError(f"There is no runner {self.runner!r}", remedy)

    def run(self, progress: Progress) -> Iterator[bytes]:
        """Yield the lines that the job's committed tasks wrote."""
        progress(self.runner, 0, 1)
        with self.engine() as engine, monitoring(progress) as monitor:
            try:
                engine.run()
            except StepFailedException as error:
                raise self._failure(monitor.name) from error
            except KeyboardInterrupt:
                if self.runner == "hadoop" and monitor.name:  # YARN would go on without us.
                    kill = [*engine.get_hadoop_bin(), "job", "-kill", monitor.name]
                    subprocess.run(kill, capture_output=True)
                raise
            yield from (
                _hdfs_output(engine) if self.runner == "hadoop" else to_lines(engine.cat_output())
            )
        progress(self.runner, 1, 1)

    def _failure(self, name: str | None) -> InputError:
        logs = "the engine's messages"
        if name and self.runner == "hadoop":
            logs = f"`yarn logs -applicationId {name.replace('job', 'application')}`"
        elif name:
            logs = f"the logs of the cluster {name}"
        return InputError(f"The job failed on {self.runner}", f"See {logs} for the cause")

    @contextmanager
    def engine(self) -> Iterator[MRJobRunner]:
        """mrjob's runner, which cleans up, and ends a cluster that it started, on any exit."""
        with TemporaryDirectory(prefix="bam-") as name:
            folder = Path(name)
            job = self.job_class(["--runner", self.runner, *self._arguments(folder)])
            try:
                with self._make_engine(job) as engine:
                    yield engine
            except ConnectionError:
                raise
            except (subprocess.CalledProcessError, OSError) as error:
                remedy = "Check that its commands run here, or name them in mrjob.conf"
                raise InputError(f"Cannot use {self.runner}: {error}", remedy) from error

    def _make_engine(self, job: ChunkJob) -> Any:
        if self.runner == "hadoop":
            return _check_hadoop(job.make_runner())
        if self.runner == "spark":
            return _SparkRunner(**job._runner_kwargs())
        if self.runner != "emr":
            return job.make_runner()
        from mr.emr import emr_engine

        return emr_engine(job, self.source, self.output, self.cluster.emr)

    @property
    def _mappers(self) -> int:
        chunks = len(self.source.chunks)
        return min(chunks, self.cluster.mappers or math.ceil(4 * math.sqrt(chunks)))

    def _arguments(self, folder: Path) -> list[str]:
        files = {"--settings": folder / "settings.json", "--first-pass": folder / "first-pass.h5"}
        files["--settings"].write_text(self.settings)
        files["--first-pass"].write_bytes(self.source.first_pass)
        if self.source.lm:  # Under a name that no shell or URL takes apart.
            files["--lm"] = folder / f"lm{self.source.lm.suffix}"
            files["--lm"].symlink_to(self.source.lm)

        user = self.cluster.conf or find_mrjob_conf()
        confs = [
            self._write_conf(folder / "defaults.conf", self._defaults(folder, user)),
            *([user] if user else []),
            self._write_conf(folder / "options.conf", self._overrides()),
        ]
        flags = [*files.items(), *(("--conf-path", conf) for conf in confs)]
        return [str(word) for flag in flags for word in flag] + self._write_input(folder)

    def _write_conf(self, path: Path, conf: Conf) -> Path:
        path.write_text(json.dumps({"runners": {self.runner: conf}}))
        return path

    def _write_input(self, folder: Path) -> list[str]:
        """Hadoop cuts one file by lines. The others give each file a mapper."""
        count = 1 if self.runner in ("hadoop", "emr") else self._mappers
        paths = [folder / f"chunks-{number}" for number in range(count)]
        for number, path in enumerate(paths):
            with path.open("w") as file:
                file.writelines(
                    f"{chunk.to_json()}\n" for chunk in self.source.chunks[number::count]
                )
        return list(map(str, paths))

    def _defaults(self, folder: Path, user: Path | str | None) -> Conf:
        environment = {k: v for k, v in os.environ.items() if k in _PASSED_ON + _ARITHMETIC}
        conf: Conf = {"bootstrap_mrjob": False, "cmdenv": ONE_THREAD | environment, "label": "bam"}
        conf |= {"local_tmp_dir": str(folder), "cleanup_on_failure": ["TMP"]}
        master = _user_setting(self.runner, user, "spark_master")
        master = self.cluster.spark_master or master or "local"
        if self.runner in ("inline", "local"):
            return conf | {"num_cores": count_jobs(self.jobs)}
        if self.runner == "spark":
            conf["python_bin"] = [sys.executable]  # For Spark's driver, which runs here.
            if master.partition("[")[0] == "local":
                return conf | {"spark_master": f"local[{count_jobs(self.jobs)}]"}
        else:
            conf["hadoop_extra_args"] = [
                "-inputformat",
                "org.apache.hadoop.mapred.lib.NLineInputFormat",
            ]
            lines = math.ceil(len(self.source.chunks) / self._mappers)
            conf["jobconf"] = _CONTAINERS | {
                "mapreduce.input.lineinputformat.linespermap": lines,
                "stream.map.input.ignoreKey": True,
            }
        if self.runner == "emr":
            from mr.emr import emr_conf

            return (
                conf | {"setup": [_KERNEL_CACHE]} | emr_conf(folder, self.output, self.cluster.emr)
            )
        return conf | self._code(folder)

    def _code(self, folder: Path) -> Conf:
        """How the tasks get their code, and where they keep its compiled kernels."""
        if not self.cluster.ship:
            installed = shlex.quote(str(Path(__file__).parent))
            setup = f"test -w {installed} || {_KERNEL_CACHE}"
            return {self._python_option: [sys.executable], "setup": [setup]}
        # Under this name, no engine takes it for an archive to unpack.
        archive = shipping.pack(folder / "code.pack", dependencies=True)
        return {
            self._python_option: [f"python3.{sys.version_info.minor}"],
            "upload_files": [str(archive)],
            "setup": [_UNPACK, 'export PYTHONPATH="$(readlink -f ../bam-code):$PYTHONPATH"'],
        }

    @property
    def _python_option(self) -> str:
        return "task_python_bin" if self.runner == "spark" else "python_bin"

    def _overrides(self) -> Conf:
        properties: dict[str, object] = (
            {"mapreduce.job.reduces": self.reducers} if self.reducers else {}
        )
        if self.cluster.queue:
            name = "spark.yarn.queue" if self.runner == "spark" else "mapreduce.job.queuename"
            properties[name] = self.cluster.queue
        conf: Conf = {"jobconf": properties | pairs(self.cluster.define)}
        if self.cluster.python and self.runner != "inline":
            conf[self._python_option] = [self.cluster.python]
        if self.cluster.spark_master and self.runner == "spark":
            conf["spark_master"] = self.cluster.spark_master
        return conf


def _hdfs_output(engine: MRJobRunner) -> Iterator[bytes]:
    """mrjob would start a JVM for each task's file."""
    command = [*engine.get_hadoop_bin(), "fs", "-text", f"{engine.get_output_dir()}/part-*"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
        yield from reader.stdout or ()
    if reader.returncode:
        raise subprocess.CalledProcessError(reader.returncode, command)


def _check_hadoop(engine: MRJobRunner) -> MRJobRunner:
    _check_command(engine.get_hadoop_bin())
    if not engine.get_hadoop_streaming_jar():
        remedy = "Set HADOOP_HOME, or hadoop_streaming_jar in mrjob.conf"
        raise InputError("Hadoop's streaming jar is not found", remedy)
    return engine


def _check_command(command: list[str]) -> None:
    if not shutil.which(command[0]):
        raise FileNotFoundError(f"there is no command `{command[0]}`")


class _SparkRunner(SparkMRJobRunner):
    def _run(self) -> None:
        _check_command(self.get_spark_submit_bin())
        super()._run()

    def _spark_harness_path(self) -> str:
        """mrjob would import the harness, and so pyspark, which only `spark-submit` provides."""
        return str(resources.files("mrjob.spark") / "harness.py")

    def _cleanup_hadoop_tmp(self) -> None:
        """mrjob would leave this folder behind, with the shipped code in it."""
        self.fs.rm(self._spark_tmp_dir)


def _user_setting(runner: str, conf: Path | str | None, name: str) -> Any:
    try:
        layers = load_opts_from_mrjob_confs(runner, [str(conf)]) if conf else []
        return {key: value for _, layer in layers for key, value in layer.items()}.get(name)
    except (OSError, ValueError, AttributeError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the mrjob.conf ({error})", "Mend it", conf) from error
