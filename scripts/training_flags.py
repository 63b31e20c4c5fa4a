"""The BAM's training options, as the command line spells them."""

from dataclasses import dataclass
from typing import Annotated

from bam.estimation import EstimationOptions
from mr.options import TrainingOptions

from .arguments import FLAT


@dataclass(frozen=True)
class TrainingFlags(TrainingOptions):
    """Gives `--min-frames` in place of `--estimation.min-frames`."""

    estimation: Annotated[EstimationOptions, FLAT] = EstimationOptions()


def plain(options: TrainingOptions) -> TrainingOptions:
    """As workers take them, who do not import the command line."""
    return TrainingOptions(**vars(options))
