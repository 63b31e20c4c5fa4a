"""The settings of Quadruple Transfer Learning."""

from dataclasses import dataclass
from typing import Literal

from bam.errors import InputError

MAX_CONCEPTS = 1000


@dataclass(frozen=True)
class TransferOptions:
    identical: int = 30
    """k1: concepts with the same words and the same classes in every domain."""
    synonymous: int = 40
    """k2: concepts with each domain's own words, and the same classes."""
    different: int = 20
    """k3: concepts with each domain's own words and classes."""
    ambiguous: int = 5
    """k4: concepts with the same words, and each domain's own classes."""
    iterations: int = 100
    """With 0, the labels are those of a logistic regression on the sources."""
    loss: Literal["squares", "divergence"] = "squares"
    """QTL's squared error, or the Kullback-Leibler divergence of probabilistic models like HIDC."""
    rehearse: bool = True
    """Try QTL within the sources first, and keep to the regression if QTL is clearly worse."""
    seed: int = 0
    """Of the concepts' random starts."""

    def __post_init__(self) -> None:
        if min(*self.concepts, self.iterations, self.seed) < 0:
            raise InputError("A setting is negative", "Give counts and a seed of 0 or more")
        if not 1 <= sum(self.concepts) <= MAX_CONCEPTS:
            problem = f"There are {sum(self.concepts):,} concepts in all"
            raise InputError(problem, f"Ask for 1 to {MAX_CONCEPTS:,}")

    @property
    def concepts(self) -> tuple[int, int, int, int]:
        return self.identical, self.synonymous, self.different, self.ambiguous
