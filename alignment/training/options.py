"""What a user can choose about a first pass."""

from dataclasses import dataclass
from typing import Literal, get_args

from bam.errors import InputError

Recipe = Literal["mono", "tri", "lda", "sat", "bmmi"]
MAX_SENONES = 60_000
"""The search numbers senones with 16 bits."""


@dataclass(frozen=True)
class FirstPassOptions:
    recipe: Recipe = "sat"
    """The last stage: monophones, triphones, LDA+MLLT, speaker-adaptive training or boosted MMI."""
    max_hours: float = 50.0
    """Train on a sample of at most this much speech. An hour takes about 250 MB of memory."""
    perturb: bool = True
    """Add slower and faster copies of the speech, if there are under 10 hours."""
    hlda: bool = False
    """Use HLDA in place of LDA."""
    g2p: bool = False
    """Learn from the lexicon how to pronounce the words it lacks, here and wherever it is used."""
    senones: int | None = None
    """Tied states. By default their number follows the data."""

    def __post_init__(self) -> None:
        if self.recipe not in get_args(Recipe):
            raise InputError(
                f"There is no recipe {self.recipe!r}", f"Choose from {get_args(Recipe)}"
            )
        if not self.max_hours > 0:
            raise InputError(f"The limit is {self.max_hours} hours", "Give more than 0")
        if self.senones is not None and not 0 < self.senones <= MAX_SENONES:
            raise InputError(f"There are {self.senones} senones", f"Give 1 to {MAX_SENONES:,}")

    @property
    def stages(self) -> tuple[Recipe, ...]:
        return get_args(Recipe)[: get_args(Recipe).index(self.recipe) + 1]
