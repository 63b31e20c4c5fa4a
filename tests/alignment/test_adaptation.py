import numpy as np
import pytest
from scipy.optimize import minimize

from alignment.acoustic_model import AcousticModel
from alignment.adaptation import fmllr
from alignment.adaptation.rows import maximise_rows, weighted_scatters
from alignment.tree import Tree
from bam.mixture import Mixture
from bam.phones import STATES, StatePath


def test_weighted_scatters_are_sums_of_outer_products():
    random = np.random.default_rng(0)
    vectors, weights = random.normal(size=(700, 5)), random.random((700, 3))
    expected = np.einsum("tk,ti,tj->kij", weights, vectors, vectors)
    found = weighted_scatters(vectors.astype(np.float32), weights.astype(np.float32))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_row_updates_reach_the_optimum_that_a_general_method_finds():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(3, 50, 4))
    quadratic, linear = (
        vectors.transpose(0, 2, 1) @ vectors,
        20 * np.eye(3, 4) + random.random((3, 4)),
    )

    def loss(flat):
        w = flat.reshape(3, 4)
        fit = (w * linear).sum() - np.einsum("ij,ijk,ik", w, quadratic, w) / 2
        return -(50 * np.linalg.slogdet(w[:, :3])[1] + fit)

    expected = minimize(loss, np.eye(3, 4).ravel()).x.reshape(3, 4)
    found = maximise_rows(np.eye(3, 4), 50, quadratic, linear, sweeps=300)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def speaker(phones):
    """A model, frames drawn from it, the same frames distorted, and their path."""
    random, dim = np.random.default_rng(0), 6
    means = 3 * random.normal(size=(8 * STATES, dim))
    rows = [Mixture(np.ones(1), mean[None], np.ones((1, dim))).rows for mean in means]
    model = AcousticModel.of(Tree.of_monophones(8), rows, np.full(len(rows), 0.5))
    said = random.integers(2, 8, phones).astype(np.int32)
    path = StatePath(said, np.zeros_like(said), np.full((phones, STATES), 2, np.int32))
    clean = means[model.tree.label_frames(path)] + random.normal(size=(6 * phones, dim))
    distorted = clean @ (np.eye(dim) + 0.2 * random.normal(size=(dim, dim))) + 1
    return model, clean, distorted.astype(np.float32), path


def test_fmllr_undoes_an_affine_distortion():
    model, clean, distorted, path = speaker(3000)
    restored = fmllr.apply(fmllr.estimate(model, [(distorted, path)]), distorted)
    assert np.abs(distorted - clean).mean() > 1
    assert np.abs(restored - clean).mean() < 0.1


def test_fmllr_stays_near_the_identity_on_a_few_frames():
    model, _, distorted, path = speaker(1)
    assert np.abs(fmllr.estimate(model, [(distorted, path)]) - fmllr.identity(6)).max() < 0.5


@pytest.mark.parametrize("shape", ["offset", "diagonal"])
def test_a_simpler_transform_needs_only_part_of_the_scatters(shape, monkeypatch):
    model, _, distorted, path = speaker(3000)
    data = model, distorted, model.tree.label_frames(path), np.ones(len(distorted), np.float32)
    found = fmllr.fit(*data, shape=shape)
    monkeypatch.setattr(fmllr, "_own_scatters", weighted_scatters)
    np.testing.assert_allclose(found, fmllr.fit(*data, shape=shape), atol=1e-5)
    assert np.abs(found - fmllr.identity(6)).max() > 0.1
