"""HDFS and YARN with two node managers on this machine, from the jars on Maven Central.

As a script, it runs one command against such a cluster:

    python -m tests.cluster.hadoop_cluster COMMAND...
"""

import ctypes
import fcntl
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
import warnings
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

from serving.launcher import HOST, free_ports

from .installing import HADOOP, install_hadoop, java_home

JVM = "--add-opens=java.base/java.lang=ALL-UNNAMED -Djava.net.preferIPv4Stack=true -XX:+UseSerialGC"
BRIEF_JVM = f"{JVM} -XX:TieredStopAtLevel=1"
LAUNCHER = """#!/bin/sh
case $1 in
  version) class=org.apache.hadoop.util.VersionInfo ;;
  fs) class=org.apache.hadoop.fs.FsShell ;;
  jar) class=org.apache.hadoop.util.RunJar ;;
  job) class=org.apache.hadoop.mapred.JobClient ;;
  *) class=org.apache.hadoop.$1 ;;
esac
shift
exec {java}/bin/java {options} -Xmx512m -cp '{classpath}' "$class" "$@"
"""
LOG4J = """log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{yy/MM/dd HH:mm:ss} %p %c{2}: %m%n
"""


@contextmanager
def loopback_only():
    """Put this thread and its children on a network of their own, with only a loopback device.

    Hadoop's shuffle service and application masters have no setting for the address they bind.
    """
    libc, new_network = ctypes.CDLL(None), 0x40000000
    with Path("/proc/thread-self/ns/net").open() as original:
        if libc.unshare(new_network):
            warnings.warn("Without root, some test ports are open on all interfaces", stacklevel=1)
            yield
            return
        try:
            with socket.socket() as handle:
                set_flags, up = 0x8914, 1
                fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
            yield
        finally:
            libc.setns(original.fileno(), new_network)


@contextmanager
def server(command, log, **environment):
    """Run a command, and end it with all that it started."""
    with log.open("wb") as file:
        process = subprocess.Popen(
            command, stdout=file, stderr=file, env=os.environ | environment, start_new_session=True
        )
    try:
        yield process
    finally:
        for pid in family(process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()


def family(pid):
    """A process and its descendants. YARN gives each container a process group of its own."""
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += listing.read_text().split()
    return [pid, *(one for child in children for one in family(int(child)))]


def get_json(url):
    with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
        return json.load(response)


def wait_until(ready, processes, logs, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and all(process.poll() is None for process in processes):
        with suppress(OSError, LookupError, ValueError):
            if ready():
                return
        time.sleep(0.5)
    tails = (f"{log.name}:\n{log.read_text()[-3000:]}" for log in logs.glob("*.log"))
    raise RuntimeError("A server did not start.\n" + "\n".join(tails))


def write_site(path, properties):
    entry = "<property><name>{}</name><value>{}</value></property>\n"
    entries = "".join(entry.format(*item) for item in properties.items())
    path.write_text(f"<configuration>\n{entries}</configuration>\n")


def configure(home, jars):
    """Write the settings and a `hadoop` command, and return the settings."""
    any_port, classpath = f"{HOST}:0", f"{home}/conf:{jars}/*"
    addresses = (f"{HOST}:{port}" for port in free_ports(7))
    site = {
        "hadoop.tmp.dir": home / "data",
        "fs.defaultFS": f"hdfs://{next(addresses)}",
        "dfs.replication": 1,
        "dfs.namenode.http-address": next(addresses),
        "dfs.datanode.hostname": "localhost",
        **{f"dfs.datanode.{name}address": any_port for name in ("", "http.", "ipc.")},
        **{
            f"yarn.resourcemanager.{name}address": next(addresses)
            for name in ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
        },
        "yarn.nodemanager.hostname": "localhost",
        **{f"yarn.nodemanager.{name}address": any_port for name in ("", "localizer.", "webapp.")},
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.nodemanager.resource.memory-mb": 4096,
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        "yarn.scheduler.capacity.root.queues": "speech",
        "yarn.scheduler.capacity.root.speech.capacity": 100,
        "yarn.application.classpath": f"{jars}/*",
        "mapreduce.application.classpath": f"{jars}/*",
        "mapreduce.framework.name": "yarn",
        "mapreduce.job.queuename": "speech",
        "mapreduce.shuffle.port": 0,
        "mapreduce.job.reduce.slowstart.completedmaps": 1,
        "mapreduce.client.completion.pollinterval": 300,
        "mapreduce.client.progressmonitor.pollinterval": 300,
        "mapreduce.admin.map.child.java.opts": JVM,
        "mapreduce.admin.reduce.child.java.opts": JVM,
        "yarn.app.mapreduce.am.resource.mb": 1024,
        "yarn.app.mapreduce.am.command-opts": f"{BRIEF_JVM} -Xmx512m",
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 200,
    }
    # The jars lack HDFS's web pages, and its servers look for their folders.
    for name in ("bin", *(f"conf/webapps/{page}" for page in ("hdfs", "datanode", "static"))):
        (home / name).mkdir(parents=True)
    for name in ("core-site", "hdfs-site", "yarn-site", "mapred-site", "capacity-scheduler"):
        write_site(home / "conf" / f"{name}.xml", site)
    (home / "conf/log4j.properties").write_text(LOG4J)
    (home / "bin/hadoop").write_text(
        LAUNCHER.format(java=java_home(), options=BRIEF_JVM, classpath=classpath)
    )
    (home / "bin/hadoop").chmod(0o755)
    shutil.copy(jars / f"hadoop-streaming-{HADOOP}.jar", home)
    return site


@contextmanager
def hadoop_cluster(home, jars):
    """Yield the environment of the cluster's users."""
    site = configure(home, jars)
    hadoop, java = home / "bin/hadoop", str(java_home())
    name_node = [hadoop, "hdfs.server.namenode.NameNode"]
    subprocess.run([*name_node, "-format"], check=True, capture_output=True)
    daemons = {
        "name": name_node,
        "data": [hadoop, "hdfs.server.datanode.DataNode"],
        "resources": [hadoop, "yarn.server.resourcemanager.ResourceManager"],
    }
    for node in ("node1", "node2"):
        folders = [f"-Dyarn.nodemanager.{k}-dirs={home / node / k}" for k in ("local", "log")]
        daemons[node] = [hadoop, "yarn.server.nodemanager.NodeManager", *folders]
    hdfs = f"http://{site['dfs.namenode.http-address']}"
    yarn = f"http://{site['yarn.resourcemanager.webapp.address']}"

    def ready():
        state = get_json(f"{hdfs}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState")
        nodes = get_json(f"{yarn}/ws/v1/cluster/metrics")["clusterMetrics"]["activeNodes"]
        return state["beans"][0]["NumLiveDataNodes"] == 1 and nodes == 2

    with ExitStack() as stack:
        processes = [
            stack.enter_context(server(command, home / f"{name}.log", JAVA_HOME=java))
            for name, command in daemons.items()
        ]
        wait_until(ready, processes, home)
        yield {"HADOOP_HOME": str(home), "BAM_WEBHDFS": hdfs, "YARN_URL": yarn}


if __name__ == "__main__":
    installed = install_hadoop()
    with (
        TemporaryDirectory() as scratch,
        loopback_only(),
        hadoop_cluster(Path(scratch), installed) as variables,
    ):
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | variables))
