"""Everything that is wrong with a corpus, a lexicon and a language model, found before training."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from alignment.corpus.audio import model_rate, read_audio, require_bandwidth
from alignment.corpus.reading import group_skips
from alignment.corpus.utterance import Corpus, Utterance
from alignment.language.lexicon import UNKNOWN, Lexicon
from alignment.language.spelling import is_tag
from bam.arrays import Longs
from bam.errors import InputError, Skip
from bam.parallel import ordered_map
from bam.phones import FIRST_SPEECH_PHONE
from bam.progress import Progress, silent

RARE_PHONE_COUNT = 10
"""A phone that is heard fewer times than this gets a poor model."""
_EXAMPLES = 5


@dataclass(frozen=True)
class Problem:
    description: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.description}. {self.remedy}."


@dataclass(frozen=True)
class Findings:
    """The figures describe the utterances that can be used."""

    utterances: int
    hours: float
    speakers: int
    sample_rates: dict[int, int]
    """Utterances at each rate."""
    skipped: tuple[Skip, ...]
    words: int
    unknown_words: dict[str, int]
    """How often each word that the lexicon lacks is said, the commonest first."""
    rare_phones: dict[str, int]
    """How often each rare phone is said, the rarest first."""
    missing_from_lexicon: tuple[str, ...]
    """Words of the language model that have no pronunciation."""
    missing_from_lm: dict[str, int]
    """How often each word is said that the lexicon has and the language model lacks."""

    @property
    def summary(self) -> str:
        rates = ", ".join(
            f"{count:,} at {rate / 1000:g} kHz" for rate, count in self.sample_rates.items()
        )
        return (
            f"{self.hours:.2f} hours, {self.speakers:,} speakers, {self.words:,} words, "
            f"{self.utterances:,} utterances ({rates or 'none can be used'})"
        )

    @property
    def problems(self) -> list[Problem]:
        """What deserves attention, each with its remedy."""
        return [*self._skip_problems(), *self._word_problems()]

    def _skip_problems(self) -> Iterator[Problem]:
        for skips in group_skips(self.skipped):
            problem, _, remedy = skips[0].reason.rstrip(".").rpartition(". ")
            yield Problem(f"Skipped {_sample([s.id for s in skips])}. {problem}", remedy)

    def _word_problems(self) -> Iterator[Problem]:
        if self.unknown_words:
            yield unknown_problem(self.unknown_words, self.words)
        if self.rare_phones:
            yield Problem(
                f"Phones said fewer than {RARE_PHONE_COUNT} times:"
                f" {_sample(_counted(self.rare_phones))}",
                "Correct any typing errors; replace the rest by commoner phones, or add speech",
            )
        if self.missing_from_lexicon:
            yield Problem(
                "Words of the language model that the lexicon lacks cannot be recognised:"
                f" {_sample(self.missing_from_lexicon)}",
                "Add them to the lexicon, or predict their pronunciations with --g2p",
            )
        if self.missing_from_lm:
            yield Problem(
                "Words of the transcripts that the language model lacks cannot be recognised:"
                f" {_sample(_counted(self.missing_from_lm))}",
                "If they matter, build the language model from text that has them",
            )


def check_corpus(
    corpus: Corpus,
    lexicon: Lexicon,
    lm_words: Sequence[str] | None = None,
    *,
    listen: bool = True,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Findings:
    """Examine a measured corpus. Only with `listen` is its audio decoded, which finds damage."""
    rate = model_rate(corpus.utterances)
    examined: list[Utterance | Skip] = []
    examine = partial(_examine, rate=rate, listen=listen)
    for item in ordered_map(examine, corpus.utterances, jobs if listen else 1):
        examined.append(item)
        progress("Checking audio", len(examined), len(corpus.utterances))
    checked = Corpus.of([*examined, *corpus.skipped])
    usable = checked.utterances

    said = count_words(checked.texts, lexicon)
    ids = lexicon.ids(said)
    word_counts = np.bincount(ids, list(said.values()), len(lexicon.words)).astype(np.int64)
    lacking, unmodelled = _compare(lexicon, lm_words, word_counts)
    return Findings(
        utterances=len(usable),
        hours=sum(utterance.seconds for utterance in usable) / 3600,
        speakers=len({utterance.speaker for utterance in usable}),
        sample_rates=dict(Counter(utterance.rate for utterance in usable).most_common()),
        skipped=checked.skipped,
        words=said.total(),
        unknown_words=unknown_words(said, lexicon),
        rare_phones=_rare_phones(lexicon, word_counts) if said else {},
        missing_from_lexicon=lacking,
        missing_from_lm=unmodelled,
    )


def count_words(texts: Iterable[str], lexicon: Lexicon) -> Counter[str]:
    return Counter(word for text in texts for word in lexicon.encode(text)[0])


def unknown_words(said: Counter[str], lexicon: Lexicon) -> dict[str, int]:
    """The counts of the words that the lexicon lacks, the commonest first."""
    ids = dict(zip(said, lexicon.ids(said).tolist(), strict=True))
    return {word: count for word, count in said.most_common() if ids[word] == UNKNOWN}


def unknown_problem(unknown: dict[str, int], running_words: int) -> Problem:
    return Problem(
        f"{sum(unknown.values()) / running_words:.1%} of the running words are not in the lexicon,"
        f" and count as noise: {_sample(_counted(unknown))}",
        "Add them to the lexicon, or predict their pronunciations with --g2p",
    )


def _examine(utterance: Utterance, rate: int, listen: bool) -> Utterance | Skip:
    try:
        require_bandwidth(utterance.audio, utterance.rate, rate)
        if listen:
            read_audio(utterance, utterance.rate)
    except InputError as error:
        return Skip(utterance.id, str(error))
    return utterance


def _rare_phones(lexicon: Lexicon, word_counts: Longs) -> dict[str, int]:
    """A word's count is shared equally among its pronunciations."""
    variants = np.diff(lexicon.word_offsets)
    shares = np.repeat(np.repeat(word_counts / variants, variants), np.diff(lexicon.phone_offsets))
    counts = np.bincount(lexicon.phone_ids, shares, len(lexicon.phones)).round()
    return {
        lexicon.phones[phone]: int(counts[phone])
        for phone in np.argsort(counts, kind="stable")
        if phone >= FIRST_SPEECH_PHONE and counts[phone] < RARE_PHONE_COUNT
    }


def _compare(
    lexicon: Lexicon, lm_words: Sequence[str] | None, word_counts: Longs
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The language model's words without a pronunciation, and the spoken words that it lacks."""
    if lm_words is None:
        return (), {}
    ids = lexicon.ids(lm_words)
    lacking = (lm_words[index] for index in np.flatnonzero(ids == UNKNOWN).tolist())
    unmodelled = np.setdiff1d(np.flatnonzero(word_counts), [UNKNOWN, *ids])
    counts = Counter({lexicon.words[word]: int(word_counts[word]) for word in unmodelled})
    return tuple(word for word in lacking if not is_tag(word)), dict(counts.most_common())


def _counted(counts: dict[str, int]) -> list[str]:
    return [f"{name} ({count:,})" for name, count in counts.items()]


def _sample(names: Sequence[str]) -> str:
    more = f" and {len(names) - _EXAMPLES:,} more" if len(names) > _EXAMPLES else ""
    return ", ".join(names[:_EXAMPLES]) + more
