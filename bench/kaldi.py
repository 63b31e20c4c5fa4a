"""Training, decoding and aligning beside Kaldi's recipe, from audio to result, on all cores.

Our side is the command line, start-up included. Kaldi's finished stages are not run again, so
begin with an empty work folder for times from one run.

Usage: python bench/kaldi.py [whole] [tenth]
"""

import json
import os
import shutil
import sys
from collections import defaultdict

import numpy as np
from setting import LEXICON, TRIGRAM, WORK, bam, kaldi_step, print_table, run_kaldi, share, wer

from serving.launcher import serve

SIZES = {"whole": (1, 2500, 15000), "tenth": (10, 700, 5000)}
"""The step through each split's utterances, and Kaldi's leaves and Gaussians."""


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


def rescoring(lists, test, model, decoding):
    """Of the lists that took `decoding` seconds to make. The cluster's client starts cold."""
    rescore = "rescore", lists, "--corpus", test, "-o", lists.with_stem("rescored"), "--model"
    embedded, _ = bam(*rescore, model)
    with serve(model, shards=3, replicas=0) as address:
        cluster, _ = bam(*rescore, address)
    print(
        f"Rescoring those 100-best lists: {embedded:.1f} s, {embedded / decoding:.2f} of decoding. "
        f"From three shards: {cluster:.1f} s, {cluster / embedded:.2f} times as long\n"
    )


def compare(size):
    step, leaves, gaussians = SIZES[size]
    ours, theirs = WORK / f"speed-{size}", WORK / f"kaldi-{size}"
    train, dev, test, every = (share(name, step) for name in ("train", "dev", "test", "all"))
    kaldi, kaldi_wer = run_kaldi(theirs, (train, dev, test), leaves, gaussians, ALIGN=every)
    fmllr = "steps/align_fmllr.sh", "--nj", os.process_cpu_count(), "data/test", "lang", "exp/sat"
    kaldi["fmllr-test"] = round(kaldi_step(theirs, *fmllr, "exp/sat_test"), 3)
    shutil.rmtree(ours, ignore_errors=True)
    os.environ["XDG_CACHE_HOME"] = str(ours / "cache")  # so that no graph is built yet
    sat, lda, lists = ours / "sat.h5", ours / "lda.h5", ours / "test.jsonl"
    bam("demo", "-o", ours / "demo")  # This and `adapt` are run so that the kernels are compiled.
    bam("first-pass", train, "--lexicon", LEXICON, "--recipe", "lda", "-o", lda)
    bam("adapt", share("dev", 10), "--first-pass", lda, "-o", ours / "demo/users")
    decode = "decode", test, "--first-pass", sat, "--lm", TRIGRAM, "-o", lists
    aligning, adapting = ["features-align", "align"], ["features-test", "fmllr-test"]
    jobs = [
        ("Train on `train`, audio to SAT model", ["features-train", "mono", "tri", "lda", "sat"],
         ("first-pass", train, "--lexicon", LEXICON, "-o", sat)),
        ("Build the graph and decode `test`", ["features-test", "graph-sat", "decode-sat-test"],
         decode),
        ("Decode `test` with the graph built", ["features-test", "decode-sat-test"], decode),
        ("Align `all` with the LDA model", aligning,
         ("align", every, "--first-pass", lda, "--format", "ctm", "-o", ours / "aligned")),
        ("Train a BAM on `all`, against Kaldi's aligning alone", aligning,
         ("train", every, "--first-pass", lda, "-o", ours / "lda-model")),
        ("Align `test` with the SAT model", adapting,
         ("align", test, "--first-pass", sat, "-o", ours / "aligned-test")),
        ("Adapt to `test`'s speakers, against that aligning with fMLLR", adapting,
         ("adapt", test, "--first-pass", sat, "-o", ours / "users")),
    ]  # fmt: skip
    rows, seconds = [], {}
    for name, stages, command in jobs:
        peer, (own, _) = sum(kaldi[stage] for stage in stages), bam(*command)
        seconds[command[0]] = own
        rows.append((name, f"{peer:.1f}", f"{own:.1f}", f"{peer / own:.1f}×"))
    print_table((f"Job, {size}", "Kaldi, s", "bam, s", "Ratio"), rows)
    print(f"WER on `test`: Kaldi {kaldi_wer:.2f}, bam {wer(test, lists)['wer']:.2f} (not tuned)")
    gaps = boundary_gaps(ours / "aligned/words.ctm", theirs / "exp/aligned/ctm")
    print(f"Word boundaries: {np.median(gaps):.0f} ms from Kaldi's in the median, of {len(gaps):,}")
    print("Kaldi's stages, s:", json.dumps(kaldi), flush=True)
    bam("train", every, "--first-pass", sat, "-o", ours / "model")
    rescoring(lists, test, ours / "model", seconds["decode"])


if __name__ == "__main__":
    for chosen in sys.argv[1:] or SIZES:
        compare(chosen)
