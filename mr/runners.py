"""Running a job on one of mrjob's engines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mrjob.util import to_lines

from bam.storage import write_bytes
from mr.aligner import Aligner
from mr.chunks import Chunk
from mr.job import ChunkJob
from mr.pool import ONE_THREAD


def run_mrjob(
    job_class: type[ChunkJob],
    settings: str,
    chunks: Sequence[Chunk],
    aligner: Aligner,
    work: Path,
    runner: str,
    jobs: int,
) -> Iterator[bytes]:
    """Yield the lines that the job's committed tasks wrote."""
    write_bytes(work / "settings.json", settings.encode())
    for number, chunk in enumerate(chunks):
        write_bytes(work / "input" / f"chunk-{number}", chunk.to_json().encode() + b"\n")
    args = ["--runner", runner, "--num-cores", str(jobs), "--no-bootstrap-mrjob"]
    args += ["--local-tmp-dir", str(work), "--settings", str(work / "settings.json")]
    args += ["--first-pass", aligner.first_pass, *(["--lm", aligner.lm] if aligner.lm else [])]
    args += [f"--cmdenv={name}={value}" for name, value in ONE_THREAD.items()]
    with job_class([*args, str(work / "input")]).make_runner() as engine:
        engine.run()
        yield from to_lines(engine.cat_output())
