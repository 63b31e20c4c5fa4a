"""Training material from untranscribed audio: the stretches that are recognised surely."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from alignment.corpus.groups import Group
from alignment.corpus.utterance import Utterance
from alignment.decoding import Decoded, Decoder
from alignment.first_pass import FirstPass
from alignment.hypotheses import word_posteriors
from alignment.language.arpa import read_arpa
from bam.arrays import Flags, Floats
from bam.errors import Skip
from bam.phones import StatePath
from bam.weights import Weights


@dataclass(frozen=True)
class Stretches:
    utterance: Utterance
    frames: Floats
    paths: list[StatePath]


class Transcriber:
    """Keeps the words whose confidence is `min_confidence` or more."""

    def __init__(self, first_pass: FirstPass, lm: str | Path, min_confidence: float) -> None:
        self._decoder, self._min_confidence = Decoder(first_pass, read_arpa(lm)), min_confidence

    def stretches(
        self, groups: Iterable[Group], jobs: int | None = 1
    ) -> Iterator[Stretches | Skip]:
        return self._decoder.map_groups(self._keep, groups, jobs)

    def _keep(self, decoded: Decoded) -> Stretches | Skip:
        lattice, weights = decoded.lattice, Weights()
        scores = lattice.scores(weights.lm_weight, weights.word_bonus)
        best = lattice.best(scores)
        sure = weights.confidences(word_posteriors(lattice, scores, best)) >= self._min_confidence
        if paths := sure_stretches(lattice.route(best).path, sure):
            return Stretches(decoded.utterance, decoded.frames, paths)
        return Skip(decoded.utterance.id, "No word was recognised surely. Lower --min-confidence.")


def sure_stretches(path: StatePath, sure: Flags) -> list[StatePath]:
    """Each run of sure words, with the pauses in and around it."""
    firsts, ends = path.word_spans
    # A search that stopped short of the graph's end may leave a word unfinished or unnamed.
    sure = sure[: len(ends)]
    edges = np.flatnonzero(np.diff(sure, prepend=False, append=False)).reshape(-1, 2)
    starts, stops, times = np.append(0, ends), np.append(firsts, len(path.phones)), path.boundaries
    spans = [slice(starts[first], stops[end]) for first, end in edges]
    return [
        StatePath(path.phones[s], path.positions[s], path.durations[s], int(times[s.start]))
        for s in spans
    ]
