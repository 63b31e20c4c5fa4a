"""Other recognisers' 100-best lists, rescored with a BAM on `all` and weights tuned on `dev`.

Both are slow, so Kaldi decodes a third of `dev`, and PocketSphinx (Debian's `pocketsphinx-en-us`)
a sixth of `dev` and of `test`.

Usage: python bench/lists.py [Kaldi] [PocketSphinx]
"""

import sys

from setting import SPLITS, WORK, bam, kept, pocketsphinx, print_table, run_kaldi, share, wer
from systems import DEV, TEST, System


def kaldi():
    work, parts = WORK / "kaldi-1h", {"dev": share("dev", 3), "test": SPLITS / "test"}
    (work / "done").mkdir(parents=True, exist_ok=True)
    (work / "done/sat").touch()  # The recipe passes over that stage, which is not needed.
    run_kaldi(work, (SPLITS / "train-1h", *parts.values()), 1000, 8000, DECODE="lda")
    return [(corpus, work / f"nbest/lda-{part}.words") for part, corpus in parts.items()]


def sphinx():
    found = []
    for part, corpus in ("dev", DEV), ("test", TEST):
        folder = WORK / f"pocketsphinx-{part}"
        (folder / "lists").mkdir(parents=True, exist_ok=True)
        pocketsphinx(folder, corpus.utterances[::6], "-nbest", 100, "-nbestdir", folder / "lists")
        found.append((folder / "audio", folder / "lists"))
    return found


def measure(name, system, make_lists):
    (dev, dev_lists), (test, test_lists) = make_lists()
    model, _ = system.model("all", SPLITS / "all")
    weights, output = WORK / f"{name}-weights.json", WORK / f"{name}.rescored.jsonl"
    bam("tune", dev_lists, "--corpus", dev, "--model", model, "-o", weights)
    using = "--corpus", test, "--model", model, "--weights", weights
    bam("rescore", test_lists, *using, "-o", output)
    return wer(test, output, "--baseline", test_lists)


if __name__ == "__main__":
    rows = []
    for name, system, make_lists in [
        ("Kaldi", System("train-1h", "lda"), kaldi),
        ("PocketSphinx", System("train", "sat"), sphinx),
    ]:
        if sys.argv[1:] and name not in sys.argv:
            continue
        r = kept(f"lists-{name}", lambda: measure(name, system, make_lists))  # noqa: B023
        before, interval = r["wer"] - r["difference"], (r["difference_low"], r["difference_high"])
        rates = f"{before:.2f}", f"{r['wer']:.2f}", f"{r['difference'] / before:+.1%}"
        rows.append((name, system.name, *rates, "{:+.2f} to {:+.2f}".format(*interval)))
    print_table(("Lists", "BAM's first pass", "WER", "Rescored", "Change", "95% interval"), rows)
