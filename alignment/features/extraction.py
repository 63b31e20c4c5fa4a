"""Normalised cepstra for speaker groups, from their audio."""

import zlib
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import chain, islice

from alignment.corpus.audio import read_audio
from alignment.corpus.groups import Group
from alignment.corpus.utterance import Utterance
from alignment.features.mfcc import Mfcc
from alignment.features.projection import normalise
from bam.arrays import Floats
from bam.errors import InputError, Skip
from bam.parallel import count_jobs, ordered_map

_BATCH_SECONDS_A_JOB = 1200


@dataclass(frozen=True)
class Clip:
    utterance: Utterance
    frames: Floats


def batches(groups: Iterable[Group], jobs: int | None) -> Iterator[list[Group]]:
    """Runs of groups: small enough to hold in memory, large enough to keep every job busy."""
    batch, seconds = [], 0.0
    for group in groups:
        batch.append(group)
        seconds += sum(utterance.seconds for utterance in group)
        if seconds >= _BATCH_SECONDS_A_JOB * count_jobs(jobs):
            yield batch
            batch, seconds = [], 0.0
    if batch:
        yield batch


def regroup[Result](results: Iterable[Result], groups: Iterable[Sized]) -> list[list[Result]]:
    """One result for each member of each group, cut into those groups again."""
    rest = iter(results)
    return [list(islice(rest, len(group))) for group in groups]


def extract(
    mfcc: Mfcc, groups: Sequence[Group], jobs: int | None, speeds: Sequence[float] = (1.0,)
) -> tuple[list[list[Clip]], list[Skip]]:
    """Each group's cepstra less their mean, at one speed after another, and the unread rest."""

    def listen(utterance: Utterance) -> list[Clip] | Skip:
        try:
            samples = read_audio(utterance, mfcc.rate)
        except InputError as error:
            return Skip(utterance.id, str(error))
        seed = zlib.crc32(utterance.id.encode())
        return [Clip(utterance, mfcc(samples, seed, speed)) for speed in speeds]

    results = list(ordered_map(listen, chain.from_iterable(groups), jobs))
    read = [[r for r in group if isinstance(r, list)] for group in regroup(results, groups)]
    heard = [[clips[k] for clips in group] for k in range(len(speeds)) for group in read if group]
    for clips in heard:
        normalise([clip.frames for clip in clips])
    return heard, [result for result in results if isinstance(result, Skip)]
