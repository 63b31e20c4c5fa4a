"""Aligning a corpus with its transcripts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from alignment.corpus.groups import Group
from alignment.corpus.utterance import Utterance
from alignment.features.extraction import Clip, batches
from alignment.first_pass import FirstPass
from alignment.front_end import hear
from alignment.search.forced import align
from alignment.search.graph import transcript_graphs
from bam.arrays import Floats
from bam.errors import Skip
from bam.parallel import ordered_map
from bam.phones import StatePath

NO_PATH = "The transcript cannot be aligned with the audio. Check that it is the right one."


@dataclass(frozen=True)
class Aligned:
    utterance: Utterance
    frames: Floats
    """(T, D), speaker transforms included."""
    path: StatePath


def align_groups(
    first_pass: FirstPass, groups: Iterable[Group], jobs: int | None = 1
) -> Iterator[Aligned | Skip]:
    """The state alignment of each utterance, or the reason why it has none."""
    for batch in batches(groups, jobs):
        yield from _align_batch(first_pass, batch, jobs)


def _align_batch(
    first_pass: FirstPass, groups: list[Group], jobs: int | None
) -> Iterator[Aligned | Skip]:
    lexicon = first_pass.lexicon
    words = {u.id: lexicon.encode(u.text or "")[1] for u in chain.from_iterable(groups)}
    compiled = transcript_graphs(lexicon, list(words.values()), first_pass.pause)
    graphs = dict(zip(words, compiled, strict=True))

    def guess(clip: Clip) -> StatePath | None:
        route = align(graphs[clip.utterance.id], first_pass.unadapted, clip.frames)
        return route.path if route else None

    def settle(clip: Clip) -> Aligned | Skip:
        route = align(graphs[clip.utterance.id], first_pass.model, clip.frames)
        if route is None:
            return Skip(clip.utterance.id, NO_PATH)
        return Aligned(clip.utterance, clip.frames, route.path)

    clips, skips = hear(first_pass, groups, guess, jobs)
    yield from skips
    yield from ordered_map(settle, clips, jobs)
