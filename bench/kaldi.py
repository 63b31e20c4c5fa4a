"""Training, decoding and aligning beside Kaldi's recipe, from audio to result, on all cores.

Our side is the command line, start-up included. Kaldi's finished stages are not run again, so
begin with an empty work folder for times from one run.
"""

import json
import shutil
from collections import defaultdict

import numpy as np
from setting import LEXICON, SPLITS, TRIGRAM, WORK, bam, print_table, run_kaldi, wer
from systems import System

from serving.launcher import serve

OURS, THEIRS = WORK / "speed", WORK / "kaldi-train"
TRAIN, ALL, TEST = (SPLITS / name for name in ("train", "all", "test"))


def word_times(path):
    words = defaultdict(list)
    for name, _, start, length, word, *_ in map(str.split, path.read_text().splitlines()):
        words[name].append((word.lower(), float(start), float(start) + float(length)))
    return words


def boundary_gaps(ours, theirs):
    """Milliseconds between the two sides' starts and ends of each word."""
    ours, theirs = word_times(ours), word_times(theirs)
    same = [name for name in ours if [w[0] for w in ours[name]] == [w[0] for w in theirs[name]]]
    times = [[word[1:] for name in same for word in side[name]] for side in (ours, theirs)]
    return 1000 * abs(np.subtract(*times)).ravel()


def rescoring(lists, decoding):
    """Of the lists that took `decoding` seconds to make. The cluster's client starts cold."""
    model, _ = System("train", "sat").model("all", ALL)
    rescore = "rescore", lists, "--corpus", TEST, "-o", OURS / "rescored.jsonl", "--model"
    embedded, _ = bam(*rescore, model)
    with serve(model, shards=3, replicas=0) as address:
        cluster, _ = bam(*rescore, address)
    print(
        f"Rescoring those 100-best lists: {embedded:.1f} s, {embedded / decoding:.2f} of decoding. "
        f"From three shards: {cluster:.1f} s, {cluster / embedded:.2f} times as long"
    )


def main():
    kaldi, kaldi_wer = run_kaldi(THEIRS, "train", 2500, 15000, ALIGN=ALL)
    shutil.rmtree(OURS, ignore_errors=True)
    sat, lda, lists = OURS / "sat.h5", OURS / "lda.h5", OURS / "test.jsonl"
    bam("demo", "-o", OURS / "demo")  # so that the kernels are compiled
    bam("first-pass", TRAIN, "--lexicon", LEXICON, "--recipe", "lda", "-o", lda)
    aligning = ["features-align", "align"]
    jobs = [
        ("Train on `train`, audio to SAT model", ["features-train", "mono", "tri", "lda", "sat"],
         ("first-pass", TRAIN, "--lexicon", LEXICON, "-o", sat)),
        ("Build the graph and decode `test`", ["features-test", "graph-sat", "decode-sat-test"],
         ("decode", TEST, "--first-pass", sat, "--lm", TRIGRAM, "-o", lists)),
        ("Align `all` with the LDA model", aligning,
         ("align", ALL, "--first-pass", lda, "--format", "ctm", "-o", OURS / "aligned")),
        ("Train a BAM on `all`, against Kaldi's aligning alone", aligning,
         ("train", ALL, "--first-pass", lda, "-o", OURS / "model")),
    ]  # fmt: skip
    rows, seconds = [], {}
    for name, stages, command in jobs:
        theirs, (ours, _) = sum(kaldi[stage] for stage in stages), bam(*command)
        seconds[command[0]] = ours
        rows.append((name, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}×"))
    print_table(("Job", "Kaldi, s", "bam, s", "Ratio"), rows)
    print(f"WER on `test`: Kaldi {kaldi_wer:.2f}, bam {wer(TEST, lists)['wer']:.2f} (not tuned)")
    gaps = boundary_gaps(OURS / "aligned/words.ctm", THEIRS / "exp/aligned/ctm")
    print(f"Word boundaries: {np.median(gaps):.0f} ms from Kaldi's in the median, of {len(gaps):,}")
    print("Kaldi's stages, s:", json.dumps(kaldi), flush=True)
    rescoring(lists, seconds["decode"])


if __name__ == "__main__":
    main()
