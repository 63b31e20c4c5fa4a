"""An hour of speech as one recording with one transcript, beside the same speech in sentences.

python bench/long.py CORPUS FIRST_PASS [--lm ARPA [--model MODEL]]

Every command runs in a process of its own with one job, so start-up is included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy.spatial import KDTree

from alignment.corpus.audio import read_audio
from alignment.corpus.reading import read_corpus

RATE = 16000


def write_corpora(source, seconds, folder):
    """`sentences.jsonl` and `recording.jsonl`. Returns where each sentence begins, by id."""
    rows, starts = [], {}
    with soundfile.SoundFile(folder / "long.flac", "w", RATE, 1) as recording:
        for u in read_corpus(source).utterances:
            if recording.frames < seconds * RATE:
                rows.append({"id": u.id, "audio": u.audio, "text": u.text, "speaker": u.speaker})
                starts[u.id] = recording.frames / RATE
                recording.write(read_audio(u, RATE))
        print(f"{recording.frames / RATE:.0f} s of {len({r['speaker'] for r in rows})} speakers")
    whole = {"id": "long", "audio": "long.flac", "text": " ".join(row["text"] for row in rows)}
    for name, lines in ("sentences", rows), ("recording", [whole]):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in lines))
    return starts


def measure(*arguments):
    """A table cell with the command's CPU time and peak memory, and what it printed."""
    command = [sys.executable, "-m", "bam_cli", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return f"{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1024:,.0f} MiB", printed


def word_edges(folder, starts):
    """(words, 2) the times of each aligned word in the recording."""
    timings = map(json.loads, (folder / "alignments.jsonl").read_text().splitlines())
    words = ((starts[t["id"]], word) for t in timings for word in t["words"])
    return np.array([(start + word["start"], start + word["end"]) for start, word in words])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("first_pass")
    parser.add_argument("--lm", help="decode too")
    parser.add_argument("--model", help="rescore too")
    parser.add_argument("--minutes", type=float, default=60)
    args = parser.parse_args()
    using = "--first-pass", args.first_pass, "--jobs", 1

    def commands(folder, form):
        corpus, lists = folder / f"{form}.jsonl", folder / f"{form}.nbest"
        yield "align", corpus, *using, "-o", folder / form
        if args.lm:
            yield "decode", corpus, *using, "--lm", args.lm, "-o", lists
            yield "wer", corpus, lists, "--json"
        if args.lm and args.model:
            given = "--corpus", corpus, "--model", args.model, "--jobs", 1
            yield "rescore", lists, *given, "-o", folder / "rescored"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        starts = write_corpora(args.corpus, 60 * args.minutes, folder)
        print("| Verb | In sentences | As one recording |\n|---|---|---|")
        for pair in zip(commands(folder, "sentences"), commands(folder, "recording"), strict=True):
            cells = [
                f"{cell}, WER {json.loads(printed)['wer']:.1f}" if printed else cell
                for cell, printed in (measure(*command) for command in pair)
            ]
            print(f"| {pair[0][0]} | {' | '.join(cells)} |", flush=True)
        apart = word_edges(folder / "sentences", starts)
        joined = word_edges(folder / "recording", {"long": 0})
        distances, _ = KDTree(joined).query(apart, p=np.inf)
        print(f"{np.mean(distances <= 0.05):.1%} of the words have both edges within 50 ms")


if __name__ == "__main__":
    main()
