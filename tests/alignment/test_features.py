import kaldi_native_fbank as knf
import numpy as np
import pytest
import soxr

from alignment.features.mfcc import Mfcc
from alignment.features.projection import delta_projection, normalise, project


def chirps(seconds, rate, seed=0):
    random, time = np.random.default_rng(seed), np.arange(int(seconds * rate)) / rate
    tones = sum(
        np.sin(2 * np.pi * f * time * (1 + 0.2 * np.sin(3 * time))) for f in (300, 900, 1700)
    )
    return (0.1 * tones + 0.01 * random.normal(size=len(time)) + 0.02).astype(np.float32)


@pytest.mark.parametrize(("seconds", "rate"), [(0.1, 16000), (1.234, 8000), (9.87, 16000)])
def test_mfccs_are_those_of_kaldi(seconds, rate):
    samples, options = chirps(seconds, rate), knf.MfccOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.frame_opts.samp_freq, options.use_energy, options.mel_opts.num_bins = rate, False, 23
    oracle = knf.OnlineMfcc(options)
    oracle.accept_waveform(rate, (32768 * samples).tolist())
    oracle.input_finished()
    expected = [oracle.get_frame(t) for t in range(oracle.num_frames_ready)]
    np.testing.assert_allclose(Mfcc(rate, dither=0)(samples), expected, atol=0.01)


def test_digital_silence_and_clipping_stay_finite_and_dither_follows_its_seed():
    samples = np.concatenate((np.zeros(8000), np.sign(chirps(0.5, 16000)))).astype(np.float32)
    first, again, other = (Mfcc()(samples, seed) for seed in (1, 1, 2))
    assert np.isfinite(first).all()
    assert first[:40].std(axis=0).min() > 0.1
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_speed_is_like_resampling():
    samples = chirps(2, 16000)
    played, resampled = Mfcc()(samples, speed=1.1), Mfcc()(soxr.resample(samples, 1.1, 1))
    normalise([played])
    normalise([resampled])
    assert played.shape == resampled.shape
    assert np.abs(played - resampled).mean() < 0.1 * np.abs(resampled).mean()


def test_the_delta_matrix_takes_regression_slopes_twice():
    cepstra = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)

    def slopes(x):
        return (
            np.array([sum(k * x[t + k] for k in (-2, -1, 1, 2)) for t in range(2, len(x) - 2)]) / 10
        )

    frames = project(cepstra, delta_projection(5).astype(np.float32))[4:-4]
    expected = np.hstack((cepstra[4:-4], slopes(cepstra)[2:-2], slopes(slopes(cepstra))))
    np.testing.assert_allclose(frames, expected, atol=1e-5)
