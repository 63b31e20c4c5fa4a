"""Adapting to a speaker from the lattices of their speech, and scoring those lattices again."""

from collections.abc import Sequence

import numpy as np

from alignment.adaptation import fmllr
from alignment.adaptation.means import MeanAdapter
from alignment.search.emissions import Emissions
from alignment.search.lattice import Lattice
from bam.arrays import Floats, offsets_of
from bam.phones import FIRST_SPEECH_PHONE, STATES
from bam.weights import Weights

FEWEST_FRAMES = 1500
FOLDS, FOLD_FRAMES = 4, 300
"""Stretches of speech are dealt into folds. Each is scored with what the other folds taught, since
a model that was adapted to a mistake would make it again."""
_LEAST_SHARE = 0.05


def refine(
    adapter: MeanAdapter, clips: Sequence[Floats], lattices: Sequence[Lattice], lm_weight: float
) -> tuple[Sequence[Floats], Sequence[Lattice]]:
    """One speaker's frames under a better fMLLR transform, and their lattices scored anew."""
    model, offsets = adapter.model, offsets_of([len(clip) for clip in clips])
    if offsets[-1] < FEWEST_FRAMES:
        return clips, lattices
    emissions = Emissions(model, lattices, offsets[:-1].tolist())
    frames, senones, picks = np.concatenate(clips), emissions.senones, emissions.picks

    shares = emissions.occupancy(lattices, lm_weight, Weights.word_bonus)
    speech = (shares > _LEAST_SHARE) & (senones >= STATES * FIRST_SPEECH_PHONE)
    transform = fmllr.fit(model, frames[picks[speech]], senones[speech], shares[speech])
    frames = fmllr.apply(transform, frames)

    scores = model.log_likelihoods(frames, senones, picks)
    shares = emissions.occupancy(emissions.rescored(scores), lm_weight, Weights.word_bonus)
    folds = [picks // FOLD_FRAMES % FOLDS == fold for fold in range(FOLDS)]
    likely = [fold & (shares > _LEAST_SHARE) for fold in folds]
    stats = [model.statistics(frames, senones[own], picks[own], shares[own])[0] for own in likely]
    total = np.sum(stats, axis=0)
    for fold, own in zip(folds, stats, strict=True):
        scores[fold] = adapter.adapted(total - own).log_likelihoods(
            frames, senones[fold], picks[fold]
        )
    return np.split(frames, offsets[1:-1]), emissions.rescored(scores)
