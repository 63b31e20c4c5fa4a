"""Where the benchmarks find their data and keep their work, and how they time a command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import soundfile

from alignment.corpus.audio import read_audio


def folder(variable):
    if variable not in os.environ:
        sys.exit(f"Set {variable}, as docs/benchmarks.md describes")
    return Path(os.environ[variable]).resolve()


DATA, SPLITS = folder("BAM_DATA"), folder("BAM_SPLITS")
LEXICON, TRIGRAM = DATA / "librispeech/lexicon.txt", DATA / "librispeech/trigram.arpa.gz"
WORK = Path(os.environ.get("BAM_WORK", "bench-work")).resolve()
WORK.mkdir(parents=True, exist_ok=True)
SPHINX_MODELS = Path("/usr/share/pocketsphinx/model/en-us")


def timed(*command, **options):
    """The wall-clock seconds of a command, and what it printed."""
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout


def bam(*arguments):
    return timed(Path(sys.executable).with_name("bam"), *arguments)


def wer(corpus, lists, *more):
    return json.loads(bam("wer", corpus, lists, "--json", *more)[1])


def share(name, step):
    """A Kaldi data directory with every `step`th utterance of a split."""
    if step == 1:
        return SPLITS / name
    (target := WORK / f"{name}-every-{step}").mkdir(exist_ok=True)
    for file in "text", "utt2spk", "wav.scp":
        lines = sorted((SPLITS / name / file).read_text().splitlines(keepends=True))
        (target / file).write_text("".join(lines[::step]))
    return target


def kept(name, measure):
    """What `measure()` returns, from the work folder if an earlier run got that far."""
    path = WORK / "results" / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.with_suffix(".part").write_text(json.dumps(measure()))
        path.with_suffix(".part").rename(path)
    return json.loads(path.read_text())


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def kaldi_step(work, *command):
    """The seconds of one more of Kaldi's scripts, in a folder that `run_kaldi` has made."""
    path = [folder("KALDI_BIN"), work / "utils", work / "utils/parallel", os.environ["PATH"]]
    settings = {"PATH": ":".join(map(str, path)), "LC_ALL": "C", "OPENBLAS_NUM_THREADS": "1"}
    return timed(*command, cwd=work, env=os.environ | settings)[0]


def pocketsphinx(folder, utterances, *options):
    """Decode with Debian's `pocketsphinx-en-us`, from copies of the audio in `folder`/audio."""
    for u in utterances:
        (folder / "audio" / u.speaker).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"audio/{u.speaker}/{u.id}.wav", read_audio(u, 16000), 16000)
        (folder / f"audio/{u.speaker}/{u.id}.txt").write_text(u.text)
    (folder / "ids").write_text("".join(f"{u.speaker}/{u.id}\n" for u in utterances))
    timed(
        "pocketsphinx_batch", "-hmm", SPHINX_MODELS / "en-us",
        "-dict", SPHINX_MODELS / "cmudict-en-us.dict", "-lm", SPHINX_MODELS / "en-us.lm.bin",
        "-adcin", "yes", "-adchdr", 44, "-ctl", folder / "ids", "-cepdir", folder / "audio",
        "-cepext", ".wav", *options,
    )  # fmt: skip


def run_kaldi(work, corpora, leaves, gaussians, **settings):
    """Kaldi's recipe on train, dev and test. Returns each stage's seconds, and the test WER."""
    script = folder("BAM_PEERS") / "kaldi.sh"
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    timed("bash", script, *corpora, LEXICON, TRIGRAM, work, leaves, gaussians, env=environment)
    times = map(str.split, (work / "times").read_text().splitlines())
    return {name: float(wall) for name, wall, _ in times}, float(
        (work / "results").read_text().split()[4]
    )
