"""What a user can choose about training."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bam.errors import InputError
from bam.estimation import EstimationOptions
from bam.mphone import MAX_ORDER

MAX_REDUCERS = 1000
Runner = Literal["embedded", "inline", "local", "hadoop", "spark", "emr"]


@dataclass(frozen=True)
class TrainingOptions:
    """The model depends on all of these but `reducers` and `chunk_minutes`."""

    order: int = 1
    """M: the most phones of context on each side, from 1 to 5."""
    word_positions: bool = True
    """Tell phones apart by their position in the word, from order 1 on."""
    estimation: EstimationOptions = field(default_factory=EstimationOptions)
    """How each M-phone's mixture is sized and fitted."""
    min_confidence: float = 0.8
    """Train only on the stretches of untranscribed logs that are recognised this surely."""
    reducers: int | None = None
    """Reduce tasks. By default their number follows the hours of speech."""
    chunk_minutes: float = 15.0
    """Speech that a mapper holds at a time. A speaker group is never split."""

    def __post_init__(self) -> None:
        if not 1 <= self.order <= MAX_ORDER:
            raise InputError(f"The order is {self.order}", f"Give one from 1 to {MAX_ORDER}")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"The confidence is {self.min_confidence}", "Give one from 0 to 1")
        if self.reducers is not None and not 1 <= self.reducers <= MAX_REDUCERS:
            raise InputError(f"There are {self.reducers} reducers", f"Give 1 to {MAX_REDUCERS}")
        if not 0 < self.chunk_minutes < math.inf:
            raise InputError(f"Chunks last {self.chunk_minutes} minutes", "Give more than 0")


@dataclass(frozen=True)
class EmrOptions:
    """The cluster that `--runner emr` starts, and that ends with the job."""

    release: str = "emr-7.13.0"
    """Any from 7.0 on runs Amazon Linux 2023, which offers Python 3.14."""
    instance_type: str = "m6i.2xlarge"
    """Of the workers."""
    workers: int = 2
    """On-demand instances that run tasks."""
    spot_workers: int = 0
    """Further workers at spot prices. Losing one costs only its tasks."""
    subnet: str | None = None
    """It and its VPC need the tag `for-use-with-amazon-emr-managed-policies=true`."""
    tags: tuple[str, ...] = ()
    """KEY=VALUE, set when the cluster is created."""
    create_roles: bool = False
    """Make and use two IAM roles that reach only the job's buckets, instead of the defaults."""

    def __post_init__(self) -> None:
        if self.workers < 1 or self.spot_workers < 0:
            raise InputError("The cluster has too few workers", "Give at least one on demand")
        pairs(self.tags)


@dataclass(frozen=True)
class ClusterOptions:
    """How a job reaches Hadoop, Spark or EMR. All but `emr` override `mrjob.conf`."""

    conf: Path | None = None
    """An `mrjob.conf`. By default $MRJOB_CONF, ~/.mrjob.conf or /etc/mrjob.conf."""
    define: tuple[str, ...] = ()
    """KEY=VALUE properties of Hadoop or Spark, as after `-D`."""
    queue: str | None = None
    """The YARN queue."""
    spark_master: str | None = None
    """Such as `yarn` or `spark://HOST:7077`. By default Spark runs on this machine."""
    mappers: int | None = None
    """Map tasks. By default their number follows the hours of speech."""
    ship: bool = True
    """Send the code and its dependencies with the job. Turn it off if the nodes have them."""
    python: str | None = None
    """The nodes' interpreter. By default `python3.N` as here, or without `ship` this very one."""
    emr: EmrOptions = field(default_factory=EmrOptions)
    """The cluster to start on EMR."""

    def __post_init__(self) -> None:
        if self.mappers is not None and self.mappers < 1:
            raise InputError(f"There are {self.mappers} mappers", "Give at least 1")
        pairs(self.define)


def pairs(settings: Iterable[str]) -> dict[str, str]:
    """KEY=VALUE settings as a dictionary."""
    found = {}
    for setting in settings:
        key, equals, found[key] = setting.partition("=")
        if not (key and equals):
            raise InputError(f"The setting {setting!r} has no key and value", "Write KEY=VALUE")
    return found


DEFAULT_TRAINING, DEFAULT_CLUSTER = TrainingOptions(), ClusterOptions()
