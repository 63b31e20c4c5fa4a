"""Word classes, such as a user's contacts, as small graphs that a carrier's tags lead into."""

from collections.abc import Buffer
from dataclasses import dataclass
from typing import Self

import numpy as np

from alignment.first_pass import FirstPass
from alignment.language.fst import ARC, Fst, arcs
from alignment.language.lexicon import UNKNOWN
from alignment.language.models import LanguageModel
from alignment.search.graph import Graph, arranged, compose_grammar
from alignment.search.joins import open_joins
from bam.packing import pack, unpack
from bam.storage import Location

VERSION = 1
ENTRY_DEPTH = 96
"""Epsilon arcs from a class's start are followed after all those of its carrier."""


@dataclass(frozen=True)
class Filler:
    """A list or sub-model, compiled for one first pass. Paths end in its graph's last state."""

    first_pass_digest: str
    words: tuple[str, ...]
    """By the ids on its arcs, as the list or sub-model spells them."""
    graph: Graph
    senones: np.ndarray
    """Of the graph's triphones. Finding them would be most of the cost of filling a class."""

    def to_bytes(self) -> bytes:
        fst, graph = self.graph.fst, self.graph
        return pack("word class", VERSION, {
            "first_pass_digest": self.first_pass_digest, "words": self.words, "start": fst.start,
            "offsets": fst.offsets, "arcs": fst.arcs.view(np.int32),
            "triphones": graph.triphones.astype(np.int16), "depths": graph.depths,
            "senones": self.senones,
        })  # fmt: skip

    @classmethod
    def from_bytes(cls, data: Buffer, origin: Location = "A word class") -> Self:
        f = unpack("word class", VERSION, data, origin)
        never = np.full(len(f["depths"]), np.inf, np.float32)
        fst = Fst(f["start"], f["offsets"], f["arcs"].view(ARC), never)
        graph = Graph(fst, f["triphones"].astype(np.int32), f["depths"])
        return cls(f["first_pass_digest"], tuple(f["words"]), graph, f["senones"])


def compile_filler(first_pass: FirstPass, source: LanguageModel) -> Filler:
    """Words that the lexicon lacks get predicted pronunciations."""
    lexicon = first_pass.guessing_vocabulary.covering(source.words)
    fst, triphones, _ = compose_grammar(lexicon, source, private=True)
    ends, sink = np.flatnonzero(fst.finals < np.inf), len(fst.finals)
    exits = arcs(ends, sink, 0, 0, fst.finals[ends])
    fst = Fst.build(fst.start, np.full(sink + 1, np.inf, np.float32), fst.listed(), exits)
    fst, triphones = open_joins(fst, triphones, first_pass, np.array([fst.start]), np.array([sink]))
    depths = np.zeros(sink + 1, np.int16)
    depths[fst.start] = ENTRY_DEPTH
    graph = arranged(fst, triphones, depths)
    silent = (fst.arcs["target"] == sink) & (depths[fst.listed()[0]] >= ENTRY_DEPTH)
    fst.arcs["cost"][silent] = np.inf
    spellings = dict(zip(lexicon.ids(source.words).tolist(), source.words, strict=True))
    spellings.pop(UNKNOWN, None)
    labels = np.zeros(len(lexicon.words) + 1, np.int32)
    labels[np.array(list(spellings)) + 1] = 1 + np.arange(len(spellings))
    fst.arcs["output"] = labels[fst.arcs["output"]]
    senones = first_pass.model.tree.senones(triphones).astype(np.uint16)
    return Filler(first_pass.digest, tuple(spellings.values()), graph, senones)
