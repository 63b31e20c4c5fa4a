"""Opening the recording that holds an utterance, be it a file, a URL or a command's output."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from io import BytesIO
from typing import BinaryIO

import soundfile

from alignment.corpus.utterance import Utterance
from bam.errors import InputError
from bam.storage import is_remote, open_binary

_HEADER_BYTES = 1024
_STREAMED = 0x7FFF0000
"""A program that writes WAV to a pipe declares no bytes of data, or at least this many."""
_EMPTY_DATA = b"data\0\0\0\0"
# libsndfile opens a file that ends early as a shorter one, and says so only in its log.
_SHORT_DATA = re.compile(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_SHORT_OGG = "lacks an end-of-stream bit.\nOgg: Junk after the last page"
_SPHERE_SAMPLES = re.compile(rb"\nsample_count -i (\d+)")


class _SequentialFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after each read, and an MP3 decoder loses its state."""
        return False


def truncated(utterance: Utterance) -> InputError:
    return InputError("The audio is truncated", "Copy the file again", utterance.audio)


@contextmanager
def open_recording(utterance: Utterance) -> Iterator[soundfile.SoundFile]:
    """Open the whole recording. Errors of decoding inside the block become `InputError` too."""
    location = utterance.audio
    if location.lower().endswith(".raw") and not utterance.command:
        raise InputError("Raw audio does not state its sample rate", "Convert it to WAV", location)
    try:
        with ExitStack() as stack:
            file = BytesIO(_run(location)) if utterance.command else open_binary(location)
            stack.enter_context(file)
            header = file.read(_HEADER_BYTES)
            if not header:
                raise InputError("The audio file is empty", "Copy the file again", location)
            file.seek(0)
            source: BinaryIO | bytes = file
            if header.startswith(b"RIFF") and _EMPTY_DATA in header:
                source = BytesIO(file.read().replace(_EMPTY_DATA, b"data\xff\xff\xff\xff", 1))
            elif not utterance.command and not is_remote(location):
                source = os.fsencode(location)  # By name, libsndfile reads without the GIL.
            sound = stack.enter_context(_SequentialFile(source))
            if _ends_early(sound, header):
                raise truncated(utterance)
            yield sound
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"The audio is damaged or in an unknown format ({error.error_string.rstrip('.')})",
            "Copy the file again, or convert it to WAV or FLAC",
            location,
        ) from None


def _ends_early(sound: soundfile.SoundFile, header: bytes) -> bool:
    if declared := _SPHERE_SAMPLES.search(header):
        return sound.frames < int(declared[1])
    log = sound.extra_info
    if sizes := _SHORT_DATA.search(log):
        return int(sizes[2]) < 0.99 * int(sizes[1]) and int(sizes[1]) < _STREAMED
    return _SHORT_OGG in log


@lru_cache(maxsize=4)
def _run(command: str) -> bytes:
    """A command's output, kept for the next segments of the same recording."""
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        complaint = " ".join(done.stderr.decode(errors="replace").split())[-200:]
        problem = f"The command failed with status {done.returncode} ({complaint})"
        raise InputError(problem, "Check that it runs in a shell from this folder", command)
    return done.stdout
