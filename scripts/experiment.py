"""The whole job, as `bam run` does it: from corpora to word error rates."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np

from alignment.corpus.audio import model_rate, require_bandwidth
from alignment.corpus.check import check_corpus
from alignment.corpus.groups import speaker_groups
from alignment.corpus.reading import ReadOptions, check_losses, read_corpus
from alignment.corpus.utterance import Corpus, merge
from alignment.decoding import Decoded, Decoder
from alignment.first_pass import FirstPass
from alignment.hypotheses import LIST_SIZE, best_list
from alignment.language.arpa import read_arpa, write_arpa
from alignment.language.kneser_ney import KneserNeyOptions, estimate
from alignment.language.lexicon import read_lexicon
from alignment.language.vocabulary import choose_vocabulary
from alignment.search.beam import Beams
from alignment.training.options import FirstPassOptions
from alignment.training.recipe import train_first_pass
from bam.arrays import Longs
from bam.errors import Skip
from bam.hits import count_hits
from bam.locking import exclusive
from bam.model import MANIFEST
from bam.nbest import NBest, read_nbest, write_nbest
from bam.progress import Progress, silent
from bam.storage import write_bytes
from bam.weights import Weights
from mr.training import train_model
from serving.evaluation import evaluate
from serving.rescorer import Rescorer
from serving.tuning import tune_on_lattices

from .arguments import FLAT, POSITIVE
from .holdout import hold_out, without
from .ledger import Ledger, content_digest
from .report import save_details, write_report
from .run_folder import DETAILS, FIRST_PASS, FIRST_WEIGHTS, LISTS, MODEL, OWN_LM, RESULTS, WEIGHTS
from .skips import record_skips, sift
from .terminal import say
from .training_flags import TrainingFlags, plain


@dataclass(frozen=True, kw_only=True)
class Experiment:
    train: Path
    """Transcribed speech for the first pass and the BAM."""
    test: Path
    """Transcribed speech to report on."""
    dev: Path | None = None
    """Transcribed speech to tune on. By default, speakers held out of the training speech."""
    extra: Path | None = None
    """More transcribed speech, for the BAM alone."""
    logs: Path | None = None
    """Untranscribed speech, for the BAM alone."""
    lexicon: Path | None = None
    """Pronunciations. Without them, words are spelled by their letters."""
    lm: Path | None = None
    """An ARPA language model. By default, a trigram of the training text."""
    nbest: Annotated[int, POSITIVE] = LIST_SIZE
    """Hypotheses in each list."""
    first_pass: Annotated[FirstPassOptions, FLAT] = FirstPassOptions()
    training: Annotated[TrainingFlags, FLAT] = TrainingFlags()
    beams: Annotated[Beams, FLAT] = Beams()
    reading: Annotated[ReadOptions, FLAT] = ReadOptions()


@dataclass(frozen=True)
class Results:
    """Error rates on the test set in percent, and the seconds that each stage took."""

    first_pass_wer: float
    rescored_wer: float
    oracle_wer: float
    change_interval: tuple[float, float]
    """A 95% bootstrap interval for the rescored WER less the first pass's."""
    seconds: dict[str, float]


def run_experiment(
    experiment: Experiment, folder: Path, jobs: int | None = None, progress: Progress = silent
) -> Results:
    """Do every stage whose results the folder does not hold yet."""
    run = _Run(experiment, folder, jobs, progress)
    run.check()
    with exclusive(folder):
        e, ledger = experiment, Ledger(folder)
        lexicon = content_digest(e.lexicon), e.reading
        if e.lm:
            lm = content_digest(e.lm)
        else:
            lm = ledger.stage("lm", (run.transcribed.texts, lexicon), [OWN_LM], run.build_lm)
        inputs = run.train.stamp, lexicon, e.first_pass
        first_pass = ledger.stage("first-pass", inputs, [FIRST_PASS], run.train_first_pass)
        decoding = first_pass, lm, e.beams, run.dev.stamp
        calibration = ledger.stage("decode-dev", decoding, [FIRST_WEIGHTS], run.tune_first_pass)
        sources = run.transcribed.stamp, run.logs and (run.logs.stamp, lm, calibration)
        model = ledger.stage(
            "train", (first_pass, sources, e.training), [f"{MODEL}/{MANIFEST}"], run.train_model
        )
        weights = ledger.stage("tune", (decoding, model), [WEIGHTS], run.tune_model)
        tuned = decoding, calibration, model, weights
        testing = *tuned, e.nbest, run.test.stamp, run.references.texts
        ledger.stage("decode-test", testing, [*LISTS, DETAILS], run.decode_test)

        before, after = (evaluate(run.references, read_nbest(folder / name)) for name in LISTS)
        rates = before.best.rate, after.best.rate, before.oracle.rate
        results = Results(*rates, after.interval(before), ledger.seconds)
        write_report(folder)
        write_bytes(folder / RESULTS, json.dumps(asdict(results), indent=2).encode() + b"\n")
    return results


