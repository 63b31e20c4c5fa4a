"""Choosing the speech that a first pass is trained on."""

import zlib
from collections.abc import Sequence
from itertools import chain

import numpy as np

from alignment.corpus.groups import Group
from alignment.features.extraction import extract
from alignment.features.mfcc import FRAME_RATE, Mfcc
from alignment.language.lexicon import Lexicon
from alignment.search.graph import transcript_graphs
from alignment.training.examples import Example
from bam.errors import Skip
from bam.parallel import meanwhile

SPEEDS = 1.0, 0.9, 1.1
PERTURBED_HOURS = 10
"""With more speech than this, copies of it are not worth their time."""


def sample_groups(groups: Sequence[Group], hours: float) -> list[Group]:
    """A random sample that just reaches `hours`, in order."""
    seconds = [sum(utterance.seconds for utterance in group) for group in groups]
    return [groups[i] for i in _first([_hash(group[0].id) for group in groups], seconds, hours)]


def sample_examples(
    examples: Sequence[Example], hours: float, *, shortest: bool = False
) -> list[Example]:
    """A random sample, or the shortest, which a flat start aligns best."""
    seconds = [len(example.cepstra) / FRAME_RATE for example in examples]
    keys = seconds if shortest else [_hash(example.id) for example in examples]
    return [examples[i] for i in _first(keys, seconds, hours)]


def make_examples(
    groups: Sequence[Group], lexicon: Lexicon, mfcc: Mfcc, perturb: bool, jobs: int | None
) -> tuple[list[Example], list[Skip]]:
    """The originals, then any perturbed copies, which count as other speakers."""
    hours = sum(utterance.seconds for utterance in chain(*groups)) / 3600
    speeds = SPEEDS if perturb and hours < PERTURBED_HOURS else SPEEDS[:1]
    words = {u.id: lexicon.encode(u.text or "")[1] for u in chain(*groups)}
    compiled = meanwhile(list, transcript_graphs(lexicon, list(words.values())), jobs)
    heard, skips = extract(mfcc, groups, jobs, speeds)
    graphs = dict(zip(words, compiled.result(), strict=True))
    return [
        Example(
            name, group, group < len(heard) // len(speeds), clip.frames, words[name], graphs[name]
        )
        for group, clips in enumerate(heard)
        for clip in clips
        for name in [clip.utterance.id]
    ], skips


def _hash(name: str) -> float:
    return zlib.crc32(name.encode())


def _first(keys: Sequence[float], seconds: Sequence[float], hours: float) -> list[int]:
    order = np.argsort(keys, kind="stable")
    count = np.searchsorted(np.cumsum(np.take(seconds, order)), 3600 * hours) + 1
    return np.sort(order[:count]).tolist()
