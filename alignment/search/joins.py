"""Phones at the edge of a word class, whose neighbour lies in another graph.

Such a phone gets an HMM for every neighbour that would make a difference, and the speech picks one.
"""

import numpy as np

from alignment.first_pass import FirstPass
from alignment.language.fst import Fst
from alignment.tree import LEFT, RIGHT
from bam.arrays import Flags, Ints, Longs, offsets_of, ranges


def open_joins(
    fst: Fst, triphones: Ints, first_pass: FirstPass, entries: Longs, exits: Longs
) -> tuple[Fst, Ints]:
    """Allow any phone before those that follow `entries`, and after those that lead to `exits`."""
    for side, states in (LEFT, entries), (RIGHT, exits):
        sources, table = fst.listed()
        near, far = (sources, table["target"]) if side == LEFT else (table["target"], sources)
        silent = table["input"] == 0
        edge = ~silent & _closure(len(fst.finals), states, near[silent], far[silent])[near]
        labels, own = np.unique(table["input"][edge], return_inverse=True)
        variants, counts = _variants(triphones[labels], side, first_pass)
        added = np.repeat(table[edge], counts[own])
        added["input"] = len(triphones) + ranges(offsets_of(counts)[own], counts[own])
        parts = (sources[~edge], table[~edge]), (np.repeat(sources[edge], counts[own]), added)
        fst, triphones = Fst.build(fst.start, fst.finals, *parts), np.vstack((triphones, variants))
    return fst, triphones


def _closure(size: int, states: Longs, sources: Longs, targets: Longs) -> Flags:
    reached = np.zeros(size, bool)
    while len(states):
        reached[states] = True
        states = targets[reached[sources] & ~reached[targets]]
    return reached


def _variants(triphones: Ints, side: int, first_pass: FirstPass) -> tuple[Ints, Longs]:
    """The triphones with each neighbour that changes their senones, and how many each has."""
    tree, phones = first_pass.model.tree, len(first_pass.lexicon.phones)
    owners = np.repeat(np.arange(len(triphones)), phones)
    every = triphones[owners]
    every[:, side] = np.tile(np.arange(phones), len(triphones))
    hmms = tree.senones(every).astype(np.int64) @ (1 << 16 * np.arange(3))
    numbers = np.unique(hmms, return_inverse=True)[1]
    kept = np.unique(owners * len(every) + numbers, return_index=True)[1]
    return every[kept], np.bincount(owners[kept], minlength=len(triphones))
