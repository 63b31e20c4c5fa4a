"""What becomes of transcripts that are swapped between utterances.

python bench/mismatch.py TRAIN DEV LEXICON LM [--recipe lda] [--seeds 0 1]
"""

import argparse
import random
from dataclasses import replace

from alignment.aligning import align_groups
from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import read_corpus
from alignment.corpus.utterance import Corpus
from alignment.decoding import Decoder
from alignment.language.arpa import read_arpa
from alignment.language.lexicon import read_lexicon
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass
from bam.errors import Skip
from serving.evaluation import evaluate
from serving.transcription import transcribe

SHARE = 0.05


def swapped(corpus, seed):
    """The corpus with random pairs of transcripts exchanged, and the ids that are now wrong."""
    utterances = list(corpus.utterances)
    picks = random.Random(seed).sample(
        range(len(utterances)), 2 * round(SHARE * len(utterances) / 2)
    )
    for a, b in zip(picks[::2], picks[1::2], strict=True):
        one, other = utterances[a], utterances[b]
        utterances[a], utterances[b] = replace(one, text=other.text), replace(other, text=one.text)
    pairs = zip(corpus.utterances, utterances, strict=True)
    return Corpus(tuple(utterances)), {old.id for old, new in pairs if old.text != new.text}


def flagged(results, wrong):
    """Two cells: the wrong transcripts that were flagged, and the right ones."""
    ids = {one.id for one in results if isinstance(one, Skip)}
    return f"{len(ids & wrong)} of {len(wrong)} | {len(ids - wrong)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "lexicon", "lm"):
        parser.add_argument(name)
    parser.add_argument("--recipe", default="lda")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], help="0 swaps nothing")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    train, dev = read_corpus(args.train), read_corpus(args.dev)
    lexicon, lm, options = (
        read_lexicon(args.lexicon),
        read_arpa(args.lm),
        FirstPassOptions(args.recipe),
    )

    print(f"{len(train.utterances)} training utterances, {len(dev.utterances)} in dev")
    print(
        "| Transcripts | Flagged in training | Right ones lost"
        " | Flagged by aligning dev | Right ones lost | WER on dev |\n|---|---|---|---|---|---|"
    )
    for seed in args.seeds:
        (corpus, wrong), (unseen, unseen_wrong) = (
            swapped(one, seed) if seed else (one, set()) for one in (train, dev)
        )
        first_pass, skips = train_first_pass(corpus, lexicon, options, jobs=args.jobs)
        aligned = align_groups(first_pass, speaker_groups(unseen.utterances), args.jobs)
        decoder, groups = Decoder(first_pass, lm), speaker_groups(dev.utterances)
        lists = transcribe(decoder, groups, size=1, jobs=args.jobs)
        wer = evaluate(dev, (one for one in lists if not isinstance(one, Skip))).best.rate
        print(
            f"| {f'swapped, seed {seed}' if seed else 'as given'} | {flagged(skips, wrong)}"
            f" | {flagged(aligned, unseen_wrong)} | {wer:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
