"""The lexicon L, the grammar G and the transcript W.

Word `w` has the label `w + 1`. Phone `p` at a position in its word has `4p + position + 1`, and
the labels past the phones are auxiliary: they keep L∘G determinisable, and make no sound.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from alignment.language.fst import Fst, arcs
from alignment.language.lexicon import UNKNOWN, Lexicon
from alignment.language.ngram import Automaton
from bam.arrays import Ints, Longs, offsets_of, ranges
from bam.phones import SILENCE, Position

POSITIONS = len(Position)
BREAK = POSITIONS * SILENCE + Position.BEGIN + 1
"""The label of a phone that takes no time, and that its neighbours see as silence."""


def first_auxiliary(lexicon: Lexicon) -> int:
    return POSITIONS * len(lexicon.phones) + 1


def positions_in(lengths: Longs) -> Ints:
    """The `Position` of each phone of consecutive pronunciations."""
    offsets = offsets_of(lengths)
    positions = np.full(offsets[-1], Position.INSIDE, np.int32)
    positions[offsets[:-1]], positions[offsets[1:] - 1] = Position.BEGIN, Position.END
    positions[offsets[:-1][lengths == 1]] = Position.SINGLE
    return positions


def tag_labels(lexicon: Lexicon, tags: int) -> tuple[Longs, Longs]:
    """The auxiliary labels that begin each class tag, and that mark where its words belong."""
    first = first_auxiliary(lexicon) + 2
    return first + np.arange(tags), first + tags + np.arange(tags)


def lexicon_fst(lexicon: Lexicon, words: Ints, *, for_grammar: bool, tags: int = 0) -> Fst:
    """L for the distinct `words`. Silence may come before, between and after them.

    G may also have some class tags, whose ids follow the lexicon's words and the back-off symbol.
    """
    variants = lexicon.word_offsets[words + 1] - lexicon.word_offsets[words]
    kept = ranges(lexicon.word_offsets[words], variants)
    lengths = lexicon.phone_offsets[kept + 1] - lexicon.phone_offsets[kept]
    phones = lexicon.phone_ids[ranges(lexicon.phone_offsets[kept], lengths)]
    labels = POSITIONS * phones + positions_in(lengths) + 1
    back_off, no_pause, homophone = first_auxiliary(lexicon) + np.array([0, 1, 2 + 2 * tags])
    if for_grammar:
        marks = _mark_homophones(labels, offsets_of(lengths))
        labels = np.insert(labels, np.cumsum(lengths)[marks >= 0], homophone + marks[marks >= 0])
        lengths = lengths + (marks >= 0)

    # Words that are as likely to be followed by a pause end in one state, and so does silence.
    pauses, ends = np.unique(lexicon.pauses[np.append(UNKNOWN, words)], return_inverse=True)
    after_word, after_silence = np.arange(len(pauses)), ends[0]
    before_word = len(pauses)

    # Arc i of the chains leads to a new state, unless it is the last of its pronunciation.
    offsets = offsets_of(lengths)
    firsts, lasts = offsets[:-1], offsets[1:] - 1
    targets = before_word + 1 + np.arange(len(labels)) - np.repeat(np.arange(len(kept)), lengths)
    sources, outputs, costs = targets - 1, np.zeros(len(labels)), np.zeros(len(labels))
    sources[firsts], targets[lasts] = before_word, np.repeat(ends[1:], variants)
    outputs[firsts], costs[firsts] = np.repeat(words + 1, variants), -lexicon.log_probs[kept]
    silence = POSITIONS * SILENCE + Position.SINGLE + 1
    states = before_word + 1 + len(labels) - len(kept)
    finals = np.full(states + 3 * tags, np.inf, np.float32)
    finals[before_word] = 0
    parts = [
        arcs(sources, targets, labels, outputs, costs),
        arcs(after_word, after_silence, silence, 0, -np.log(pauses)),
        arcs(after_word, before_word, no_pause * for_grammar, 0, -np.log1p(-pauses)),
    ]
    if for_grammar:
        parts.append(arcs(before_word, before_word, back_off, len(lexicon.words) + 1, 0))
    for k, (begin, fill) in enumerate(zip(*tag_labels(lexicon, tags), strict=True)):
        # Two breaks fill C's memory, so what follows the tag is the same whatever led to it.
        stops = [before_word, *range(states + 3 * k, states + 3 * k + 3), before_word]
        inputs, output = [begin, BREAK, BREAK, fill], len(lexicon.words) + 2 + k
        parts.append(arcs(stops[:-1], stops[1:], inputs, [output, 0, 0, 0], 0))
    return Fst.build(after_silence, finals, *parts)


def _mark_homophones(labels: Longs, offsets: Longs) -> Longs:
    """Number the pronunciations that sound alike from 0; -1 for those that stand alone."""
    raw, cuts = labels.tobytes(), (offsets * labels.itemsize).tolist()
    alike: dict[bytes, list[int]] = {}
    for number in range(len(cuts) - 1):
        alike.setdefault(raw[cuts[number] : cuts[number + 1]], []).append(number)
    marks = np.full(len(cuts) - 1, -1)
    for numbers in alike.values():
        if len(numbers) > 1:
            marks[numbers] = range(len(numbers))
    return marks


def grammar_fst(automaton: Automaton, lexicon: Lexicon) -> Fst:
    """G, for an automaton whose labels are word ids."""
    a, backing = automaton, np.flatnonzero(automaton.backoff >= 0)
    return Fst.build(
        a.start,
        a.final_cost,
        arcs(a.source, a.target, a.label + 1, a.label + 1, a.cost),
        arcs(backing, a.backoff[backing], len(lexicon.words) + 1, 0, a.backoff_cost[backing]),
    )


def alternatives_fst(sentences: Sequence[Ints]) -> Fst:
    """W for any one of several sequences of word ids: the tree of their beginnings."""
    children: dict[tuple[int, int], int] = {}
    ends = []
    for sentence in sentences:
        state = 0
        for word in sentence.tolist():
            state = children.setdefault((state, word), len(children) + 1)
        ends.append(state)
    finals = np.full(len(children) + 1, np.inf, np.float32)
    finals[ends] = 0
    sources, words = np.fromiter(chain.from_iterable(children), np.int64).reshape(-1, 2).T
    return Fst.build(0, finals, arcs(sources, np.arange(1, len(finals)), words + 1, words + 1, 0))
