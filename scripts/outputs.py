"""Finding out before the work that its result could not be kept, or would replace an input."""

from os import PathLike
from pathlib import Path

from bam.errors import InputError
from bam.storage import Location, is_remote, require_writable

_KALDI_FILES = "text", "wav.scp", "utt2spk", "segments"


def check_output(output: Location, *inputs: str | PathLike[str] | None) -> None:
    """Refuse the name of an output file, unless it is safe to write."""
    if is_remote(output):
        return
    require_writable(Path(output))
    read = {Path(path, name).resolve() for path in inputs if path for name in ("", *_KALDI_FILES)}
    read |= {path.with_suffix(".transcription") for path in read if path.suffix == ".fileids"}
    if Path(output).resolve() in read and Path(output).exists():
        raise InputError("The output would replace an input", "Choose another output", output)
