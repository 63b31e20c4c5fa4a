"""Maximum-likelihood mixtures and self-loops for a tree's senones, from an alignment."""

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.training.examples import TrainingSet
from alignment.tree import Tree
from bam.arrays import Floats
from bam.estimation import EstimationOptions, run_em, seeded_mixture
from bam.mixture import Mixture
from bam.parallel import ordered_map
from bam.phones import FIRST_SPEECH_PHONE, STATES

_FEWEST_FRAMES = 10
"""A senone with fewer models all speech: roughly, or for spoken noise in some detail."""
_SENONES_A_TASK = 16
_SPLIT_DISTANCE = 0.2


def reestimate(
    data: TrainingSet, start: Tree | AcousticModel, options: EstimationOptions
) -> AcousticModel:
    """Fit each senone to its frames: afresh from a tree, or by growing a model's mixtures."""
    tree = start if isinstance(start, Tree) else start.tree
    part = data.partition(tree)

    def fit(senone: int) -> Floats:
        own = part.order[part.cuts[senone] : part.cuts[senone + 1]]
        if len(own) < _FEWEST_FRAMES:
            own = part.sample if senone < STATES * FIRST_SPEECH_PHONE else part.sample[::50]
        frames = data.frames.take(own[:: 1 + len(own) // options.max_frames], axis=0)
        size = options.components(len(own))
        if isinstance(start, Tree):
            mixture = seeded_mixture(frames, size, senone)
        else:
            mixture = _resized(start.mixture(senone), size, frames)
        return run_em(
            mixture, frames, options.iterations if size > 1 else 1, options.smoothing
        ).rows

    tasks = np.array_split(np.arange(tree.size), -(-tree.size // _SENONES_A_TASK))
    fitted = ordered_map(lambda task: [fit(senone) for senone in task.tolist()], tasks, data.jobs)
    mixtures, frames = [rows for task in fitted for rows in task], np.diff(part.cuts)
    return AcousticModel.of(tree, mixtures, (frames - part.visits + 3) / (frames + 4))


def _resized(mixture: Mixture, size: int, frames: Floats) -> Mixture:
    """Keep the `size` heaviest components, or split the heaviest until there are that many."""
    weights, means, variances = mixture.weights, mixture.means, mixture.variances
    while len(weights) != size:
        heaviest = np.argsort(-weights, kind="stable")
        split = max(0, min(size - len(weights), len(weights)))
        kept = np.concatenate((heaviest[:size], heaviest[:split]))
        weights, means, variances = weights[kept], means[kept], variances[kept]
        if split:
            anchors = frames[np.arange(split) * len(frames) // split]
            step = _SPLIT_DISTANCE * np.sqrt(variances[:split]) * np.sign(anchors - means[:split])
            means[:split] += step
            means[-split:] -= step
            weights[:split] /= 2
            weights[-split:] /= 2
    return Mixture(weights, means, variances)
