"""From audio to the frames that a first pass's model scores, speaker transforms included."""

from collections.abc import Callable, Sequence
from itertools import chain, islice

from alignment.adaptation import fmllr
from alignment.corpus.groups import Group
from alignment.features.extraction import Clip, extract
from alignment.features.projection import project
from alignment.first_pass import FirstPass
from bam.errors import Skip
from bam.parallel import ordered_map
from bam.phones import StatePath

Guess = Callable[[Clip], StatePath | None]
"""What the unadapted model makes of a clip: by its transcript, or by decoding it."""


def hear(
    first_pass: FirstPass, groups: Sequence[Group], guess: Guess, jobs: int | None
) -> tuple[list[Clip], list[Skip]]:
    """The frames of a batch of groups. `guess` is called only if the first pass adapts."""

    def first_look(cepstra: Clip) -> tuple[Clip, StatePath | None]:
        clip = Clip(cepstra.utterance, project(cepstra.frames, first_pass.projection))
        return clip, guess(clip) if first_pass.unadapted else None

    def adapt(group: list[tuple[Clip, StatePath | None]]) -> list[Clip]:
        aligned = [(clip.frames, path) for clip, path in group if path]
        if not aligned:
            return [clip for clip, _ in group]
        transform = fmllr.estimate(first_pass.model, aligned)
        return [Clip(clip.utterance, fmllr.apply(transform, clip.frames)) for clip, _ in group]

    heard, skips = extract(first_pass.mfcc, groups, jobs)
    looks = iter(list(ordered_map(first_look, chain.from_iterable(heard), jobs)))
    adapted = ordered_map(adapt, [list(islice(looks, len(clips))) for clips in heard], jobs)
    return list(chain.from_iterable(adapted)), skips
