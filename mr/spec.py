"""What every task of one training job has to know."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from bam.arrays import Longs
from bam.errors import InputError
from bam.estimation import EstimationOptions
from bam.mphone import MAX_PHONES, Keys
from bam.phones import FIRST_SPEECH_PHONE, STATES
from mr.options import TrainingOptions
from mr.partition import deal, partitions_of
from mr.sampling import rank_limit

VERSION = 1
"""Of the specification, and of the records and files that pass between tasks."""
BUCKET_FRAMES = 1 << 20
SLACK = 1.25
"""Order 0 is sampled this much too fast, since its counts are only predicted."""


@dataclass(frozen=True)
class JobSpec:
    options: TrainingOptions
    output: str
    """The model's folder."""
    dim: int
    reducers: int
    buckets: int
    """The embedded runner sorts one bucket of partitions at a time. A multiple of `reducers`."""
    bare_limits: list[int]
    """For each state, the largest rank in its order-0 sample."""
    owners: list[int]
    """The reducer of each bare state, and of each lot of triphones."""

    @classmethod
    def create(
        cls,
        options: TrainingOptions,
        output: str,
        dim: int,
        reducers: int,
        expected: Sequence[float],
    ) -> Self:
        """`expected` is the predicted number of frames in each state."""
        if len(expected) > STATES * MAX_PHONES:
            raise InputError("There are too many phones", f"Use at most {MAX_PHONES:,}")
        most = options.estimation.max_frames
        counts = [math.ceil(count) for count in expected]
        limits = [rank_limit(SLACK * most / max(count, 1)) for count in counts]
        samples = [min(count, SLACK * most) for count in counts]
        owners = deal(samples, sum(counts[STATES * FIRST_SPEECH_PHONE :]), reducers)
        buckets = reducers * math.ceil((sum(counts) + 1) / reducers / BUCKET_FRAMES)
        return cls(options, output, dim, reducers, buckets, limits, owners)

    def partitions(self, keys: Keys) -> Longs:
        return partitions_of(keys, self.owners, self.reducers)

    def buckets_of(self, keys: Keys) -> Longs:
        """Bucket `b` belongs to reducer `b % reducers`."""
        return np.remainder(self.partitions(keys), self.buckets)

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        if fields.pop("version") != VERSION:
            raise InputError(
                "The job comes from another version of bam", "Install one version on all machines"
            )
        options = fields.pop("options")
        options["estimation"] = EstimationOptions(**options["estimation"])
        return cls(TrainingOptions(**options), **fields)
