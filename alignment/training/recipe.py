"""Training a first pass from nothing: mono, tri, lda, sat and bmmi, each from the one before."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from alignment.acoustic_model import AcousticModel
from alignment.background import learn_background
from alignment.corpus.audio import model_rate
from alignment.corpus.check import count_words, unknown_problem, unknown_words
from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import check_losses
from alignment.corpus.utterance import Corpus
from alignment.features.mfcc import Mfcc
from alignment.features.projection import delta_projection, project
from alignment.first_pass import FirstPass
from alignment.language.lexicon import Lexicon
from alignment.language.vocabulary import choose_vocabulary
from alignment.training.clustering import grow_tree
from alignment.training.discriminative import train_bmmi
from alignment.training.examples import Example, TrainingSet
from alignment.training.options import FirstPassOptions
from alignment.training.pronunciations import learn_pronunciations
from alignment.training.reestimation import reestimate
from alignment.training.screening import find_mismatches
from alignment.training.selection import make_examples, sample_examples, sample_groups
from alignment.training.stages import (
    Between,
    adapt,
    grow,
    learn_projection,
    rotate,
    sizing,
    train_monophones,
)
from bam.errors import InputError, Skip
from bam.progress import Progress, silent

MONO_HOURS, TRI_HOURS = 0.4, 1.5
"""The early stages only have to align well enough for the next, so they see part of the speech."""
BETA = 1.7
"""Sizes the final mixtures."""
RESTART_SHARE = 0.02
"""So many wrong transcripts have spoilt the flat start, and it is made again without them."""


def train_first_pass(
    corpus: Corpus,
    lexicon: Lexicon | None = None,
    options: FirstPassOptions = FirstPassOptions(),
    *,
    jobs: int | None = None,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda _: None,
) -> tuple[FirstPass, list[Skip]]:
    """A first pass for a transcribed corpus, and the utterances that it could not learn from.

    `note` is told what speaker adaptation gained.
    """
    check_losses(corpus.skipped, len(corpus.skipped) + len(corpus.utterances))
    progress("First pass", 0, 1 + len(options.stages))
    vocabulary = choose_vocabulary(corpus.texts, lexicon, g2p=options.g2p)
    said = count_words(corpus.texts, vocabulary.lexicon)
    if 2 * sum((unknown := unknown_words(said, vocabulary.lexicon)).values()) > said.total():
        problem = unknown_problem(unknown, said.total()).description
        raise InputError(problem, "Give this language's lexicon, or none to spell the words")
    mfcc = Mfcc(model_rate(corpus.utterances))
    groups = sample_groups(speaker_groups(corpus.utterances), options.max_hours)
    examples, unread = make_examples(groups, vocabulary.lexicon, mfcc, options.perturb, jobs)
    # A sample stands for the whole corpus, so only its own losses count against it.
    skips, total = unread, sum(map(len, groups))
    if total == len(corpus.utterances):
        skips, total = [*corpus.skipped, *unread], len(corpus.skipped) + total
    check_losses(skips, total)

    trainer = _Trainer(examples, vocabulary.lexicon, options, jobs)
    final = "sat" if options.recipe == "bmmi" else options.recipe
    for done, stage in enumerate(options.stages, 1):
        progress("First pass", done, 1 + len(options.stages))
        getattr(trainer, stage)(stage == final)
        if stage == final:
            trainer.conclude()
    if trainer.unadapted:
        note(f"Speaker adaptation raised the log-likelihood by {trainer.gain:.2f} a frame")
    skips += trainer.rejected
    check_losses(skips, total)
    first_pass = FirstPass(
        options.recipe, replace(vocabulary, lexicon=trainer.lexicon), mfcc,
        trainer.data.projection, trainer.model, trainer.unadapted,
        trainer.data.occupancy(trainer.phones), trainer.background,
    )  # fmt: skip
    progress("First pass", 1 + len(options.stages), 1 + len(options.stages))
    return first_pass, sorted({*corpus.skipped, *skips}, key=lambda skip: (skip.id, skip.reason))


class _Trainer:
    """A method a stage. The `final` one of maximum likelihood uses all the speech."""

    data: TrainingSet
    model: AcousticModel

    def __init__(
        self, examples: list[Example], lexicon: Lexicon, options: FirstPassOptions, jobs: int | None
    ) -> None:
        self.examples, self.lexicon, self.options, self.jobs = examples, lexicon, options, jobs
        self.phones = len(lexicon.phones)
        self.unadapted: AcousticModel | None = None
        self.rejected: list[Skip] = []
        self.screened = False

    def mono(self, final: bool) -> None:
        examples = sample_examples(self._originals(), MONO_HOURS, shortest=True)
        deltas = delta_projection(examples[0].cepstra.shape[1])
        frames = np.concatenate([project(e.cepstra, deltas.astype(np.float32)) for e in examples])
        self.data = TrainingSet(examples, deltas / (frames.std(axis=0)[:, None] + 1e-6), self.jobs)
        self.model = self.judge = train_monophones(self.data, self.lexicon)
        if final:
            self._take(self._originals())
            self._screen()
            self.model = grow(self.data, self.model, beta=3.0, rounds=2)

    def tri(self, final: bool) -> None:
        self._take(sample_examples(self._originals(), TRI_HOURS))
        self._screen()
        if spoilt := len(self.rejected) > RESTART_SHARE * len(self.data.examples):
            self.mono(final=False)
        if final or spoilt:
            self._take(self.examples if final else sample_examples(self._originals(), TRI_HOURS))
            self._screen()
        self._retie(final)

    def lda(self, final: bool) -> None:
        self._take(self._originals())
        self._screen()
        self.model = learn_projection(self.data, self.model.tree, hlda=self.options.hlda)
        self._take(self.examples if final else self._originals())
        self._retie(final, rotate)

    def sat(self, final: bool) -> None:
        self._take(self.examples)
        before = self._likelihood()
        self.data.adapt(self.model)
        self.gain = self._likelihood() - before
        self._retie(final, adapt)
        with self.data.unadapted():
            self.unadapted = reestimate(self.data, self.model, sizing(BETA))

    def bmmi(self, final: bool) -> None:
        self.model = train_bmmi(self.data, self.model, self.lexicon)

    def _originals(self) -> list[Example]:
        return [example for example in self.examples if example.original]

    def _take(self, examples: Sequence[Example]) -> None:
        """Go on with these examples, aligned by the current model."""
        self.data = TrainingSet(examples, self.data.projection, self.jobs)
        self.data.align(self.model)

    def _retie(self, final: bool, between: Between | None = None) -> None:
        """A new tree and its mixtures. A model that only has to align is small and made quickly."""
        rate, beta, rounds = (0.13, BETA, 3) if final else (0.08, 1.0, 1)
        tree = grow_tree(self.data, self.phones, rate, self.options.senones if final else None)
        self.model = grow(self.data, tree, beta, rounds, between)

    def _likelihood(self) -> float:
        """A frame, over a sample of the aligned speech: `log p(A·x + b) + log |A|`."""
        data, aligned = self.data, list(self.data.aligned())
        sample = aligned[:: 1 + len(aligned) // 50]
        frames = np.concatenate([data.frames_of(i) for i, _ in sample])
        senones = np.concatenate([self.model.tree.label_frames(path) for _, path in sample])
        total = self.model.statistics(frames, senones)[1]
        for i, _ in sample:
            if (transform := data.transforms.get(data.examples[i].group)) is not None:
                total += len(data.frames_of(i)) * np.linalg.slogdet(transform[:, :-1])[1]
        return total / len(frames)

    def _screen(self) -> None:
        """Drop wrong transcripts, until all have been seen. The judge needs the first features."""
        if not self.screened:
            self.screened = len(self.data.examples) >= len(self._originals())
            self._drop(find_mismatches(self.data, self.judge))

    def _drop(self, skips: list[Skip]) -> None:
        self.rejected += skips
        lost = {skip.id for skip in skips}
        self.examples = [example for example in self.examples if example.id not in lost]
        paths = zip(self.data.examples, self.data.paths, strict=True)
        self.data.set_paths([None if example.id in lost else path for example, path in paths])

    def conclude(self) -> None:
        self.data.align(self.model, originals=True)
        self.background = learn_background(self.data.frames, self.data.fitted())
        self._drop(self.data.reject(self.background))
        self.lexicon = learn_pronunciations(
            self.lexicon, [route for _, route in self.data.fitted()]
        )
