"""Installing the servers that the tests run. All but Debian's packages go in the user's cache."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bam.storage import cache_folder

HADOOP = "3.4.2"
MOTO = "moto[s3]==5.2.7", "flask", "flask-cors"
SPARK = "pyspark==4.3.0"

POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
<modelVersion>4.0.0</modelVersion><groupId>bam</groupId><artifactId>hadoop</artifactId>
<version>1</version><dependencies>{}</dependencies></project>"""
DEPENDENCY = """<dependency><groupId>org.apache.hadoop</groupId>
<artifactId>hadoop-{}</artifactId><version>{}</version></dependency>"""


def require(package, *programs):
    """Install one of Debian's packages, unless one of these programs is there."""
    if not any(map(shutil.which, programs)):
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        apt = ["sudo"] * bool(os.geteuid()) + apt + ["-oDPkg::Lock::Timeout=300"]
        subprocess.run([*apt, "update"])  # One broken source need not stop the installation.
        subprocess.run([*apt, "install", "--no-install-recommends", package], check=True)


def cached(name, fill):
    """A folder that `fill` makes once, and that is never seen half made."""
    target = cache_folder() / name
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent) as scratch:
            fill(Path(scratch, "new"))
            Path(scratch, "new").rename(target)
    return target


def pip_install(*requirements):
    """A folder with these packages, apart from the project's environment."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *requirements]
    package, _, version = requirements[0].partition("==")
    name = f"{package.partition('[')[0]}-{version}-py3{sys.version_info.minor}"
    return cached(name, lambda new: subprocess.run([*install, "--target", new], check=True))


def java_home():
    """Debian's Java 17. This Hadoop asks for a security manager, which Java 24 has removed."""
    javas = partial(Path("/usr/lib/jvm").glob, "java-17-openjdk-*/bin/java")
    require("openjdk-17-jre-headless", *javas())
    return next(javas()).parents[1]


def install_hadoop():
    """The folder of Hadoop's jars, from Maven Central."""

    def fetch(jars):
        require("maven", "mvn")
        wanted = [DEPENDENCY.format(name, HADOOP) for name in ("minicluster", "streaming")]
        (jars.parent / "pom.xml").write_text(POM.format("".join(wanted)))
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        subprocess.run(["mvn", "-q", "-B", *goal], cwd=jars.parent, check=True)
        for tests in jars.glob("*-tests.jar"):  # They hold settings of their own.
            tests.unlink()

    java_home()
    return cached(f"hadoop-{HADOOP}", fetch)
