"""Every verb on an input and on a tenth of it: as a command, and called in a running Python.

The speech is `test`, on which nothing was tuned. A verb that takes a few seconds is timed several
times, and its best time counts. bench/kaldi.py has the rows beside Kaldi.

Usage: python bench/verbs.py [VERB ...]
"""

import contextlib
import gzip
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import httpx
import numpy as np
from bam_cli.main import main as call
from setting import DATA, LEXICON, TRIGRAM, WORK, bam, kept, pocketsphinx, print_table, share, timed
from systems import System

from alignment.corpus.reading import read_corpus
from assistant.tables import read_table, write_table
from bam.nbest import read_nbest
from serving.launcher import local_cluster

BAM = Path(sys.executable).with_name("bam")
PEERS = shlex.join([sys.executable, str(Path(__file__).resolve().with_name("peers.py"))])
BUDGET, MOST_RUNS = 4.0, 5
"""Seconds, and runs, after which a step is not timed again."""
STEPS = [
    ("check {speech} --lexicon {lexicon} --lm {lm}", None),
    ("lm text.txt -o out/lm.arpa", "irstlm tlm -tr=marked.txt -n=3 -lm=ikn -ps=no -o=peer.arpa"),
    ("first-pass {speech} --lexicon {lexicon} -o out/first-pass.h5", None),
    ("align {speech} --first-pass {first_pass} -o out/aligned", None),
    ("train {speech} --first-pass {first_pass} -o out/model", None),
    ("decode {speech} --first-pass {first_pass} --lm {lm} -o out/lists.jsonl", None),
    ("tune lists.jsonl --corpus {speech} --model {model} -o out/weights.json", None),
    ("rescore lists.jsonl --corpus {speech} --model {model} -o out/rescored.jsonl", None),
    ("wer {speech} lists.jsonl", "sctk sclite -r all-truths.trn -h all.trn -i rm -o sum stdout"),
    ("info model", None),
    ("publish model {server}", None),
    ("adapt {speech} --first-pass {first_pass} --users out/users", None),
    ("consensus answers.csv -o out/merged.csv", f"{PEERS} consensus answers.csv peer.csv"),
    ("transfer --source source.svm --target target.svm -o out/labels",
     f"{PEERS} transfer source.svm target.svm peer.txt"),
    ("topics said.csv -o out/groups.csv", f"{PEERS} topics said.csv peer.txt"),
]  # fmt: skip
"""Each with its peer's command. The oracle needs every hypothesis scored, so sclite gets all."""


