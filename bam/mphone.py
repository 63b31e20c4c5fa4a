"""M-phones: HMM states in phonetic context, one at a time and as arrays of keys.

A key is twelve 16-bit fields: the state, its position in the word, and then the context from the
centre outwards, `left1 right1 left2 right2 ...`. What an M-phone lacks is `BLANK`, the highest
value. Backing off blanks the outermost pair, so sorted keys are in *nesting order*: an M-phone
comes right after all those that back off to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bam.arrays import Ints, Longs, offsets_of
from bam.keytable import KeyTable
from bam.phones import FIRST_SPEECH_PHONE, NOISE, STATES, Position, StatePath

MAX_ORDER = 5
STATE, POSITION, CONTEXT = 0, 1, 2
"""Where these parts of a key begin."""
FIELDS = CONTEXT + 2 * MAX_ORDER
BLANK = 0xFFFF
MAX_PHONES = 0xFF00 // STATES
"""So only a blank field begins with the byte 0xFF."""

Keys = NDArray[np.uint16]
"""(n, FIELDS)"""
PACKED = np.dtype(">u2")
"""A key's fields as bytes, which sort in nesting order too."""


@dataclass(frozen=True)
class MPhone:
    """One HMM state, with the phones before and after it in the order that they are spoken."""

    state: int
    left: tuple[int, ...] = ()
    right: tuple[int, ...] = ()
    position: Position | None = None

    @property
    def order(self) -> int:
        return max(len(self.left), len(self.right))

    @property
    def key(self) -> Keys:
        """(FIELDS,)"""
        key = np.full(FIELDS, BLANK, np.uint16)
        key[STATE] = self.state
        key[POSITION] = BLANK if self.position is None else self.position
        key[CONTEXT::2][: len(self.left)] = self.left[::-1]
        key[CONTEXT + 1 :: 2][: len(self.right)] = self.right
        return key

    @classmethod
    def from_key(cls, key: Keys) -> Self:
        state, position, *context = key.tolist()
        left, right = (tuple(p for p in context[side::2] if p != BLANK) for side in (0, 1))
        return cls(state, left[::-1], right, None if position == BLANK else Position(position))

    def spell(self, names: Sequence[str]) -> str:
        """As in `ih_1 / ae k sh ___ n sil`, given the names of the phones."""
        phone, step = divmod(self.state, STATES)
        parts = [f"{names[phone]}_{step + 1}"]
        if self.position is not None:
            parts.append(f"({self.position.name.lower()})")
        if self.order:
            parts += ["/", *(names[p] for p in self.left), "___", *(names[p] for p in self.right)]
        return " ".join(parts)


def backoff_chain(mphone: MPhone) -> list[MPhone]:
    """The M-phone, then each one that it backs off to, down to the bare state."""
    keys = mphone.key[None]
    return [MPhone.from_key(backed_off(keys, k)[0]) for k in range(mphone.order, -1, -1)]


def orders_of(keys: Keys) -> Longs:
    """The number of phones on the longer side of each key."""
    return np.count_nonzero(keys[:, CONTEXT::2] & keys[:, CONTEXT + 1 :: 2] != BLANK, axis=1)


def packed_order(key: bytes) -> int:
    """The order of one packed key."""
    return (len(key.rstrip(b"\xff")) - 1) // (2 * PACKED.itemsize)


def backed_off(keys: Keys, order: int) -> Keys:
    """The keys with at most `order` phones on each side."""
    shorter = keys.copy()
    shorter[:, CONTEXT + 2 * order if order else POSITION :] = BLANK
    return shorter


def backoff_chains(keys: Keys, order: int) -> tuple[Keys, Longs]:
    """All distinct M-phones in the keys' chains, and (n, order + 1) the row of each key's
    back-off at each order. Past a key's own order, that is the key itself."""
    table = KeyTable(np.concatenate([backed_off(keys, k) for k in range(order + 1)]))
    return table.distinct, table.inverse.reshape(order + 1, -1).T


def nesting_order(keys: Keys, *first_by: Longs) -> Longs:
    """The stable permutation that sorts the keys, within equal values of `first_by` if given."""
    words = keys.astype(PACKED).view(">u8").astype(np.uint64)
    return np.lexsort((*words.T[::-1], *first_by))


def phone_keys(phones: Ints, positions: Ints | None, left: Ints, right: Ints) -> Keys:
    """The maximal M-phone of the first state of each phone.

    `left` and `right` are (n, M), from the centre outwards. A context ends before spoken noise
    or a negative number. Silence and spoken noise take none.
    """
    keys = np.full((len(phones), FIELDS), BLANK, np.uint16)
    keys[:, STATE] = STATES * phones
    for side, neighbours in enumerate((left, right)):
        unbroken = phones >= FIRST_SPEECH_PHONE
        for distance, neighbour in enumerate(neighbours.T):
            unbroken &= (neighbour >= 0) & (neighbour != NOISE)
            keys[:, CONTEXT + 2 * distance + side] = np.where(unbroken, neighbour, BLANK)
    if positions is not None:
        has_context = keys[:, CONTEXT] & keys[:, CONTEXT + 1] != BLANK
        keys[:, POSITION] = np.where(has_context, positions, BLANK)
    return keys


def state_keys(keys: Keys) -> Keys:
    """(STATES * n, FIELDS) the keys of all states of the phones, given those of the first."""
    states = np.repeat(keys, STATES, axis=0)
    states[:, STATE] += np.tile(np.arange(STATES, dtype=np.uint16), len(keys))
    return states


@dataclass(frozen=True)
class Segments:
    """The phones of several paths, end to end."""

    keys: Keys
    """(P, FIELDS) the maximal M-phone of each phone's first state."""
    starts: Longs
    """(P,) the frame where each phone begins."""
    durations: Ints
    """(P, STATES)"""
    paths: Longs
    """(P,) the path that each phone is from."""


def extract(paths: Sequence[StatePath], order: int, word_positions: bool) -> Segments:
    """The M-phones of one or more paths. A context ends where its path does."""
    lengths = [len(path.phones) for path in paths]
    owners = np.repeat(np.arange(len(paths)), lengths)
    phones = np.concatenate([path.phones for path in paths])
    positions = np.concatenate([path.positions for path in paths]) if word_positions else None
    durations = np.concatenate([path.durations for path in paths])

    # All phones in one row, with `order` gaps around every path.
    places = np.arange(len(phones)) + order * (owners + 1)
    row = np.full(len(phones) + order * (len(paths) + 1), -1, np.int32)
    row[places] = phones
    reach = np.arange(1, order + 1)
    left, right = row[places[:, None] - reach], row[places[:, None] + reach]

    elapsed = offsets_of(durations.ravel())[::STATES]
    shifts = np.array([path.start for path in paths]) - elapsed[offsets_of(lengths)[:-1]]
    starts = elapsed[:-1] + shifts[owners]
    return Segments(phone_keys(phones, positions, left, right), starts, durations, owners)
