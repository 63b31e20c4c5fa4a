"""The arguments of the verbs that can run on a cluster."""

from typing import Annotated

from cyclopts import Parameter

from mr.options import ClusterOptions, Runner

RunnerName = Annotated[Runner, Parameter(help="What runs the tasks.")]
Cluster = Annotated[ClusterOptions, Parameter(name="*", group="Cluster")]
