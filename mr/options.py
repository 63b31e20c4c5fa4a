"""What a user can choose about training."""

import math
from dataclasses import dataclass, field

from bam.errors import InputError
from bam.estimation import EstimationOptions
from bam.mphone import MAX_ORDER

MAX_REDUCERS = 1000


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
