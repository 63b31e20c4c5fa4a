"""The two decisions: whether to wait for the cloud, and whose result to take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from assistant.arbitration.baselines import Baseline
from assistant.arbitration.encoding import Encoder
from assistant.arbitration.network import Network
from assistant.arbitration.nlu import Meaning, Nlu
from assistant.arbitration.requests import Request, Result
from bam.arrays import Doubles, Flags
from bam.nbest import NBest
from bam.packing import pack, unpack
from bam.storage import Location, read_bytes, write_bytes

VERSION = 1
_BATCH = 512


@dataclass(frozen=True)
class Judge:
    """Classifiers that vote on the same inputs."""

    encoder: Encoder
    members: tuple[Network | Baseline, ...]

    def margins(self, requests: Sequence[Request]) -> Doubles:
        """The higher, the likelier that the cloud's result has fewer errors. Zero is even."""
        margins = np.zeros(len(requests))
        for start in range(0, len(requests), _BATCH):
            inputs = self.encoder.encode(requests[start : start + _BATCH])
            margins[start : start + _BATCH] = sum(m.margins(inputs) for m in self.members)
        return margins / len(self.members)


@dataclass(frozen=True)
class Choice(NBest):
    """The list that was taken, and what its best hypothesis means."""

    source: str = "embedded"
    waited: bool = True
    domain: str | None = None
    action: str | None = None
    entities: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Arbiter:
    """Threads may share it."""

    nlu: Nlu
    selector: Judge
    gate: Judge
    """It sees the embedded result alone."""
    threshold: float | None
    """The wait is skipped where the gate's margin is below this. None never skips."""

    @property
    def uses_context(self) -> bool:
        return any(kind == "context" and name for kind, name in self.selector.encoder.tokens)

    def short_circuits(self, embedded: NBest, context: str = "") -> bool:
        """Whether to answer without waiting for the cloud."""
        nothing = Result(NBest(embedded.id, ()), Meaning())
        return bool(self.skips([Request(Result(embedded), nothing, context)])[0])

    def prefers_cloud(self, embedded: NBest, cloud: NBest, context: str = "") -> bool:
        return bool(self.choices([Request(Result(embedded), Result(cloud), context)])[0])

    def skips(self, requests: Sequence[Request]) -> Flags:
        """`short_circuits` for each request. A result without words always waits."""
        if self.threshold is None:
            return np.zeros(len(requests), bool)
        spoken = np.array([bool(request.embedded.words) for request in requests], bool)
        return spoken & (self.gate.margins(self.understood(requests)) < self.threshold)

    def choices(self, requests: Sequence[Request]) -> Flags:
        """`prefers_cloud` for each request."""
        return take_cloud(requests, self.selector.margins(self.understood(requests)))

    def apply(self, requests: Sequence[Request], short_circuit: bool = True) -> Iterator[Choice]:
        """The list that a live service would answer each request with."""
        requests = self.understood(requests)
        waits = ~self.skips(requests) if short_circuit else np.ones(len(requests), bool)
        decisions = zip(requests, waits.tolist(), waits & self.choices(requests), strict=True)
        for request, waited, cloud in decisions:
            result, source = (request.cloud, "cloud") if cloud else (request.embedded, "embedded")
            meaning = vars(result.meaning) if result.words else {}
            known: dict[str, Any] = {name: value for name, value in meaning.items() if value}
            yield Choice(**vars(result.nbest), source=source, waited=waited, **known)

    def understood(self, requests: Sequence[Request]) -> list[Request]:
        return [request.understood(self.nlu) for request in requests]

    def save(self, location: Location) -> None:
        arrays: dict[str, np.ndarray] = {}
        layout = _described(self, arrays)
        write_bytes(location, pack("trained arbiter", VERSION, {"layout": layout, **arrays}))

    @staticmethod
    def load(location: Location) -> Arbiter:
        stored = unpack("trained arbiter", VERSION, read_bytes(location), location)
        return _restored(stored["layout"], stored)


def take_cloud(requests: Sequence[Request], margins: Doubles) -> Flags:
    """Words win over none. Of equal words the embedded ones win: they have the user's spelling."""
    return np.array(
        [
            r.cloud.words not in ([], r.embedded.words) and (margin > 0 or not r.embedded.words)
            for r, margin in zip(requests, margins, strict=True)
        ],
        bool,
    )


_PARTS = {part.__name__: part for part in (Arbiter, Baseline, Encoder, Judge, Network, Nlu)}


def _described(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Nested dataclasses as JSON, with their arrays set aside."""
    if is_dataclass(value):
        parts = {f.name: _described(getattr(value, f.name), arrays) for f in fields(value)}
        return {"part": type(value).__name__, "fields": parts}
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    return [_described(item, arrays) for item in value] if isinstance(value, tuple) else value


def _restored(value: Any, arrays: dict[str, Any]) -> Any:
    match value:
        case {"part": part, "fields": parts}:
            return _PARTS[part](**{name: _restored(v, arrays) for name, v in parts.items()})
        case {"array": name}:
            return arrays[name]
        case list():
            return tuple(_restored(item, arrays) for item in value)
    return value
