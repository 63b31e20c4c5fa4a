"""Letting the audio decide where workers disagree.

Each stretch where a worker differs from the vote is an edit. The first pass aligns the voted
transcript with each edit made, and the edits that gain more in sound than they lose in votes stay.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from alignment.aligning import Aligned, align_groups
from alignment.corpus.groups import speaker_groups
from alignment.corpus.utterance import Corpus
from alignment.first_pass import FirstPass
from alignment.language.vocabulary import Vocabulary
from alignment.search.forced import align_alternatives
from assistant.consensus.answers import Consensus
from assistant.consensus.speech import utterances_of
from assistant.consensus.transcripts import Network
from bam.arrays import Doubles, Longs
from bam.errors import Skip
from bam.parallel import ordered_map
from bam.progress import Progress, silent

ACOUSTIC_SCALE = 0.003
"""Of the acoustic log-likelihood, against the logarithm of the votes' shares."""
MAX_EDITS = 40


class Edit(NamedTuple):
    """`words` in place of the slots from `start` on."""

    start: int
    words: tuple[int, ...]
    loss: float
    """log(the winners' support / these words' support)"""

    @property
    def slots(self) -> slice:
        return slice(self.start, self.start + len(self.words))


def listen(
    network: Network,
    corpus: Corpus,
    first_pass: FirstPass,
    jobs: int | None = None,
    progress: Progress = silent,
) -> tuple[Consensus, list[Skip]]:
    """The consensus with the audio's help, and the tasks that keep their vote for lack of it.

    A task is an utterance's id. Confidences and qualities are those of the vote.
    """
    voted = network.consensus()
    tasks = {name: task for task, name in enumerate(network.answers.tasks)}
    texts = list(voted.values)
    utterances, skips = utterances_of(voted, corpus)
    # Workers' odd spellings need pronunciations, or they would all sound like noise.
    vocabulary = first_pass.vocabulary
    if vocabulary.new_words == "noise":
        vocabulary = replace(vocabulary, new_words="predict")
    lexicon = vocabulary.covering(text for u in utterances for text in _words(network, tasks[u.id]))
    first_pass = replace(first_pass, vocabulary=Vocabulary(lexicon))

    def settle(heard: Aligned | Skip) -> tuple[int, str] | Skip:
        if isinstance(heard, Skip):
            return heard
        task = tasks[heard.utterance.id]
        votes, support = network.grid(task)
        if not (edits := find_edits(votes, support)):
            return task, texts[task]
        versions = [votes[0], *(apply_edits(votes[0], [edit]) for edit in edits)]
        sentences = [lexicon.encode(network.text(words))[1] for words in versions]
        routes = align_alternatives(lexicon, sentences, first_pass.model, heard.frames)
        scores = np.array([route.am if route else np.nan for route in routes])
        return task, network.text(apply_edits(votes[0], worthwhile(edits, scores[1:] - scores[0])))

    aligned = align_groups(first_pass, speaker_groups(utterances), jobs)
    for done, result in enumerate(ordered_map(settle, aligned, jobs), 1):
        if isinstance(result, Skip):
            skips.append(result)
        else:
            texts[result[0]] = result[1]
        progress("listening", done, len(utterances))
    return replace(voted, values=texts), skips


def find_edits(votes: Longs, support: Doubles) -> list[Edit]:
    """The runs of slots, and the single slots, where a row differs from row 0. Closest first."""
    edits = set()
    for words, losses in zip(votes[1:], np.log(support[0] / support[1:]), strict=True):
        differs = words != votes[0]
        runs = np.flatnonzero(np.diff(differs, prepend=False, append=False)).reshape(-1, 2).tolist()
        for start, end in runs + [[at, at + 1] for at in np.flatnonzero(differs).tolist()]:
            edits.add(Edit(start, tuple(words[start:end].tolist()), losses[start:end].sum()))
    return sorted(edits, key=lambda edit: (edit.loss, edit))[:MAX_EDITS]


def worthwhile(edits: Sequence[Edit], acoustic_gains: Doubles) -> list[Edit]:
    """The edits that gain, best first. Of neighbours only the better: each was heard alone."""
    gains = ACOUSTIC_SCALE * acoustic_gains - [edit.loss for edit in edits]
    kept: list[Edit] = []
    for edit in (edits[i] for i in np.argsort(-gains) if gains[i] > 0):
        if all(edit.start > other.slots.stop or other.start > edit.slots.stop for other in kept):
            kept.append(edit)
    return kept


def apply_edits(words: Longs, edits: Iterable[Edit]) -> Longs:
    edited = words.copy()
    for edit in edits:
        edited[edit.slots] = edit.words
    return edited


def _words(network: Network, task: int) -> Iterator[str]:
    return map(network.text, network.grid(task)[0])
