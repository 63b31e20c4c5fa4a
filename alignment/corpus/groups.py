"""The runs of one speaker's utterances that share a normalisation and a transform."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from alignment.corpus.utterance import Utterance
from bam.arrays import Doubles

Group = tuple[Utterance, ...]

MAX_GROUP_SECONDS = 600.0


def speaker_groups(utterances: Iterable[Utterance]) -> list[Group]:
    """Cut each speaker's utterances, in id order, into few runs of near-equal length."""
    speakers = defaultdict(list)
    for utterance in sorted(utterances, key=lambda utterance: utterance.id):
        speakers[utterance.speaker].append(utterance)
    return [group for speaker in sorted(speakers) for group in _cut(speakers[speaker])]


def _cut(utterances: list[Utterance]) -> Iterator[Group]:
    times = np.cumsum([0.0, *(utterance.seconds for utterance in utterances)])
    cuts = _fill(times, MAX_GROUP_SECONDS)
    # Bisect for the shortest limit that needs no more runs, so that the last is no stub.
    low, high = 0.0, MAX_GROUP_SECONDS
    while len(cuts) > 2 and high - low > 0.1:
        limit = (low + high) / 2
        if len(tighter := _fill(times, limit)) > len(cuts):
            low = limit
        else:
            high, cuts = limit, tighter
    return (tuple(utterances[start:end]) for start, end in pairwise(cuts))


def _fill(times: Doubles, limit: float) -> list[int]:
    """Where runs begin and end if each takes all that fits in `limit`, and at least one."""
    cuts = [0]
    while cuts[-1] < len(times) - 1:
        last = int(times.searchsorted(times[cuts[-1]] + limit, "right")) - 1
        cuts.append(max(last, cuts[-1] + 1))
    return cuts
