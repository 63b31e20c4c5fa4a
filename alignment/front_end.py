"""From cepstra to the frames that a first pass's model scores, speaker transforms included."""

from collections.abc import Callable, Sequence
from itertools import chain

from alignment.acoustic_model import AcousticModel
from alignment.adaptation import fmllr
from alignment.features.extraction import Clip, regroup
from alignment.features.projection import project
from alignment.first_pass import FirstPass
from bam.parallel import ordered_map
from bam.phones import StatePath

Guess = Callable[[Clip, AcousticModel], StatePath | None]
"""What the unadapted model makes of a clip: by its transcript, or by decoding it."""


def frames_of(
    first_pass: FirstPass, heard: Sequence[Sequence[Clip]], guess: Guess, jobs: int | None
) -> list[Clip]:
    """The frames for each group's cepstra. `guess` is called only if the first pass adapts."""

    def first_look(cepstra: Clip) -> tuple[Clip, StatePath | None]:
        clip = Clip(cepstra.utterance, project(cepstra.frames, first_pass.projection))
        return clip, guess(clip, first_pass.unadapted) if first_pass.unadapted else None

    def adapt(group: list[tuple[Clip, StatePath | None]]) -> list[Clip]:
        aligned = [(clip.frames, path) for clip, path in group if path]
        if not aligned:
            return [clip for clip, _ in group]
        transform = fmllr.estimate(first_pass.model, aligned)
        return [Clip(clip.utterance, fmllr.apply(transform, clip.frames)) for clip, _ in group]

    looks = list(ordered_map(first_look, chain.from_iterable(heard), jobs))
    return list(chain.from_iterable(ordered_map(adapt, regroup(looks, heard), jobs)))
