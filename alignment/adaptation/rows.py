"""The one optimisation behind fMLLR, MLLT and HLDA: a transform, a row at a time (Gales, 1998)."""

import numpy as np

from bam.arrays import Doubles, Floats
from bam.simd import kernel

_BATCH = 256


def weighted_scatters(vectors: Floats, weights: Floats) -> Doubles:
    """(K, N, N) `Σ_t weights[t, k]·v_t·v_tᵀ` for (T, N) vectors and (T, K) weights."""
    size, upper = vectors.shape[1], np.triu_indices(vectors.shape[1])
    packed = np.zeros((weights.shape[1], len(upper[0])))
    products = np.empty((_BATCH, len(upper[0])), np.float32)
    for start in range(0, len(vectors), _BATCH):
        some = vectors[start : start + _BATCH]
        _upper_products(some, products)
        packed += weights[start : start + _BATCH].T @ products[: len(some)]
    scatters = np.empty((len(packed), size, size))
    scatters[:, *upper] = scatters[:, *upper[::-1]] = packed
    return scatters


@kernel
def _upper_products(vectors: Floats, out: Floats) -> None:
    for t in range(len(vectors)):
        start = 0
        for i in range(vectors.shape[1]):
            factor, rest, row = vectors[t, i], vectors[t, i:], out[t, start:]
            for j in range(len(rest)):
                row[j] = factor * rest[j]
            start += len(rest)


def maximise_rows(
    start: Doubles, count: float, quadratic: Doubles, linear: Doubles, sweeps: int = 20
) -> Doubles:
    """Maximise `count·log |det A| + Σ_i (w_i·linear_i − w_i·quadratic_i·w_i / 2)`.

    W is (N, M), its rows are w_i, and A is its first N columns.
    """
    transform, size = start.copy(), len(start)
    inverses = np.linalg.inv(quadratic)
    centres = np.einsum("ijk,ik->ij", inverses, linear)
    cofactors = np.linalg.inv(transform[:, :size]).T.copy()
    _sweep(transform, cofactors, float(count), inverses, centres, sweeps, np.empty(start.shape[1]))
    return transform


@kernel
def _sweep(
    transform: Doubles,
    cofactors: Doubles,
    count: float,
    inverses: Doubles,
    centres: Doubles,
    sweeps: int,
    direction: Doubles,
) -> None:
    """`w_i = α·c_i·G_i⁻¹ + centre_i`, where c_i is row i of A⁻ᵀ and `α·(w_i·c_i) = count`."""
    size, width = transform.shape
    for step in range(sweeps * size):
        i = step % size
        row, own = transform[i], cofactors[i]
        direction[:] = 0
        for j in range(size):
            for k in range(width):
                direction[k] += own[j] * inverses[i, j, k]
        a = b = 0.0
        for j in range(size):
            a, b = a + own[j] * direction[j], b + own[j] * centres[i, j]
        alpha = (np.sqrt(b * b + 4 * a * count) - b) / (2 * a)
        for k in range(width):
            row[k] = alpha * direction[k] + centres[i, k]
        # Restore A·A⁻¹ = I: the new row must meet its own cofactors in 1, and the others in 0.
        for k in range(size):
            own[k] *= alpha / count
        for j in range(size):
            if j != i:
                overlap = 0.0
                for k in range(size):
                    overlap += row[k] * cofactors[j, k]
                for k in range(size):
                    cofactors[j, k] -= overlap * own[k]
