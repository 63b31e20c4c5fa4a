"""Normalised cepstra for speaker groups, from their audio."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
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


def extract(
    mfcc: Mfcc, groups: Sequence[Group], jobs: int | None
) -> tuple[list[list[Clip]], list[Skip]]:
    """The cepstra of each group less their mean, and the utterances that could not be read."""

    def listen(utterance: Utterance) -> Clip | Skip:
        try:
            samples = read_audio(utterance, mfcc.rate)
        except InputError as error:
            return Skip(utterance.id, str(error))
        return Clip(utterance, mfcc(samples, seed=zlib.crc32(utterance.id.encode())))

    results = list(ordered_map(listen, chain.from_iterable(groups), jobs))
    rest = iter(results)
    heard = [[r for r in islice(rest, len(group)) if isinstance(r, Clip)] for group in groups]
    for clips in filter(None, heard):
        normalise([clip.frames for clip in clips])
    return list(filter(None, heard)), [result for result in results if isinstance(result, Skip)]
