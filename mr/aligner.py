"""How a task turns a chunk into aligned speech."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from bam.errors import Skip
from bam.storage import read_bytes
from mr.chunks import Chunk
from mr.kaldi import read_kaldi_speech
from mr.mapper import Speech
from mr.saved import read_speech

# Reducers and mappers of saved speech do without the recogniser, and its time to import.
if TYPE_CHECKING:
    from alignment.decoding import Decoder
    from alignment.first_pass import FirstPass
    from alignment.logs import Transcriber
    from alignment.search.beam import SearchOptions


@dataclass(frozen=True)
class Aligner:
    """The files of a first pass. A process loads them once a job, and only if a chunk needs it."""

    first_pass: str
    lm: str | None
    job: str = field(default_factory=lambda: uuid4().hex)
    """Keeps a later job from using what was loaded for this one: the files may have changed."""

    def align(self, chunk: Chunk) -> Iterator[Speech | Skip]:
        if chunk.saved and chunk.features:
            yield from read_kaldi_speech(Path(chunk.saved), chunk.features, self.job)
        elif chunk.saved:
            yield from read_speech(chunk.saved)
        elif chunk.logs:
            for log in _transcriber(self, chunk.min_confidence).stretches(chunk.groups):
                if isinstance(log, Skip):
                    yield log
                else:
                    yield Speech(log.utterance.id, log.frames, log.paths)
        else:
            from alignment.aligning import align_groups

            for aligned in align_groups(load_first_pass(self), chunk.groups, jobs=1):
                if isinstance(aligned, Skip):
                    yield aligned
                else:
                    yield Speech(aligned.utterance.id, aligned.frames, [aligned.path])


@lru_cache(maxsize=1)
def load_first_pass(aligner: Aligner) -> FirstPass:
    from alignment.first_pass import FirstPass

    return FirstPass.from_bytes(read_bytes(aligner.first_pass))


@lru_cache(maxsize=1)
def load_decoder(aligner: Aligner, options: SearchOptions) -> Decoder:
    from alignment.decoding import Decoder
    from alignment.language.models import read_language_model

    return Decoder(load_first_pass(aligner), read_language_model(str(aligner.lm)), options)


@lru_cache(maxsize=1)
def _transcriber(aligner: Aligner, min_confidence: float) -> Transcriber:
    from alignment.logs import Transcriber

    return Transcriber(load_first_pass(aligner), str(aligner.lm), min_confidence)
