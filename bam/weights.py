"""How a hypothesis's scores make one, and how a posterior becomes a confidence."""

import json
import math
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bam.arrays import Doubles
from bam.errors import InputError
from bam.text_output import atomic_text
from bam.textfile import read_lines

VERSION = 1
_REMEDY = "Give a file that `bam tune` or `bam run` wrote"


@dataclass(frozen=True)
class Weights:
    first_pass: float = 0.3
    """λ: the first pass's share of the acoustic score. The BAM has the rest."""
    lm_weight: float = 16.0
    """The acoustic score is divided by this."""
    word_bonus: float = -1.0
    """Added for each word."""
    total_weight: float = 1.0
    """For a recogniser that gives one score: that score times this stands in for `lm`."""
    confidence_slope: float = 0.65
    """`logit(confidence) = slope·logit(posterior) + offset`"""
    confidence_offset: float = -0.5

    def __post_init__(self) -> None:
        values = asdict(self).values()
        if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
            raise InputError("A weight is not a finite number", _REMEDY)
        if not (0 <= self.first_pass <= 1 and self.lm_weight > 0):
            raise InputError("A weight is out of range", "Use 0 ≤ first_pass ≤ 1 and lm_weight > 0")

    def score(self, first: ArrayLike, bam: ArrayLike, lm: ArrayLike, words: ArrayLike) -> Doubles:
        """`(λ·first + (1 − λ)·bam) / lm_weight + lm + word_bonus·words`"""
        acoustic = self.first_pass * np.asarray(first) + (1 - self.first_pass) * np.asarray(bam)
        return acoustic / self.lm_weight + lm + self.word_bonus * np.asarray(words)

    def confidences(self, posteriors: Doubles) -> Doubles:
        return 1 / (1 + np.exp(-self.confidence_slope * logit(posteriors) - self.confidence_offset))

    def posteriors(self, confidences: Doubles) -> Doubles:
        """The inverse of `confidences`."""
        odds = (logit(confidences, margin=1e-9) - self.confidence_offset) / self.confidence_slope
        return 1 / (1 + np.exp(-odds))

    def save(self, path: str | Path) -> None:
        with atomic_text(path) as file:
            file.write(json.dumps({"version": VERSION, **asdict(self)}, indent=2) + "\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A weight that the file leaves out keeps its default."""
        try:
            values = json.loads("\n".join(line for _, line in read_lines(path)))
        except (ValueError, RecursionError) as error:
            raise InputError(
                "This is not JSON", _REMEDY, path, getattr(error, "lineno", 1)
            ) from None
        if not isinstance(values, dict):
            raise InputError("This is not a JSON object", _REMEDY, path, 1)
        if values.pop("version", VERSION) != VERSION:
            raise InputError(f"The format's version is not {VERSION}", "Upgrade bam", path)
        if unknown := values.keys() - {field.name for field in fields(cls)}:
            raise InputError(f"There is no weight called {min(unknown)!r}", _REMEDY, path)
        try:
            return cls(**values)
        except InputError as error:
            raise InputError(error.problem, error.remedy, path) from None


def logit(posteriors: Doubles, margin: float = 1e-3) -> Doubles:
    """A lattice's "certain" only means that the rivals were pruned, so the ends are clipped."""
    clipped = np.clip(posteriors, margin, 1 - margin)
    return np.log(clipped / (1 - clipped))
