"""Search graphs: C∘L∘W for a transcript and C∘det(L∘G) for decoding, built with OpenFst.

H is composed during the search, which reads each arc as its triphone's HMM. So a graph is a third
the size, and serves every acoustic model over the same lexicon.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import kaldifst
import numpy as np

from alignment.language.fst import Fst
from alignment.language.lexicon import UNKNOWN, Lexicon
from alignment.language.ngram import NGramModel
from alignment.language.transducers import (
    POSITIONS,
    alternatives_fst,
    first_auxiliary,
    grammar_fst,
    lexicon_fst,
)
from bam.arrays import Ints, Longs
from bam.errors import InputError
from bam.phones import SILENCE
from bam.simd import kernel


@dataclass(frozen=True)
class Graph:
    fst: Fst
    """From triphones to words. A state's epsilon arcs come first, then the rest, cheapest first."""
    triphones: Ints
    """(labels, 4) the left phone, phone, position and right phone of each input label."""
    depths: np.ndarray
    """(S,) the longest run of epsilon arcs into each state; -1 where no such arc leaves it."""


def transcript_graphs(lexicon: Lexicon, transcripts: Sequence[Ints]) -> Iterator[Graph]:
    """C∘L∘W for each sequence of word ids."""
    spelling = _spelling(lexicon, transcripts)
    for words in transcripts:
        transcript = kaldifst.make_linear_acceptor((words + 1).tolist())
        yield _with_context(kaldifst.compose(spelling, transcript, connect=False), [])


def alternatives_graph(lexicon: Lexicon, sentences: Sequence[Ints]) -> Graph:
    """C∘L∘W for any one of `sentences`, which share what they have in common."""
    alternatives = alternatives_fst(sentences).to_openfst("ilabel")
    kaldifst.minimize(alternatives)
    spelling = _spelling(lexicon, sentences)
    return _with_context(kaldifst.compose(spelling, alternatives, connect=False), [])


def _spelling(lexicon: Lexicon, sentences: Sequence[Ints]) -> kaldifst.StdVectorFst:
    words = np.unique(np.concatenate([[UNKNOWN], *sentences]))
    return lexicon_fst(lexicon, words, for_grammar=False).to_openfst("olabel")


def decoding_graph(lexicon: Lexicon, lm: NGramModel) -> Graph:
    """C∘det(L∘G), over the words that are in both the lexicon and the language model."""
    ids = lexicon.ids(lm.words)
    automaton = lm.automaton(np.where(ids == UNKNOWN, -1, ids).astype(np.int32))
    if not len(automaton.label):
        raise InputError(
            "The language model has no word that the lexicon has",
            "Use a language model of the language and spelling that the first pass was trained on",
        )
    spelling = lexicon_fst(lexicon, np.unique(automaton.label), for_grammar=True)
    grammar = grammar_fst(automaton, lexicon).to_openfst("ilabel")
    phrases = kaldifst.compose(spelling.to_openfst("olabel"), grammar, connect=False)
    # Determinising shares the words' beginnings, and brings each cost forward to the first phone
    # that implies it. Minimising would take twice as long again, to save a tenth of the states.
    kaldifst.determinize_star(phrases, use_log=True)
    auxiliaries = range(first_auxiliary(lexicon), spelling.arcs["input"].max() + 1)
    return _with_context(phrases, list(auxiliaries))


def _with_context(phones: kaldifst.StdVectorFst, auxiliaries: list[int]) -> Graph:
    composed, meanings = kaldifst.compose_context(auxiliaries, 3, 1, phones)
    fst = Fst.from_openfst(composed)
    sounds = np.array([len(meaning) == 3 for meaning in meanings])
    triples = chain.from_iterable(meaning for meaning in meanings if len(meaning) == 3)
    labels = np.fromiter(chain((0, 0, 0), triples), np.int32).reshape(-1, 3)
    phone, position = np.divmod(labels - 1, POSITIONS)
    phone[labels == 0] = SILENCE  # what lies beyond the ends of an utterance
    triphones = np.column_stack((phone[:, 0], phone[:, 1], position[:, 1], phone[:, 2]))
    depths = np.zeros(len(fst.finals), np.int16)
    _arrange(fst.offsets, fst.arcs, np.cumsum(sounds) * sounds, depths)
    return Graph(fst, triphones, depths)


@kernel
def _arrange(offsets: Longs, arcs: np.ndarray, labels: Longs, depths: np.ndarray) -> None:
    """Relabel the inputs, sort each state's arcs, and find the depths."""
    for state in range(len(depths)):
        for i in range(offsets[state], offsets[state + 1]):
            arc = arcs[i]
            label, output, cost, target = labels[arc.input], arc.output, arc.cost, arc.target
            j = i
            while (
                j > offsets[state] and arcs[j - 1].input and (not label or arcs[j - 1].cost > cost)
            ):
                arcs[j] = arcs[j - 1]
                j -= 1
            arc = arcs[j]
            arc.input, arc.output, arc.cost, arc.target = label, output, cost, target
    settled = False
    while not settled:
        settled = True
        for state in range(len(depths)):
            for arc in arcs[offsets[state] : offsets[state + 1]]:
                if arc.input:
                    break
                if depths[arc.target] <= depths[state]:
                    depths[arc.target], settled = depths[state] + 1, False
    for state in range(len(depths)):
        if offsets[state] == offsets[state + 1] or arcs[offsets[state]].input:
            depths[state] = -1
