"""One EM iteration on one core beside scikit-learn's, on synthetic frames of 39 dimensions."""

import time

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bam.estimation import maximise
from bam.mixture import Mixture

SHAPES = [(4_000, 26), (256_000, 92), (100_000, 1_024)]
DIM = 39


def fastest(step, seconds=1.5):
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = step()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(count, size):
    random = np.random.default_rng(0)
    centres = random.normal(scale=0.5, size=(size, DIM))
    frames = centres[random.integers(size, size=count)] + random.normal(size=(count, DIM))
    frames = frames.astype(np.float32)
    start = Mixture(np.full(size, 1 / size), frames[:size].astype(float), np.ones((size, DIM)))
    peer = GaussianMixture(size, covariance_type="diag", reg_covar=0)

    def theirs():  # the two steps alone, in single precision: `fit` would add checks and a pass
        peer.weights_, peer.means_ = start.weights.astype(np.float32), frames[:size]
        peer.precisions_cholesky_ = np.ones((size, DIM), np.float32)
        peer._m_step(frames, peer._e_step(frames)[1])

    our_time, fitted = fastest(lambda: maximise(start.statistics(frames)[0], smoothing=0))
    their_time, _ = fastest(theirs)
    print(
        f"| {count:,} × {size:,} | {1e3 * their_time:.1f} | {1e3 * our_time:.2f} "
        f"| {their_time / our_time:.1f}× | {peer.score(frames):.4f} "
        f"| {fitted.statistics(frames)[1] / count:.4f} |"
    )


if __name__ == "__main__":
    print("| Frames × components | scikit-learn, ms | bam, ms | Ratio | Its log p(x) | Ours |")
    print("|---|---|---|---|---|---|")
    with threadpool_limits(1):
        for shape in SHAPES:
            compare(*shape)
