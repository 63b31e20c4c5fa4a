"""The speech that a job reads, whether audio or saved alignments, in one form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from alignment.corpus.reading import check_losses
from alignment.corpus.utterance import Corpus, merge
from alignment.features.mfcc import FRAME_RATE
from bam.errors import InputError, Skip
from bam.storage import open_binary, write_bytes
from mr.aligner import Aligner
from mr.chunks import Chunk, make_chunks
from mr.options import TrainingOptions
from mr.tasks import Tally

if TYPE_CHECKING:
    from alignment.first_pass import FirstPass


@dataclass(frozen=True)
class Source:
    chunks: list[Chunk]
    dim: int
    expected: list[float]
    """The predicted number of frames in each state."""
    first_pass: bytes
    first_pass_digest: str
    lm: Path | None = None
    skipped: Sequence[Skip] = ()
    """Transcribed utterances that were left out before the job."""
    excused: Sequence[Skip] = ()
    """Others that were left out, of which there cannot be too many."""

    @property
    def hours(self) -> float:
        return sum(self.expected) / FRAME_RATE / 3600

    def aligner_in(self, folder: Path) -> Aligner:
        """An aligner for tasks on this machine, with its first pass in the folder."""
        write_bytes(folder / "first-pass.h5", self.first_pass)
        return Aligner(str(folder / "first-pass.h5"), str(self.lm) if self.lm else None)

    def check_outcome(self, tally: Tally) -> list[Skip]:
        """All that was skipped, unless that is too much. Logs may lose any share."""
        logs = {u.id for chunk in self.chunks if chunk.logs for u in chunk.utterances}
        lost = [*self.skipped, *(skip for skip in tally.skips if skip.id not in logs)]
        kept = tally.counters["utterances"] - tally.counters["log_utterances"]
        check_losses(lost, len(lost) + kept)
        if not tally.counters["frames"]:
            raise InputError(
                "No speech is left to train on", "Add transcribed speech, or lower --min-confidence"
            )
        return sorted([*self.skipped, *self.excused, *tally.skips], key=lambda skip: skip.id)


def audio_source(
    corpora: Sequence[Corpus],
    first_pass: FirstPass,
    options: TrainingOptions,
    logs: Corpus | None = None,
    lm: Path | None = None,
) -> Source:
    """Audio that is in several corpora counts once, and as transcribed if it is in any."""
    if lm:
        open_binary(lm).close()  # A wrong path should not wait for the tasks.
    everything = transcribed = merge(corpora)
    chunks = [*make_chunks(transcribed.utterances, options.chunk_minutes)]
    if logs is not None:
        if lm is None:
            raise InputError("Untranscribed logs need a language model", "Give one with --lm")
        unheard = Corpus(tuple(replace(utterance, text=None) for utterance in logs.utterances))
        everything = merge([transcribed, unheard])
        known = {utterance.id for utterance in transcribed.utterances}
        new = [utterance for utterance in everything.utterances if utterance.id not in known]
        # Recognition is slower than alignment, so its chunks start first.
        chunks[:0] = make_chunks(new, options.chunk_minutes, options.min_confidence)
    if not chunks:
        raise InputError("There is no speech to work on", "Give a corpus with utterances")
    frames = FRAME_RATE * sum(utterance.seconds for utterance in everything.utterances)
    return Source(
        chunks=chunks,
        dim=first_pass.dim,
        expected=[frames * share for share in first_pass.occupancy.tolist()],
        first_pass=first_pass.to_bytes(),
        first_pass_digest=first_pass.digest,
        lm=Path(lm).absolute() if lm else None,
        skipped=transcribed.skipped,
        excused=() if logs is None else logs.skipped,
    )
