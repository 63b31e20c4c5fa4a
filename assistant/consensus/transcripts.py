"""Word-level voting, in which a worker's weight is the inverse of their error rate."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from alignment.language.spelling import fold, split_words
from assistant.consensus.answers import Answers, Consensus, numbered
from assistant.consensus.slots import line_up
from bam.arrays import Doubles, Longs, offsets_of, ranges
from bam.errors import InputError

GAP = 0
"""The vote for no word in a slot."""
MAX_WORDS = 5000
MAX_VOTERS = 50
"""Of a task with more transcripts, the most typical ones vote."""
PRIOR_WORDS = 300
"""Each worker begins with so many words at the crowd's error rate."""
ROUNDS = 3


@dataclass(frozen=True)
class Network:
    """Each task's grid of (transcripts, slots) votes, and the winner of each slot."""

    answers: Answers
    spellings: list[str]
    """By word id."""
    votes: Longs
    """The grids, end to end."""
    support: Doubles
    """Beside each vote, the share of its slot's weight that voted so."""
    vote_offsets: Longs
    winners: Longs
    winning_support: Doubles
    slot_offsets: Longs
    error_rates: Doubles
    """(W,)"""

    def grid(self, task: int) -> tuple[Longs, Doubles]:
        """The task's votes and their support. Row 0 holds the winners."""
        cells, slots = (
            slice(*at[task : task + 2]) for at in (self.vote_offsets, self.slot_offsets)
        )
        votes = np.append(self.winners[slots], self.votes[cells])
        support = np.append(self.winning_support[slots], self.support[cells])
        shape = (-1, slots.stop - slots.start) if len(votes) else (1, 0)
        return votes.reshape(shape), support.reshape(shape)

    def text(self, words: Longs) -> str:
        return " ".join([self.spellings[word] for word in words.tolist() if word != GAP])

    def consensus(self) -> Consensus:
        """A confidence is 1 less the dissent for each word: about the word accuracy to expect."""
        tasks = len(self.answers.tasks)
        task = np.repeat(np.arange(tasks), np.diff(self.slot_offsets))
        words = np.bincount(task, self.winners != GAP, tasks)
        dissent = np.bincount(task, 1 - self.winning_support, tasks)
        texts = [self.text(own) for own in np.split(self.winners, self.slot_offsets[1:-1])]
        confidences = np.maximum(words - dissent, 0) / np.maximum(words, 1)
        return Consensus(self.answers, texts, confidences, 1 - self.error_rates)


def merge_transcripts(answers: Answers, weighted: bool = True) -> Consensus:
    """One transcript a task, in lower case and without punctuation."""
    return vote(answers, weighted).consensus()


def vote(answers: Answers, weighted: bool = True) -> Network:
    """Line the transcripts up, then estimate the winners and the workers' error rates in turn."""
    spellings, words, lengths = _encode(answers)
    voters, counts = _typical_first(answers, words, lengths)
    words, lengths = words[ranges(offsets_of(lengths)[voters], lengths[voters])], lengths[voters]
    places, sizes = line_up(words, lengths, counts)

    task, slot_offsets = answers.task[voters], offsets_of(sizes)
    slot, worker = (
        ranges(slot_offsets[task], sizes[task]),
        answers.worker[voters].repeat(sizes[task]),
    )
    votes = np.full(len(slot), GAP)
    votes[offsets_of(sizes[task])[:-1].repeat(lengths) + places] = words
    keys, choice = np.unique(slot * len(spellings) + votes, return_inverse=True)
    choice_slot, choice_word = np.divmod(keys, len(spellings))
    firsts = choice_slot.searchsorted(np.arange(slot_offsets[-1]))
    checked = (counts[task] > 1).repeat(sizes[task])

    rates = np.full(len(answers.workers), 0.1)
    for _ in range(1 + ROUNDS * weighted):
        weights = np.bincount(choice, 1 / rates[worker])
        # The last of equal choices wins, which is the longest word: workers skip more than invent.
        leading = weights >= np.maximum.reduceat(weights, firsts)[choice_slot] * (1 - 1e-9)
        best = np.maximum.reduceat(leading * np.arange(len(keys)), firsts)
        wrong = choice != best[slot]
        rates = _error_rates(worker, wrong, checked & (wrong | (votes != GAP)), len(rates))
    # With one more unit of weight in each slot, a lone vote has about its worker's accuracy.
    shares = weights / (np.add.reduceat(weights, firsts) + 1)[choice_slot]
    return Network(
        answers, spellings, votes, shares[choice], offsets_of(counts * sizes),
        choice_word[best], shares[best], slot_offsets, rates,
    )  # fmt: skip


def _error_rates(worker: Longs, wrong: np.ndarray, counted: np.ndarray, workers: int) -> Doubles:
    errors, words = (np.bincount(worker, flags, workers) for flags in (wrong, counted))
    usual = (errors.sum() + 1) / (words.sum() + 10)
    return (errors + PRIOR_WORDS * usual) / (words + PRIOR_WORDS)


def _encode(answers: Answers) -> tuple[list[str], Longs, Longs]:
    """The spellings from the shortest up, all word ids end to end, and each transcript's length."""
    # Each distinct token is split into words once, and the rest is done on their numbers.
    texts = [text.lower().split() for text in answers.values]
    tokens, token = numbered([*chain.from_iterable(texts)])
    pieces = [split_words(text) for text in tokens]
    written, piece = numbered([*chain.from_iterable(pieces)])
    sizes = np.array([len(own) for own in pieces], int)
    said = piece[ranges(offsets_of(sizes)[token], sizes[token])]
    lengths = np.diff(offsets_of(sizes[token])[offsets_of([len(text) for text in texts])])
    if lengths.max() > MAX_WORDS:
        task = answers.tasks[answers.task[lengths.argmax()]]
        problem = f"A transcript of task {task!r} has over {MAX_WORDS:,} words"
        raise InputError(problem, "Cut the recording into shorter tasks", answers.path)

    uses = zip(np.bincount(said).tolist(), written, strict=True)
    commonest = {fold(word): word for _, word in sorted(uses)}
    spellings = ["", *sorted(sorted(commonest.values()), key=len)]
    numbers = {spelling: number for number, spelling in enumerate(spellings)}
    ids = np.array([numbers[commonest[fold(word)]] for word in written], np.int64)
    return spellings, ids[said], lengths


def _typical_first(answers: Answers, words: Longs, lengths: Longs) -> tuple[Longs, Longs]:
    """The transcripts that vote, by task and then by how many of their words most others have.

    Also returns their number in each task.
    """
    size, counts = words.max(initial=0) + 1, np.bincount(answers.task)
    keys = np.sort(np.arange(len(lengths)).repeat(lengths) * size + words)
    answer, word = np.divmod(keys[np.diff(keys, prepend=-1) > 0], size)
    task = answers.task[answer]
    _, kind, holders = np.unique(task * size + word, return_inverse=True, return_counts=True)
    typicality = np.bincount(answer, holders[kind] - counts[task] / 2, len(lengths))
    # Names break ties, so that the order of the rows does not matter.
    by_name = np.argsort(np.argsort(np.array(answers.workers, object)))[answers.worker]
    order = np.lexsort((by_name, -typicality, answers.task))
    kept = np.minimum(counts, MAX_VOTERS)
    return order[ranges(offsets_of(counts)[:-1], kept)], kept
