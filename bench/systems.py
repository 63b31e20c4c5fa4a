"""First passes and BAMs on the LibriSpeech splits, each made once, and their error rates."""

import os
from dataclasses import replace
from functools import cache, cached_property

from setting import LEXICON, SPLITS, TRIGRAM, WORK, bam, kept

from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import read_corpus
from alignment.decoding import Decoded, Decoder
from alignment.first_pass import FirstPass
from alignment.hypotheses import best_list
from alignment.language.arpa import read_arpa
from bam.model import model_info
from bam.nbest import read_nbest, write_nbest
from bam.parallel import ordered_map
from bam.weights import Weights
from serving.evaluation import evaluate
from serving.rescorer import Rescorer
from serving.tuning import tune, tune_on_lattices

DEV, TEST = (read_corpus(SPLITS / name) for name in ("dev", "test"))


def core_seconds(*arguments):
    """Of a verb and its workers."""
    before = sum(os.times()[2:4])
    bam(*arguments)
    return sum(os.times()[2:4]) - before


class System:
    """A first pass. Weights are tuned on `dev` for every result."""

    def __init__(self, train, recipe):
        self.name = f"{train}-{recipe}"
        self.folder = WORK / "systems" / self.name
        self.file = self.folder / "first-pass.h5"
        self._command = "first-pass", SPLITS / train, "--lexicon", LEXICON, "--recipe", recipe

    @property
    def cost(self):
        return kept(self.name, lambda: core_seconds(*self._command, "-o", self.file))

    @cached_property
    def first_pass(self):
        assert self.cost
        return FirstPass.load(self.file)

    @cached_property
    def decoder(self):
        return Decoder(self.first_pass, read_arpa(TRIGRAM))

    @cache  # noqa: B019 (a system lives as long as the benchmark needs it)
    def lattices(self, corpus):
        found = self.decoder.decode_groups(speaker_groups(corpus.utterances), jobs=None)
        return [one for one in found if isinstance(one, Decoded)]

    def plain(self):
        """The first pass's own result."""

        def listed(decoded, weights, size):
            lexicon = self.decoder.lexicon
            return best_list(decoded.utterance.id, decoded.lattice, lexicon, weights, size)

        return kept(f"{self.name}-plain", lambda: self._measure("plain", listed))

    def model(self, name, *arguments):
        """A BAM from these arguments of `bam train`: its folder, and the core-seconds it took."""
        assert self.cost
        command = "train", *arguments, "--first-pass", self.file, "-o", self.folder / name
        return self.folder / name, kept(f"{self.name}-{name}-cost", lambda: core_seconds(*command))

    def rescored(self, name, *arguments):
        """The result of rescoring lattices with that BAM."""

        def measure():
            folder, cost = self.model(name, *arguments)
            rescorer, info = Rescorer(folder), model_info(folder)

            def listed(decoded, weights, size):
                lexicon = self.decoder.lexicon
                return rescorer.with_weights(weights).rescore_lattice(decoded, lexicon, size)

            sizes = {"gaussians": info["gaussians"], "hours": info["frames"] / 360_000}
            return self._measure(name, listed) | sizes | {"cost": cost}

        self.plain()
        return kept(f"{self.name}-{name}", measure)

    def lists_rescored(self, name, size):
        """The result of rescoring the first pass's best hypotheses, each aligned anew."""

        def measure():
            rescorer = Rescorer(self.folder / name)

            def again(corpus, part, weights):
                lists = (cut(one, size) for one in self.lists("plain", part))
                return [
                    r.nbest for r in rescorer.with_weights(weights).rescore_corpus(corpus, lists)
                ]

            weights, dev = tune(DEV, again(DEV, "dev", Weights()))
            return self._judge(again(TEST, "test", weights), weights) | {"dev": dev}

        return kept(f"{self.name}-{name}-{size}-best", measure)

    def lists(self, name, part):
        return list(read_nbest(self.folder / f"{name}.{part}.jsonl"))

    def _measure(self, name, listed):
        weights, lists = tune_on_lattices(DEV, self.lattices(DEV), listed), {}
        for part, corpus in ("dev", DEV), ("test", TEST):
            size = 100 if name == "plain" or "order" in name else 1
            each = ordered_map(lambda d, n=size: listed(d, weights, n), self.lattices(corpus), None)
            lists[part] = list(each)
            write_nbest(lists[part], self.folder / f"{name}.{part}.jsonl")
        return self._judge(lists["test"], weights) | {"dev": evaluate(DEV, lists["dev"]).best.rate}

    def _judge(self, lists, weights):
        baseline = evaluate(TEST, (cut(one, 1) for one in self.lists("plain", "test")))
        return evaluate(TEST, lists).to_json(baseline) | {"weights": vars(weights)}


def cut(nbest, size):
    return replace(nbest, hypotheses=nbest.hypotheses[:size])
