"""Search graphs: C∘L∘W for a transcript and C∘det(L∘G) for decoding, built with OpenFst.

H is composed during the search, which reads each arc as its triphone's HMM. So a graph is a third
the size, and serves every acoustic model over the same lexicon.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import kaldifst
import numpy as np

from alignment.language.fst import Fst
from alignment.language.homophones import share_pauses
from alignment.language.lexicon import UNKNOWN, Lexicon
from alignment.language.models import LanguageModel
from alignment.language.transducers import (
    BREAK,
    POSITIONS,
    alternatives_fst,
    first_auxiliary,
    grammar_fst,
    lexicon_fst,
    tag_labels,
)
from alignment.search.graph_cache import Composed, remembered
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
        yield _spelled(spelling, transcript)


def alternatives_graph(lexicon: Lexicon, sentences: Sequence[Ints]) -> Graph:
    """C∘L∘W for any one of `sentences`, which share what they have in common."""
    alternatives = alternatives_fst(sentences).to_openfst("ilabel")
    kaldifst.minimize(alternatives)
    return _spelled(_spelling(lexicon, sentences), alternatives)


def _spelled(spelling: kaldifst.StdVectorFst, words: kaldifst.StdVectorFst) -> Graph:
    return arranged(*_with_context(kaldifst.compose(spelling, words, connect=False), [])[:2])


def _spelling(lexicon: Lexicon, sentences: Sequence[Ints]) -> kaldifst.StdVectorFst:
    words = np.unique(np.concatenate([[UNKNOWN], *sentences]))
    return lexicon_fst(lexicon, words, for_grammar=False).to_openfst("olabel")


def decoding_graph(lexicon: Lexicon, lm: LanguageModel) -> Graph:
    """C∘det(L∘G), over the words that are in both the lexicon and the language model."""
    return arranged(*compose_grammar(lexicon, lm)[:2])


def compose_grammar(
    lexicon: Lexicon, lm: LanguageModel, tags: Sequence[str] = (), *, private: bool = False
) -> tuple[Fst, Ints, Longs]:
    """The transducer and triphones of a decoding graph, before it is `arranged`.

    Also says for each arc which of `tags` is to be filled in there, or -1. Other tags are dropped.
    What is `private` never reaches the disk.
    """
    ids, size = lexicon.ids(lm.words), len(lexicon.words)
    ids[ids == UNKNOWN] = -1
    for k, tag in enumerate(tags):
        ids[lm.words.index(tag)] = size + 1 + k
    automaton = lm.automaton(ids)
    if not len(automaton.label):
        raise InputError(
            "The language model has no word that the lexicon has",
            "Use a language model of the language and spelling that the first pass was trained on",
        )
    words = np.unique(np.append(automaton.label[automaton.label < size], UNKNOWN))
    lexicon = share_pauses(lexicon, words, automaton)
    spelling = lexicon_fst(lexicon, words, for_grammar=True, tags=len(tags))
    grammar = grammar_fst(automaton, lexicon)

    def compose() -> Composed:
        operands = spelling.to_openfst("olabel"), grammar.to_openfst("ilabel")
        phrases = kaldifst.compose(*operands, connect=False)
        # Determinising shares the words' beginnings, and brings each cost forward to the first
        # phone that implies it. Minimising would take twice as long again, to save a tenth.
        kaldifst.determinize_star(phrases, use_log=True)
        auxiliaries = range(first_auxiliary(lexicon), spelling.arcs["input"].max() + 1)
        return _with_context(phrases, list(auxiliaries))

    fst, triphones, marks = compose() if private else remembered(compose, spelling, grammar)
    fills = np.full(len(marks), -1)
    for k, label in enumerate(tag_labels(lexicon, len(tags))[1]):
        fills[marks == label] = k
    fst.arcs["output"][fst.arcs["output"] > size] = 0
    return fst, triphones, fills


def _with_context(phones: kaldifst.StdVectorFst, auxiliaries: list[int]) -> Composed:
    """C∘phones, the triphone of each of its input labels, and each arc's auxiliary label or 0."""
    composed, meanings = kaldifst.compose_context(auxiliaries, 3, 1, phones)
    fst = Fst.from_openfst(composed)
    sounds = np.array([len(meaning) == 3 and meaning[1] != BREAK for meaning in meanings])
    triples = chain.from_iterable(compress(meanings, sounds))
    labels = np.fromiter(chain((0, 0, 0), triples), np.int32).reshape(-1, 3)
    phone, position = np.divmod(labels - 1, POSITIONS)
    phone[labels == 0] = SILENCE  # what lies beyond the ends of an utterance
    triphones = np.column_stack((phone[:, 0], phone[:, 1], position[:, 1], phone[:, 2]))
    inputs = fst.arcs["input"]
    marks = np.array([-m[0] if len(m) == 1 else 0 for m in meanings], np.int32)[inputs]
    inputs[:] = (np.cumsum(sounds) * sounds)[inputs]
    return fst, triphones, marks


def arranged(fst: Fst, triphones: Ints, depths: np.ndarray | None = None) -> Graph:
    """Sort the arcs in place, and find the depths. None is to be less than that given."""
    depths = np.zeros(len(fst.finals), np.int16) if depths is None else depths
    _arrange(fst.offsets, fst.arcs, depths)
    return Graph(fst, triphones, depths)


@kernel
def _arrange(offsets: Longs, arcs: np.ndarray, depths: np.ndarray) -> None:
    for state in range(len(depths)):
        for i in range(offsets[state], offsets[state + 1]):
            arc = arcs[i]
            label, output, cost, target = arc.input, arc.output, arc.cost, arc.target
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
