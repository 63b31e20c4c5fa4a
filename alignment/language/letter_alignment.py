"""Which phones of a word each of its letters stands for, learned by EM from a lexicon."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from bam.arrays import Doubles, Longs

Spelled = tuple[Sequence[str], tuple[int, ...]]
"""A word's letters and its phones."""
Graphone = tuple[str, tuple[int, ...]]
"""A letter and the phones that it stands for, which may be none."""

MAX_LETTERS = 40
MAX_SPAN = 4
"""The most phones for one letter. Alphabets need two, and syllabaries more."""
ITERATIONS = 6


def align_letters(words: Sequence[Spelled]) -> tuple[list[Graphone], list[list[int]]]:
    """The graphones, and the words as indices into them, but for those that fit no alignment."""
    words = [(w, p) for w, p in words if len(w) <= MAX_LETTERS and len(p) <= MAX_SPAN * len(w)]
    if not words:
        return [], []
    ratios = [len(phones) / len(letters) for letters, phones in words]
    span = max(2, int(np.ceil(np.quantile(ratios, 0.95))))
    batches = defaultdict(list)
    for letters, phones in words:
        if len(phones) <= span * len(letters):
            batches[len(letters), len(phones)].append((letters, phones))
    graphones, lattices = _build_lattices(list(batches.values()), span)

    # To begin with, one phone is likelier for a letter than none or several.
    weights = np.array([1.0 if len(phones) == 1 else 0.1 for _, phones in graphones])
    for _ in range(ITERATIONS):
        counts = np.full(len(weights), 1e-3)
        for lattice in lattices:
            posteriors = _posteriors(weights[lattice])
            counts += np.bincount(lattice.ravel(), posteriors.ravel(), len(counts))
        weights = counts / counts.sum()
    return graphones, [path for lattice in lattices for path in _best_paths(lattice, weights)]


def _build_lattices(batches: list[list[Spelled]], span: int) -> tuple[list[Graphone], list[Longs]]:
    """For each batch of N words with L letters and P phones, an array (L, span + 1, P + 1, N).

    Its element `[i, k, j, n]` is the graphone of word n's letter i with k phones from phone j on.
    """
    letters: dict[str, int] = defaultdict(count().__next__)
    chunks: dict[tuple[int, ...], int] = defaultdict(count().__next__)
    pairs = []
    for batch in batches:
        written = np.array([[letters[letter] for letter in word] for word, _ in batch]).T
        cuts = [slice(j, j + k) for k in range(span + 1) for j in range(len(batch[0][1]) + 1)]
        spoken = np.array([[chunks[phones[cut]] for _, phones in batch] for cut in cuts])
        pairs.append(written[:, None, None] << 32 | spoken.reshape(span + 1, -1, len(batch)))
    keys = np.unique(np.concatenate([np.unique(pair) for pair in pairs]))
    names, sounds = list(letters), list(chunks)
    graphones = [(names[key >> 32], sounds[key & 0xFFFFFFFF]) for key in keys.tolist()]
    return graphones, [keys.searchsorted(pair) for pair in pairs]


def _forward(arcs: Doubles, combine: np.ufunc) -> Doubles:
    """α[i + 1, j + k] = Σ_k α[i, j] · arcs[i, k, j], with `combine` as the sum."""
    letters, spans, places, words = arcs.shape
    alpha = np.zeros((letters + 1, places + spans, words))
    alpha[0, 0] = 1
    for i, k in np.ndindex(letters, spans):
        reached = alpha[i + 1, k : k + places]
        combine(reached, alpha[i, :places] * arcs[i, k], out=reached)
    return alpha[:, :places]


def _posteriors(arcs: Doubles) -> Doubles:
    """Each arc's share of its word's paths. An arc that runs past the last phone has none."""
    letters, spans, places, words = arcs.shape
    alpha = _forward(arcs, np.add)
    beta = np.zeros((letters + 1, places + spans, words))
    beta[-1, places - 1] = 1 / np.maximum(alpha[-1, -1], np.finfo(float).tiny)
    posteriors = np.empty_like(arcs)
    for i in reversed(range(letters)):
        for k in range(spans):
            onward = arcs[i, k] * beta[i + 1, k : k + places]
            beta[i, :places] += onward
            posteriors[i, k] = alpha[i] * onward
    return posteriors


def _best_paths(lattice: Longs, weights: Doubles) -> list[list[int]]:
    letters, spans, places, size = lattice.shape
    arcs = weights[lattice]
    best = _forward(arcs, np.maximum)
    words, lengths = np.arange(size), np.arange(spans)[:, None]
    place, paths = np.full(size, places - 1), np.empty((size, letters), np.int64)
    for i in reversed(range(letters)):
        starts = np.maximum(place - lengths, 0)
        scores = np.where(
            lengths <= place, best[i, starts, words] * arcs[i, lengths, starts, words], -1
        )
        # A doubled letter has two equal paths, and rounding must not be what picks between them.
        taken = (scores >= scores.max(axis=0) * (1 - 1e-9)).argmax(axis=0)
        place -= taken
        paths[:, i] = lattice[i, taken, place, words]
    return paths.tolist()
