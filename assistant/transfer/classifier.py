"""A saved classifier of texts. Loading and using one needs neither scikit-learn nor numba."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from assistant.transfer.documents import Bag, Domain, Form, count_words, parse_svmlight, to_matrix
from assistant.transfer.weighting import weigh
from bam.arrays import Floats
from bam.errors import InputError
from bam.folder import seal, unseal
from bam.storage import Location, read_bytes, write_bytes

VERSION = 1
_KIND = "text classifier"
_ARRAYS = "scales", "weights", "biases"


@dataclass(frozen=True, eq=False)
class TextClassifier:
    """`TextClassifier.load(path).predict(["play some jazz"])` gives `["music"]`, say.

    It is linear in M terms, for C labels. Threads may share one.
    """

    form: Form
    """What it was trained on. With "svmlight", a text is a line of that format."""
    labels: Sequence[str]
    columns: Mapping[str, int]
    scales: Floats
    """(M,)"""
    weights: Floats
    """(M, C)"""
    biases: Floats
    """(C,)"""

    def predict(self, texts: Iterable[str]) -> list[str]:
        """One label for each text. A text with no known word gets the likeliest label overall."""
        if self.form == "text":
            return self._predict([count_words(text) for text in texts])
        return self._predict([parse_svmlight(text)[1] for text in texts])

    def label(self, domain: Domain) -> list[str]:
        if domain.form != self.form:
            problem = f"The classifier reads {self.form}, and this is {domain.form}"
            raise InputError(problem, "Give documents like those it learned from", domain.path)
        return self._predict(domain.bags)

    def _predict(self, bags: Sequence[Bag]) -> list[str]:
        scores = weigh(to_matrix(bags, self.columns), self.scales) @ self.weights + self.biases
        return [self.labels[best] for best in scores.argmax(axis=1)]

    def save(self, location: Location) -> None:
        """As JSON, with a version and a checksum."""
        terms = sorted(self.columns, key=self.columns.__getitem__)
        content = {"kind": _KIND, "form": self.form, "labels": list(self.labels), "terms": terms}
        arrays = {name: getattr(self, name).tolist() for name in _ARRAYS}
        write_bytes(location, seal(content | arrays, VERSION))

    @classmethod
    def load(cls, location: Location) -> Self:
        """Raises `InputError` for a file that is missing, damaged or of another kind."""
        content = unseal(read_bytes(location), VERSION, location)
        if content.get("kind") != _KIND:
            remedy = "Give a file that `bam transfer --save` wrote"
            raise InputError("This is not a classifier", remedy, location)
        columns = {term: column for column, term in enumerate(content["terms"])}
        arrays = (np.array(content[name], np.float32) for name in _ARRAYS)
        return cls(content["form"], content["labels"], columns, *arrays)
