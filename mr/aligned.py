"""Aligning once and training many times: a folder of saved speech, and its manifest."""

import hashlib
from dataclasses import asdict
from pathlib import Path

from bam.errors import InputError, Skip
from bam.folder import read_named, remove_unlisted, seal, unseal, write_named
from bam.progress import Progress, silent
from bam.storage import Location, absolute, join, list_files, read_bytes, write_bytes
from mr.aligner import Aligner
from mr.batch import Settings, run_batch
from mr.chunks import Chunk
from mr.kaldi import survey
from mr.options import DEFAULT_CLUSTER, DEFAULT_TRAINING, ClusterOptions, Runner, TrainingOptions
from mr.saved import VERSION, write_speech
from mr.source import Source
from mr.tasks import Tally, align_chunk

MANIFEST = "bam-aligned.json"


def save_aligned(
    source: Source,
    output: Location,
    *,
    runner: Runner = "embedded",
    jobs: int | None = None,
    cluster: ClusterOptions = DEFAULT_CLUSTER,
    progress: Progress = silent,
) -> list[Skip]:
    """Write the source's features and alignments into a folder, and return what was skipped."""
    folder = absolute(output)
    first_pass = write_named(folder, "aligner", source.first_pass)
    lines = run_batch(save_task, {"output": folder}, source, runner, jobs, cluster, progress)
    tally = Tally.from_lines(lines)
    skipped = source.check_outcome(tally)
    manifest = {
        "files": sorted(tally.files),
        "dim": source.dim,
        "expected": source.expected,
        "first_pass_file": first_pass,
        "first_pass_digest": source.first_pass_digest,
        "skipped": [*map(asdict, skipped)],
    }
    write_bytes(join(folder, MANIFEST), seal(manifest, VERSION))
    remove_unlisted(folder, ("speech", "aligner"), [first_pass, *tally.files])
    return skipped


def save_task(chunk: Chunk, aligner: Aligner, settings: Settings) -> list[bytes]:
    speech, tally = align_chunk(chunk, aligner)
    if speech:
        tally.files.append(write_speech(settings["output"], speech))
    return [tally.to_json()]


def aligned_source(location: Location, options: TrainingOptions = DEFAULT_TRAINING) -> Source:
    """The speech in a folder that `save_aligned` wrote, or in one of Kaldi's alignments."""
    folder, names = absolute(location), list_files(location)
    if MANIFEST in names:
        path = join(folder, MANIFEST)
        saved = unseal(read_bytes(path), VERSION, path)
        return Source(
            chunks=[Chunk(saved=join(folder, name)) for name in saved["files"]],
            dim=saved["dim"],
            expected=saved["expected"],
            first_pass=read_named(join(folder, saved["first_pass_file"])),
            first_pass_digest=saved["first_pass_digest"],
            excused=[Skip(**skip) for skip in saved["skipped"]],
        )
    if "final.mdl" in names:
        found = survey(Path(folder), options.chunk_minutes)
        digest = hashlib.sha256(found.description).hexdigest()
        return Source(
            found.chunks, found.dim, found.counts, found.description, digest, skipped=found.skipped
        )
    raise InputError(
        f"There are no finished alignments here: neither {MANIFEST} nor Kaldi's final.mdl",
        "Give a folder of saved alignments",
        location,
    )
