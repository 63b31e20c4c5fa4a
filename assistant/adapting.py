"""Learning every speaker's voice from a corpus or a log, and publishing what passes the test."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from pathlib import Path

import numpy as np

from alignment.adaptation.learning import MAX_FRAMES, Sample, learn_profile
from alignment.adaptation.profile import Method, Profile
from alignment.corpus.audio import read_audio
from alignment.corpus.groups import speaker_groups
from alignment.corpus.utterance import Corpus, Utterance
from alignment.decoding import Decoder
from alignment.features.mfcc import FRAME_RATE
from alignment.first_pass import FirstPass
from alignment.language.models import LanguageModel
from assistant.user_store import PROFILE, UserStore
from bam.errors import InputError, Skip
from bam.nbest import NBest
from bam.parallel import ordered_map
from bam.progress import Progress, silent
from bam.storage import is_remote
from serving.transcription import transcribe


@dataclass(frozen=True)
class Outcome:
    """What became of one user."""

    user: str
    utterances: int
    transcribed: int
    seconds: float
    method: Method | None = None
    """The one that was published, or else the best that was tried."""
    gain: float | None = None
    """Its held-out log-likelihood a frame, less that of the present profile or of none. None if
    there was too little new speech to test on."""
    published: bool = False
    skipped: tuple[Skip, ...] = ()


def join_corpora(corpora: Sequence[Corpus]) -> Corpus:
    """Unlike `merge`, this renames nothing, since recognitions and profiles go by ids."""
    utterances: dict[str, Utterance] = {}
    for utterance in chain.from_iterable(corpus.utterances for corpus in corpora):
        if utterances.setdefault(utterance.id, utterance) != utterance:
            problem = f"The id {utterance.id!r} is in two of the corpora"
            raise InputError(problem, "Adapt from one at a time", utterance.audio)
    return Corpus.of(chain(utterances.values(), *(corpus.skipped for corpus in corpora)))


def adapt_users(
    first_pass: FirstPass,
    corpus: Corpus,
    store: UserStore,
    recognitions: Iterable[NBest] = (),
    lm: LanguageModel | None = None,
    method: Method | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Iterator[Outcome]:
    """Learn a profile for each speaker, and publish it if it wins on their held-out speech.

    An utterance without a transcript takes the words and confidences of its list in
    `recognitions`, or else is decoded with `lm`. Ids give the order of time.
    """
    speakers = defaultdict(list)
    for utterance in corpus.utterances:
        speakers[utterance.speaker].append(utterance)
    voices = [_latest(speakers[name]) for name in sorted(speakers)]
    lists: dict[str, NBest | Skip] = {nbest.id: nbest for nbest in recognitions}
    unheard = [u for voice in voices for u in voice if not u.text and u.id not in lists]
    if unheard and lm:
        results = transcribe(Decoder(first_pass, lm), speaker_groups(unheard), size=1, jobs=jobs)
        for done, result in enumerate(results, 1):
            lists[result.id] = result
            progress("Decoding", done, len(unheard))
    elif 2 * len(unheard) > sum(map(len, voices)):
        problem = f"{len(unheard):,} utterances, such as {unheard[0].id}, have no text"
        raise InputError(problem, "Give their recognitions with --nbest, or decode them with --lm")

    def adapt(voice: Sequence[Utterance]) -> Outcome:
        return _adapt(first_pass, voice, lists, store, method)

    for done, outcome in enumerate(ordered_map(adapt, voices, jobs), 1):
        progress("Adapting", done, len(voices))
        yield outcome


def _latest(utterances: Sequence[Utterance]) -> Sequence[Utterance]:
    """Those that learning would use, so that no others are read or decoded."""
    later = accumulate((u.seconds for u in utterances[:0:-1]), initial=0.0)
    return utterances[-sum(seconds < MAX_FRAMES / FRAME_RATE for seconds in later) :]


def _adapt(
    first_pass: FirstPass,
    voice: Sequence[Utterance],
    lists: Mapping[str, NBest | Skip],
    store: UserStore,
    method: Method | None,
) -> Outcome:
    user, results = voice[0].speaker, [_sample(first_pass, u, lists.get(u.id)) for u in voice]
    samples = [result for result in results if isinstance(result, Sample)]
    outcome = Outcome(
        user,
        utterances=len(samples),
        transcribed=sum(sample.confidences is None for sample in samples),
        seconds=sum(len(sample.cepstra) for sample in samples) / FRAME_RATE,
        skipped=tuple(result for result in results if isinstance(result, Skip)),
    )
    present = store.profile(user)
    if present is None or present.first_pass_digest != first_pass.digest:
        present = Profile.of_nobody(first_pass)
    if np.isin([sample.key for sample in samples], present.heard).all():
        return outcome
    verdict = learn_profile(first_pass, samples, present, method)
    if not verdict.gains:
        return outcome
    if verdict.profile is None:
        best = max(verdict.gains, key=verdict.gains.__getitem__)
        return replace(outcome, method=best, gain=verdict.gains[best])
    store.write(user, PROFILE, verdict.profile.to_bytes())
    # A deletion removes the audio before the profile, so one of the two sides sees the other.
    if deleted := _is_gone(next(u for u in voice if u.id == samples[0].id)):
        store.remove(user, PROFILE)
    best = verdict.profile.method
    return replace(outcome, method=best, gain=verdict.gains[best], published=not deleted)


def _is_gone(utterance: Utterance) -> bool:
    return not (utterance.command or is_remote(utterance.audio) or Path(utterance.audio).exists())


def _sample(
    first_pass: FirstPass, utterance: Utterance, heard: NBest | Skip | None
) -> Sample | Skip:
    if utterance.text:
        text, confidences = utterance.text, None
    elif isinstance(heard, NBest) and heard.text:
        overall = 1.0 if heard.confidence is None else heard.confidence
        each = heard.word_confidences or [overall] * len(heard.text.split())
        text, confidences = heard.text, np.clip(each, 0, 1).tolist()
    elif isinstance(heard, Skip):
        return heard
    else:
        return Skip(utterance.id, "It has neither a transcript nor any recognised words.")
    try:
        samples = read_audio(utterance, first_pass.mfcc.rate)
    except InputError as error:
        return Skip(utterance.id, str(error))
    return Sample(utterance.id, first_pass.mfcc(samples), text, confidences)
