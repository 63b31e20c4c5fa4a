"""An utterance's samples, and their number."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import soundfile
import soxr

from alignment.corpus.recordings import open_recording, truncated
from alignment.corpus.utterance import Utterance
from bam.arrays import Floats
from bam.errors import InputError

MIN_SECONDS = 0.1
MAX_SECONDS = 6 * 3600
MAX_OVERSHOOT_SECONDS = 0.5
"""A segment may end this long after its recording, as rounded times do."""
MIN_BAND_SHARE = 0.75
"""Audio must cover this much of a model's band."""
NARROWBAND, WIDEBAND = 8000, 16000
NARROWBAND_SHARE = 0.05
"""With more than this share of its speech in narrow band, a corpus trains a narrow-band model."""

_BLOCK_VALUES = 1 << 21


def measure_audio(utterance: Utterance) -> Utterance:
    """The utterance with its `samples` and `rate`, from the recording's header."""
    with open_recording(utterance) as sound:
        return replace(utterance, samples=len(_span(utterance, sound)), rate=sound.samplerate)


def recording_seconds(utterance: Utterance) -> float:
    """The length of the whole recording that holds the utterance."""
    with open_recording(utterance) as sound:
        return sound.frames / sound.samplerate


def read_audio(utterance: Utterance, rate: int) -> Floats:
    """The utterance as one channel in [-1, 1], with `rate` samples a second."""
    with open_recording(utterance) as sound:
        require_bandwidth(utterance.audio, sound.samplerate, rate)
        blocks = _mono_blocks(utterance, sound)
        if sound.samplerate != rate:
            blocks = _resample(blocks, sound.samplerate, rate)
        samples = np.concatenate(list(blocks))
    peak = max(samples.max(), -samples.min())
    if not np.isfinite(peak):
        problem = "The audio has samples that are NaN or infinite"
        raise InputError(problem, "Export the recording again", utterance.audio)
    if peak > 1:
        samples /= peak
    return samples


def require_bandwidth(audio: str, audio_rate: int, rate: int) -> None:
    """Refuse audio that lacks much of the band that a model at `rate` listens to."""
    if audio_rate < MIN_BAND_SHARE * rate:
        raise InputError(
            f"The audio is sampled at {audio_rate / 1000:g} kHz"
            f" and the model at {rate / 1000:g} kHz, so its upper band is missing",
            "Use a model that was trained on audio of this sample rate",
            audio,
        )


def model_rate(utterances: Iterable[Utterance]) -> int:
    """The sample rate for a new model of these measured utterances."""
    narrow = total = 0.0
    for utterance in utterances:
        total += utterance.seconds
        if utterance.rate < MIN_BAND_SHARE * WIDEBAND:
            narrow += utterance.seconds
    return NARROWBAND if narrow > NARROWBAND_SHARE * total else WIDEBAND


def _span(utterance: Utterance, sound: soundfile.SoundFile) -> range:
    """The utterance's samples in its recording."""
    rate, length = sound.samplerate, sound.frames / sound.samplerate
    end = length if utterance.end is None else utterance.end
    span = range(round(utterance.start * rate), round(min(end, length) * rate))
    if (utterance.channel or 0) >= sound.channels:
        problem = f"The recording has no channel {utterance.channel}"
        remedy = f"Name a channel from 0 to {sound.channels - 1}"
    elif max(utterance.start, end) > length + MAX_OVERSHOOT_SECONDS:
        problem = f"The segment runs past the end of its recording, at {length:.2f} s"
        remedy = "Give its start and end in seconds"
    elif span.stop - span.start < MIN_SECONDS * rate:
        problem = f"The audio is too short, at {len(span) / rate:.3f} s"
        remedy = f"An utterance needs {MIN_SECONDS} s or more"
    elif span.stop - span.start > MAX_SECONDS * rate:
        problem = f"The audio is longer than {MAX_SECONDS // 3600} hours, or of unstated length"
        remedy = "Cut it into segments, or encode it again into a file instead of a pipe"
    else:
        return span
    raise InputError(problem, remedy, utterance.audio)


def _mono_blocks(utterance: Utterance, sound: soundfile.SoundFile) -> Iterator[Floats]:
    """Read in blocks, so that a long recording is never in memory with all its channels."""
    span = _span(utterance, sound)
    if span.start:
        # An MP3 frame borrows bits from those before it, so decoding starts a second early.
        run_up = min(span.start, sound.samplerate) if sound.format == "MP3" else 0
        sound.seek(span.start - run_up)
        sound.read(run_up)
    channel = 0 if sound.channels == 1 else utterance.channel
    left = len(span)
    while left:
        block = sound.read(min(left, _BLOCK_VALUES // sound.channels), "float32", always_2d=True)
        if not len(block):
            break
        left -= len(block)
        yield block.mean(axis=1) if channel is None else np.ascontiguousarray(block[:, channel])
    # An MP3 file's length may be an estimate.
    if left > (0.1 * len(span) if sound.format == "MP3" else 0):
        raise truncated(utterance)


def _resample(blocks: Iterable[Floats], old_rate: int, rate: int) -> Iterator[Floats]:
    stream = soxr.ResampleStream(old_rate, rate, 1)
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)