class _Run:
    """The inputs, all read before any work starts, and a method for each stage."""

    def __init__(
        self, experiment: Experiment, folder: Path, jobs: int | None, progress: Progress
    ) -> None:
        e = self.experiment = experiment
        self.folder, self.jobs, self.progress = folder, jobs, progress
        self.lexicon = read_lexicon(e.lexicon, e.reading.encoding) if e.lexicon else None
        self.lm = read_arpa(e.lm) if e.lm else None
        self.train, self.test = read_corpus(e.train, e.reading), read_corpus(e.test, e.reading)
        self.references = read_corpus(e.test, e.reading, measure=False)
        given = [self.train, self.test, *([read_corpus(e.dev, e.reading)] if e.dev else [])]
        for corpus in given:
            check_losses(corpus.skipped, len(corpus.skipped) + len(corpus.utterances))
        self.train, self.dev = (self.train, given[-1]) if e.dev else hold_out(self.train)
        self.transcribed, self.logs = self.train, None
        if e.extra:
            self.transcribed = merge([self.train, self._unseen(read_corpus(e.extra, e.reading))])
        if e.logs:
            self.logs = self._unseen(read_corpus(e.logs, e.reading, transcribed=False))

    def _unseen(self, corpus: Corpus) -> Corpus:
        """Added speech is often a whole collection, with the dev and test sets in it."""
        return without(corpus, merge([self.dev, self.test]))

    def check(self) -> None:
        rate = model_rate(self.train.utterances)
        for corpus in self.transcribed, self.dev, self.test:
            median = sorted(corpus.utterances, key=lambda u: u.rate)[len(corpus.utterances) // 2]
            require_bandwidth(median.audio, median.rate, rate)
        lm_words = self.lm.words if self.lm else None
        vocabulary = choose_vocabulary(
            self.transcribed.texts, self.lexicon, g2p=self.experiment.first_pass.g2p
        )
        findings = check_corpus(
            self.transcribed, vocabulary.covering(lm_words or ()), lm_words, listen=False
        )
        say("\n".join([f"Training speech: {findings.summary}", *map(str, findings.problems)]))

    def build_lm(self) -> None:
        lexicon = choose_vocabulary(self.transcribed.texts, self.lexicon).lexicon
        sentences = filter(None, (lexicon.encode(text)[0] for text in self.transcribed.texts))
        write_arpa(estimate(sentences, KneserNeyOptions()), self.folder / OWN_LM)

    def train_first_pass(self) -> None:
        options = self.experiment.first_pass
        trained, skips = train_first_pass(
            self.train, self.lexicon, options, jobs=self.jobs, progress=self.progress, note=say
        )
        record_skips(skips, self.folder, FIRST_PASS)
        trained.save(self.folder / FIRST_PASS)
        say(f"First pass: {trained.summary}")

    def tune_first_pass(self) -> None:
        def listed(decoded: Decoded, weights: Weights, size: int) -> NBest:
            return best_list(
                decoded.utterance.id, decoded.lattice, self._decoder.lexicon, weights, size
            )

        tune_on_lattices(self.dev, self._dev_lattices, listed, self.jobs).save(
            self.folder / FIRST_WEIGHTS
        )

    def train_model(self) -> None:
        options = plain(self.experiment.training)
        calibrated = Weights.load(self.folder / FIRST_WEIGHTS)
        if self.logs:
            # The mappers have the default calibration, so the threshold is put in its terms.
            threshold = Weights().confidences(
                calibrated.posteriors(np.array(options.min_confidence))
            )
            options = replace(options, min_confidence=round(float(threshold), 4))
        report = train_model(
            [self.transcribed], self._decoder.first_pass, self.folder / MODEL, options,
            logs=self.logs, lm=self._lm_path, jobs=self.jobs, progress=self.progress,
        )  # fmt: skip
        record_skips(report.skipped, self.folder, MODEL)
        say("BAM: {states:,} M-phones, {gaussians:,} Gaussians".format(**report.counters))

    def tune_model(self) -> None:
        rescorer = Rescorer(self.folder / MODEL)

        def listed(decoded: Decoded, weights: Weights, size: int) -> NBest:
            return rescorer.with_weights(weights).rescore_lattice(
                decoded, self._decoder.lexicon, size
            )

        tune_on_lattices(self.dev, self._dev_lattices, listed, self.jobs).save(
            self.folder / WEIGHTS
        )

    def decode_test(self) -> None:
        weights, e = Weights.load(self.folder / FIRST_WEIGHTS), self.experiment
        rescorer = Rescorer(self.folder / MODEL, Weights.load(self.folder / WEIGHTS))
        lexicon, skips = self._decoder.lexicon, list[Skip]()

        def finish(decoded: Decoded) -> tuple[NBest, NBest, Longs]:
            name, lattice = decoded.utterance.id, decoded.lattice
            rescored, best = rescorer.draw_list(
                name, decoded.frames, lattice, lexicon.words, e.nbest
            )
            hits = count_hits(rescorer.store, [lattice.route(best).path])
            return best_list(name, lattice, lexicon, weights, e.nbest), rescored, hits

        groups = speaker_groups(self.test.utterances)
        results = self._decoder.with_options(e.beams.under(weights)).map_groups(
            finish, groups, self.jobs
        )
        finished = sift(results, self.test, skips, "Decoding the test set", self.progress)
        *lists, hits = zip(*finished, strict=True)
        record_skips(skips, self.folder, LISTS[0])
        for name, own in zip(LISTS, lists, strict=True):
            write_nbest(own, self.folder / name)
        save_details(self.folder, self.references, np.sum(hits, axis=0))

    @property
    def _lm_path(self) -> Path:
        return self.experiment.lm or self.folder / OWN_LM

    @cached_property
    def _decoder(self) -> Decoder:
        lm = self.lm or read_arpa(self._lm_path)
        return Decoder(
            FirstPass.load(self.folder / FIRST_PASS), lm, self.experiment.beams.under(Weights())
        )

    @cached_property
    def _dev_lattices(self) -> list[Decoded]:
        groups, skips = speaker_groups(self.dev.utterances), list[Skip]()
        results = self._decoder.decode_groups(groups, self.jobs)
        lattices = list(sift(results, self.dev, skips, "Decoding the dev set", self.progress))
        record_skips(skips, self.folder, WEIGHTS)
        return lattices
