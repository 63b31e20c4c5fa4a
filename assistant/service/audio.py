"""A request's samples, from a file's bytes or from a stream of PCM."""

from tempfile import NamedTemporaryFile

import numpy as np
import soxr

from alignment.corpus.audio import MIN_SECONDS, read_audio, require_bandwidth
from alignment.corpus.recordings import open_recording
from alignment.corpus.utterance import Utterance
from assistant.service.messages import MAX_RATE
from assistant.service.options import Refusal
from bam.arrays import Floats
from bam.errors import InputError

MAX_CHANNELS = 8


def decode_upload(data: bytes, rate: int, max_seconds: float) -> Floats:
    """Any format that a corpus may have. Its header is checked before anything is decoded."""
    with NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        upload = Utterance("", file.name, "")
        try:
            with open_recording(upload) as sound:
                if sound.frames > max_seconds * sound.samplerate:
                    raise _too_long(max_seconds)
                if sound.channels > MAX_CHANNELS or sound.samplerate > MAX_RATE:
                    problem = f"The audio has over {MAX_CHANNELS} channels or {MAX_RATE:,} Hz"
                    raise Refusal(413, problem, f"Send one channel at {rate:,} Hz")
            return read_audio(upload, rate)
        except Refusal:
            raise
        except InputError as error:
            raise Refusal(422, error.problem, error.remedy) from None


class PcmStream:
    """One channel of 16-bit little-endian samples, in pieces of any length."""

    def __init__(self, own_rate: int, rate: int, max_seconds: float) -> None:
        try:
            require_bandwidth("", own_rate, rate)
        except InputError as error:
            raise Refusal(422, error.problem, error.remedy) from None
        self._own_rate, self._max_seconds = own_rate, max_seconds
        self._resampler = soxr.ResampleStream(own_rate, rate, 1) if own_rate != rate else None
        self._samples, self._odd, self.seconds = bytearray(), b"", 0.0

    def add(self, data: bytes, last: bool = False) -> Floats:
        """The samples that these bytes bring, at the model's rate."""
        self.seconds += len(data) / 2 / self._own_rate
        if round(self.seconds, 6) > self._max_seconds:
            raise _too_long(self._max_seconds)
        data = self._odd + data
        self._odd = data[len(data) // 2 * 2 :]
        new = np.frombuffer(data, "<i2", len(data) // 2) / np.float32(1 << 15)
        new = self._resampler.resample_chunk(new, last) if self._resampler else new
        self._samples += new.tobytes()
        return new

    def finish(self) -> Floats:
        """All the samples."""
        if self.seconds < MIN_SECONDS:
            raise Refusal(422, "The audio is too short", f"Send {MIN_SECONDS} s or more")
        self.add(b"", last=True)
        return np.frombuffer(self._samples, np.float32)


def _too_long(max_seconds: float) -> Refusal:
    problem = f"The audio is longer than {max_seconds:g} s, or of unstated length"
    return Refusal(413, problem, "Send one utterance at a time")
