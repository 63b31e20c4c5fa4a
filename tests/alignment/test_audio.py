"""All audio here is synthetic: a chord, which is known at any sample rate."""

import shlex

import numpy as np
import pytest
import soundfile

from alignment.corpus import audio
from alignment.corpus.audio import measure_audio, model_rate, read_audio
from alignment.corpus.utterance import Utterance
from bam.errors import InputError


def chord(rate=16000, seconds=2):
    time = np.arange(round(rate * seconds)) / rate
    return np.round(8000 * (np.sin(1400 * time) + np.sin(4100 * time))) / 32768


def saved(path, samples, rate=16000, **form):
    soundfile.write(path, samples, rate, **form)
    return path


def hear(path, rate=16000, **where):
    return read_audio(Utterance("u", str(path), "s", **where), rate)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *(("a.wav", {"subtype": kind}) for kind in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")),
        ("a.wav", {"format": "WAVEX"}),
        ("a.flac", {}),
        ("a.sph", {"format": "NIST"}),
        ("é a.WAV", {}),
    ],
)
def test_lossless_forms_give_the_same_samples(tmp_path, name, form):
    samples = hear(saved(tmp_path / name, chord(), **form))
    assert samples.dtype == np.float32
    np.testing.assert_array_equal(samples, chord())


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_streamed_header_gives_the_same_samples(tmp_path, size):
    path = saved(tmp_path / "a.wav", chord())
    data = bytearray(path.read_bytes())
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    path.write_bytes(data)
    np.testing.assert_array_equal(hear(path), chord())


@pytest.mark.parametrize(
    ("name", "rate"), [("a.wav", 44100), ("a.flac", 48000), ("a.mp3", 44100), ("a.ogg", 48000)]
)
def test_other_rates_are_resampled_across_blocks(tmp_path, monkeypatch, name, rate):
    monkeypatch.setattr(audio, "_BLOCK_VALUES", 10_000)
    samples = hear(saved(tmp_path / name, chord(rate), rate))
    np.testing.assert_allclose(samples[500:-500], chord()[500:-500], atol=0.03)


def test_stereo_is_mixed_down_unless_a_channel_is_named(tmp_path):
    path = saved(tmp_path / "a.wav", np.column_stack((0 * chord(), chord())))
    np.testing.assert_array_equal(hear(path), chord() / 2)
    np.testing.assert_array_equal(hear(path, channel=1), chord())
    with pytest.raises(InputError, match="no channel 2"):
        hear(path, channel=2)


def test_a_segment_is_cut_to_the_sample(tmp_path):
    path = saved(tmp_path / "a.flac", chord())
    np.testing.assert_array_equal(hear(path, start=0.5, end=1.25), chord()[8000:20000])
    assert measure_audio(Utterance("u", str(path), "s", start=1.5, end=2.2)).seconds == 0.5
    with pytest.raises(InputError, match="past the end"):
        hear(path, start=1, end=3)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg"])
def test_a_segment_of_compressed_audio_is_a_slice_of_the_whole(tmp_path, name):
    path = saved(tmp_path / name, chord(seconds=4))
    np.testing.assert_allclose(hear(path, start=2, end=3), hear(path)[32000:48000], atol=1e-4)


def test_narrow_band_audio_is_refused_by_a_wide_band_model(tmp_path):
    path = saved(tmp_path / "a.wav", chord(8000), 8000)
    assert len(hear(path, 8000)) == 16000
    with pytest.raises(InputError, match="8 kHz and the model at 16 kHz"):
        hear(path)


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ([8000], 8000),
        ([11025], 8000),
        ([8000, 16000], 8000),
        ([44100, 16000], 16000),
        ([8000] + 99 * [48000], 16000),
    ],
)
def test_the_model_rate_suits_nearly_all_of_the_corpus(rates, expected):
    assert model_rate(Utterance("u", "", "s", samples=r, rate=r) for r in rates) == expected


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "NIST", "AIFF", "OGG", "MP3"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.7])
def test_a_cut_file_is_refused(tmp_path, kind, kept):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 80000)
    path = saved(tmp_path / "a", noise, format=kind)
    assert len(hear(path)) == len(noise)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"empty|truncated|damaged"):
        hear(path)


def test_audio_outside_the_limits_is_refused(tmp_path):
    with pytest.raises(InputError, match="too short"):
        hear(saved(tmp_path / "a.wav", chord(seconds=0.02)))
    path = saved(tmp_path / "b.wav", np.zeros(audio.MAX_SECONDS + 1), rate=1)
    with pytest.raises(InputError, match="longer than 6 hours"):
        measure_audio(Utterance("u", str(path), "s"))


@pytest.mark.parametrize("gain", [0, 100, 32768])
def test_silence_and_overload_stay_in_range(tmp_path, gain):
    path = saved(tmp_path / "a.wav", gain * np.sign(chord(48000)), 48000, subtype="FLOAT")
    assert np.abs(hear(path)).max() == min(gain, 1)


def test_samples_that_are_not_numbers_are_refused(tmp_path):
    with pytest.raises(InputError, match="NaN"):
        hear(saved(tmp_path / "a.wav", np.append(chord(), np.nan), subtype="FLOAT"))


def test_audio_without_a_header_is_refused(tmp_path):
    with pytest.raises(InputError, match="Convert it to WAV"):
        hear(saved(tmp_path / "a.raw", chord(), subtype="PCM_16"))


def test_a_command_gives_its_output_or_its_complaint(tmp_path):
    command = f"cat {shlex.quote(str(saved(tmp_path / 'a.wav', chord())))}"
    np.testing.assert_array_equal(hear(command, command=True), chord())
    with pytest.raises(InputError, match=r"status 3 \(broken\)"):
        hear("echo broken >&2; exit 3", command=True)
