"""An EM iteration on one core beside scikit-learn's, on synthetic frames of 39 dimensions.

Each side fits from one start, for one iteration and for several. The difference leaves out what a
fit does only once. Every time is the least of its repetitions.
"""

import time
import warnings

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bam.estimation import run_em
from bam.mixture import Mixture

SHAPES = [(4_000, 26, 40), (256_000, 92, 4), (100_000, 1_024, 2)]
"""Frames, components, and the peer's repetitions."""
REPETITIONS = 15
"""At least, of our fits and of `sgemm`, which are quick."""
DIM, ITERATIONS = 39, 4


def fastest(step, repetitions):
    times = []
    for _ in range(repetitions):
        start = time.perf_counter()
        result = step()
        times.append(time.perf_counter() - start)
    return min(times), result


def an_iteration(fit, repetitions):
    one, _ = fastest(lambda: fit(1), repetitions)
    several, fitted = fastest(lambda: fit(ITERATIONS), repetitions)
    return 1e3 * (several - one) / (ITERATIONS - 1), fitted


def compare(count, size, repetitions):
    random = np.random.default_rng(0)
    centres = random.normal(scale=0.5, size=(size, DIM))
    frames = centres[random.integers(size, size=count)] + random.normal(size=(count, DIM))
    start = Mixture(np.full(size, 1 / size), frames[:size].copy(), np.ones((size, DIM)))
    single = frames.astype(np.float32)

    def theirs(data):
        weights, means, precisions = (x.astype(data.dtype) for x in vars(start).values())
        return lambda iterations: GaussianMixture(
            size, covariance_type="diag", tol=0, max_iter=iterations, weights_init=weights,
            means_init=means, precisions_init=precisions,
        ).fit(data)  # fmt: skip

    ours, fitted = an_iteration(
        lambda n: run_em(start, single, n, smoothing=0), max(REPETITIONS, repetitions)
    )
    square = np.ones((2000, 2000), np.float32)
    sgemm = 2 * 2000**3 / fastest(lambda: square @ square, REPETITIONS)[0] / 1e9
    double_time, _ = an_iteration(theirs(frames), repetitions)
    single_time, peer = an_iteration(theirs(single), repetitions)
    flops = count * size * 2 * 2 * (2 * DIM + 1) / ours / 1e6
    print(
        f"| {count:,} × {size:,} | {ours:.2f} | {double_time:.1f} ({double_time / ours:.1f}×) "
        f"| {single_time:.1f} ({single_time / ours:.1f}×) | {flops:.0f} | {sgemm:.0f} "
        f"| {fitted.log_likelihoods(single).mean(dtype=float):.3f} | {peer.score(single):.3f} |"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # that so few iterations have not converged
    print(
        "| Frames × components | bam, ms | scikit-learn, float64 | scikit-learn, float32 "
        "| Dense GFLOPS | `sgemm` | Our log p(x) | Its |\n|---|---|---|---|---|---|---|---|"
    )
    with threadpool_limits(1):
        for shape in SHAPES:
            compare(*shape)
