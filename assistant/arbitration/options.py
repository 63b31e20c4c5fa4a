"""What a user can choose about an arbiter."""

from dataclasses import dataclass
from typing import Literal, get_args

from bam.errors import InputError

Method = Literal["network", "bayes", "logistic", "linear-svm", "rbf-svm", "forest"]
Features = Literal["confidence", "nlu", "words"]
"""Each includes those before it."""
Ties = Literal["embedded", "cloud", "class", "drop"]
"""The paper's target definitions 1 to 4."""


@dataclass(frozen=True)
class ArbiterOptions:
    method: Method = "network"
    """What chooses between the two results. Short-circuiting always uses the network."""
    features: Features = "words"
    """Confidences alone, with the NLU fields, or with the N-best words too."""
    ties: Ties = "class"
    """Where both make as many errors: learn to take one side, learn a third class, or drop it."""
    budget: float = 0.3
    """The percentage of all requests that may skip the wait though the cloud would be better."""

    def __post_init__(self) -> None:
        for value, kind in (self.method, Method), (self.features, Features), (self.ties, Ties):
            if value not in get_args(kind):
                raise InputError(f"There is no choice {value!r}", f"Choose from {get_args(kind)}")
        if not 0 <= self.budget <= 100:
            raise InputError(f"The budget is {self.budget}", "Give a percentage from 0 to 100")