def lines(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return file.read().splitlines()


def write(path, rows):
    Path(path).write_text("".join(f"{row}\n" for row in rows), encoding="utf-8")


def prepare(step, names):
    """Write the inputs into the working folder."""
    write("text.txt", text := lines(DATA / "librispeech/novels.txt.gz")[::step])
    write("marked.txt", map("<s> {} </s>".format, text))
    header = "task", "worker", "text"
    answers = sorted(
        row for _, row in read_table(DATA / "crowd/transcripts-labels.csv", header).rows
    )
    write_table(Path("answers.csv"), header, answers[: len(answers) // step])
    groups = [lines(path)[::step] for path in sorted(DATA.glob("newsgroups/*.svm.gz"))]
    write("source.svm", groups[0] + groups[4])
    write("target.svm", groups[1] + groups[5])
    said = enumerate(lines(DATA / "commands/slurp-lm.txt")[::step])
    write("said.csv", ["user,text", *(f"{n // 20},{line.replace(',', '')}" for n, line in said)])
    if not Path("lists.jsonl").exists():
        using = names["speech"], "--first-pass", names["first_pass"]
        bam("train", *using, "-o", "model")
        bam("decode", *using, "--lm", TRIGRAM, "-o", "lists.jsonl")
    truths = {u.id: u.text for u in read_corpus(names["speech"]).utterances}
    pairs = [(truths[n.id], h.text) for n in read_nbest("lists.jsonl") for h in n.hypotheses]
    for path, texts in zip(("all-truths.trn", "all.trn"), zip(*pairs, strict=True), strict=True):
        write(path, (f"{text} (one-{n})" for n, text in enumerate(texts)))


def best_of(run):
    """The least seconds that `run` takes from an empty output folder, and what it returns."""
    times = []
    while sum(times) < BUDGET and len(times) < MOST_RUNS:
        shutil.rmtree("out", ignore_errors=True)
        start, result = time.perf_counter(), run()
        times.append(time.perf_counter() - start)
    return min(times), result


def as_command(arguments):
    """Returns the MiB of the largest process. GNU time's own are few, and a child inherits them."""
    timed("/usr/bin/time", "-f", "%M", "-o", "memory", BAM, *arguments)
    return int(Path("memory").read_text()) >> 10


def in_python(arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert call(arguments) == 0


def beside(theirs, ours):
    return f"{theirs:.2f} ({theirs / ours:.1f}×)"


def measure(line, peer, names):
    arguments = [word.format(**names) for word in line.split()]
    command, memory = best_of(lambda: as_command(arguments))
    python, _ = best_of(lambda: in_python(arguments))
    cells = [f"{command:.2f}", f"{python:.2f}", memory, ""]
    if peer:
        theirs, _ = best_of(lambda: timed(*shlex.split(peer)))
        cells[-1] = beside(theirs, command)
    return cells


def sphinx_seconds(utterances):
    """What PocketSphinx logs for each utterance, which leaves out loading its models."""
    (log := WORK / "pocketsphinx.log").unlink(missing_ok=True)
    pocketsphinx(WORK / "pocketsphinx-service", utterances, "-logfn", log)
    return list(
        map(float, re.findall(r"\d: \S+ seconds speech.*, (\S+) seconds wall", log.read_text()))
    )


def service(names, count=20):
    """One client's requests, one at a time: the longest utterances of `test`, and the shortest."""
    utterances = sorted(read_corpus(share("test", 1)).utterances, key=lambda u: u.seconds)
    command = [BAM, "assistant", "--model", names["model"], "--lm", TRIGRAM, "--port", "0"]
    rows = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().strip(), timeout=60) as client:
                for some in utterances[:count], utterances[-count:]:
                    bodies = (Path(u.audio).read_bytes() for u in some)
                    answers = (client.post("/v1/users/a/recognitions", content=b) for b in bodies)
                    times = [a.raise_for_status().elapsed.total_seconds() for a in answers]
                    ours, theirs = np.median(times), np.median(sphinx_seconds(some))
                    cells = np.median([u.seconds for u in some]), ours, max(times)
                    rows.append((*map("{:.2f}".format, cells), beside(theirs, ours)))
        finally:
            process.terminate()
    print_table(("Audio, median s", "Answer, median s", "Slowest, s", "PocketSphinx, s"), rows)


def start_up():
    commands = (BAM, "--help"), (sys.executable, "-c", "import numpy")
    ours, numpy = (best_of(lambda command=command: timed(*command))[0] for command in commands)
    print(f"`bam --help` takes {ours:.3f} s, and importing numpy {numpy:.3f} s")


def main(verbs):
    system, rows = System("train", "sat"), {}
    model, _ = system.model("all", share("all", 1))
    names = {"lexicon": LEXICON, "lm": TRIGRAM, "first_pass": system.file, "model": model}
    with local_cluster(3, 0) as cluster:
        names["server"] = f"redis://{cluster[0].address.node}/bench"
        for step in 10, 1:
            (WORK / f"verbs-{step}").mkdir(exist_ok=True)
            os.chdir(WORK / f"verbs-{step}")
            prepare(step, names := names | {"speech": share("test", step)})
            for line, peer in STEPS:
                if (verb := line.split()[0]) in (verbs or [verb]):
                    cells = kept(f"verb-{verb}-{step}", partial(measure, line, peer, names))
                    rows.setdefault(f"`{verb}`", []).extend(cells)
    header = "Command, s", "Python, s", "MiB", "Peer, s"
    tenth = (f"A tenth: {header[0].lower()}", *header[1:])
    whole = (f"Whole: {header[0].lower()}", *header[1:])
    print_table(("Verb", *tenth, *whole), ((verb, *cells) for verb, cells in rows.items()))
    if "assistant" in (verbs or ["assistant"]):
        service(names)
    start_up()


if __name__ == "__main__":
    main(sys.argv[1:])
