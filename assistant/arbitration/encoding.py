"""From evidence to arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from assistant.arbitration.evidence import Bag, Evidence, gather
from assistant.arbitration.options import Features
from assistant.arbitration.requests import Request
from assistant.arbitration.vocabulary import shared_tokens
from bam.arrays import Floats, Longs, offsets_of

VOCABULARY = 1000
"""Of each kind of bag. All other tokens share one entry, the empty one."""
_MAX_DEVIATIONS = 6


@dataclass(frozen=True)
class Inputs:
    """N requests, with S bags each."""

    numbers: Floats
    """(N, F), standardised."""
    bags: csr_matrix
    """(N·S, tokens)"""

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def slots(self) -> int:
        return self.bags.shape[0] // len(self)

    def take(self, rows: Longs) -> Inputs:
        bags = (rows[:, None] * self.slots + np.arange(self.slots)).ravel()
        return Inputs(self.numbers[rows], self.bags[bags])

    def one_hot(self) -> csr_matrix:
        """(N, S·tokens)"""
        return self.bags.reshape(len(self), self.slots * self.bags.shape[1]).tocsr().sign()


@dataclass(frozen=True)
class Encoder:
    features: Features
    waited: bool
    embeds_words: bool
    tokens: tuple[tuple[str, str], ...]
    """Each with its bag's kind."""
    means: Floats
    scales: Floats
    """Zero for a number that never varied."""

    @classmethod
    def fit(
        cls, requests: Sequence[Request], features: Features, waited: bool, embeds_words: bool
    ) -> tuple[Self, Inputs]:
        """An encoder, and what it makes of the requests that it was fitted on."""
        evidence = [gather(request, features, waited) for request in requests]
        numbers = np.ma.masked_invalid([e.numbers for e in evidence])
        means, deviations = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(0)
        scales = (deviations > 1e-6) / np.maximum(deviations, 1e-6)
        bags = [_bags(e, embeds_words) for e in evidence]
        tokens = _commonest(bags, [request.speaker or request.id for request in requests])
        encoder = cls(features, waited, embeds_words, tokens, *np.array([means, scales], "f4"))
        return encoder, encoder._arrays(evidence)

    def encode(self, requests: Sequence[Request]) -> Inputs:
        return self._arrays([gather(request, self.features, self.waited) for request in requests])

    def _arrays(self, evidence: Sequence[Evidence]) -> Inputs:
        numbers = np.nan_to_num(
            (np.array([e.numbers for e in evidence]) - self.means) * self.scales
        )
        bags, places = [bag for e in evidence for bag in _bags(e, self.embeds_words)], self._places
        columns = [places.get((kind, t), places[kind, ""]) for kind, own in bags for t in own]
        lengths = np.array([len(bag.tokens) for bag in bags], int)
        shares = np.repeat(lengths, lengths).astype(np.float32) ** -0.5
        matrix = csr_matrix((shares, columns, offsets_of(lengths)), (len(bags), len(self.tokens)))
        return Inputs(numbers.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS).astype(np.float32), matrix)

    @cached_property
    def _places(self) -> dict[tuple[str, str], int]:
        return {token: place for place, token in enumerate(self.tokens)}


def _bags(evidence: Evidence, embeds_words: bool) -> list[Bag]:
    return evidence.names + evidence.words * embeds_words


def _commonest(bags: Sequence[list[Bag]], speakers: Sequence[str]) -> tuple[tuple[str, str], ...]:
    kept = []
    for kind in dict.fromkeys(bag.kind for bag in bags[0]):
        said = ([t for bag in own if bag.kind == kind for t in bag.tokens if t] for own in bags)
        kept += [(kind, token) for token in ("", *shared_tokens(said, speakers)[:VOCABULARY])]
    return tuple(kept)
