import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from bam.errors import InputError
from bam.estimation import EstimationOptions, estimate_mixture, maximise, run_em, seeded_mixture
from bam.kernels import NO_BLOCKS, accumulate, average_rows, score_frames, workspace
from bam.mixture import Mixture

SHAPES = [(1, 1, 1), (5, 3, 13), (33, 4, 39), (200, 7, 48), (131, 30, 64)]


def draw(frames, size, dim):
    random = np.random.default_rng(frames)
    means, variances = random.normal(size=(size, dim)), random.uniform(0.3, 3, (size, dim))
    mixture = Mixture(random.dirichlet(np.ones(size)), means, variances)
    return mixture, random.normal(size=(frames, dim)).astype(np.float32)


def joint(mixture, frames):
    densities = norm.logpdf(frames[:, None], mixture.means, np.sqrt(mixture.variances))
    return np.log(mixture.weights) + densities.sum(axis=2)


@pytest.mark.parametrize("shape", SHAPES)
def test_likelihoods_are_those_of_the_textbook(shape):
    mixture, frames = draw(*shape)
    expected = logsumexp(joint(mixture, frames), axis=1)
    np.testing.assert_allclose(mixture.log_likelihoods(frames), expected, rtol=1e-5)
    picks, scores = np.arange(len(frames))[::-1].copy(), np.empty(len(frames), np.float32)
    score_frames(mixture.rows, frames, picks, workspace(shape[2], shape[1]), scores)
    np.testing.assert_allclose(scores, expected[::-1], rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_weighted_statistics_of_picked_frames_are_those_of_the_textbook(shape):
    mixture, frames = draw(*shape)
    random = np.random.default_rng(1)
    picks = random.integers(len(frames), size=2 * len(frames))
    weights, stats = random.random(len(picks), np.float32), np.zeros(mixture.rows.shape)
    room = workspace(shape[2], shape[1])
    total = accumulate(mixture.rows, frames, picks, weights, NO_BLOCKS, room, stats)
    x, scores = frames[picks], joint(mixture, frames[picks])
    expected = (softmax(scores, axis=1).T * weights) @ np.column_stack((x, x**2, np.ones(len(x))))
    np.testing.assert_allclose(stats, expected, rtol=1e-3, atol=1e-2)
    assert total == pytest.approx(logsumexp(scores, axis=1).sum(), rel=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_rows_are_averaged_by_their_posteriors(shape):
    mixture, frames = draw(*shape)
    out = np.empty((len(frames), 2 * shape[2]), np.float32)
    average_rows(mixture.rows, frames, np.arange(len(frames)), workspace(shape[2], shape[1]), out)
    expected = softmax(joint(mixture, frames), axis=1) @ mixture.rows[:, :-1]
    np.testing.assert_allclose(out, expected, atol=1e-3)


def test_a_frame_far_from_every_gaussian_keeps_its_likelihood():
    mixture, frames = draw(4, 5, 13)
    frames *= 300
    expected = logsumexp(joint(mixture, frames), axis=1)
    np.testing.assert_allclose(mixture.log_likelihoods(frames), expected, rtol=1e-5)


def test_rows_hold_the_whole_mixture():
    mixture, _ = draw(1, 6, 40)
    for name, value in vars(Mixture.from_rows(mixture.rows)).items():
        np.testing.assert_allclose(value, getattr(mixture, name), rtol=1e-4, atol=1e-6)


def test_em_never_lowers_the_likelihood():
    _, frames = draw(900, 1, 5)
    frames[::3] += 3
    mixture, likelihoods = seeded_mixture(frames, 6, seed=0), []
    for _ in range(12):
        likelihoods.append(mixture.log_likelihoods(frames).mean())
        mixture = run_em(mixture, frames, 1, smoothing=0)
    assert (np.diff(likelihoods) > -1e-5).all()
    assert likelihoods[-1] > likelihoods[0] + 1


def test_variances_are_smoothed_towards_that_of_all_the_frames():
    left, right = np.array([-3.0, -1.0] * 5), np.array([1.0, 3.0] * 15)
    stats = np.array([[x.sum(), (x**2).sum(), len(x)] for x in (left, right)])
    mixture, overall = maximise(stats, smoothing=10), np.append(left, right).var()
    np.testing.assert_allclose(mixture.weights, [0.25, 0.75], rtol=1e-5)
    np.testing.assert_allclose(mixture.means.ravel(), [-2, 2], rtol=1e-5)
    expected = [(10 + 10 * overall) / 20, (30 + 10 * overall) / 40]
    np.testing.assert_allclose(mixture.variances.ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize(("count", "size"), [(1, 1), (39, 1), (100, 5), (4000, 26), (256_000, 92)])
def test_a_mixture_has_beta_n_to_the_alpha_components_and_twenty_frames_for_each(count, size):
    assert EstimationOptions(alpha=0.3, beta=2.2).components(count) == size


@pytest.mark.parametrize("count", [1, 500])
def test_identical_frames_give_a_finite_mixture(count):
    frames = np.ones((count, 13), np.float32)
    mixture = estimate_mixture(frames, count, 7, EstimationOptions())
    assert np.isfinite(mixture.log_likelihoods(frames * 2)).all()


@pytest.mark.parametrize("bad", [{"alpha": -1}, {"beta": 0}, {"min_frames": 0}, {"max_frames": 5}])
def test_options_out_of_range_are_refused(bad):
    with pytest.raises(InputError, match="out of range"):
        EstimationOptions(**bad)
