"""What scoring needs of a model, wherever the model is kept."""

from dataclasses import dataclass
from typing import Any, Protocol

import numba
from numba.extending import intrinsic

from bam.arrays import Floats, Longs
from bam.model import Manifest
from bam.mphone import Keys


@dataclass(frozen=True)
class Mixtures:
    """The answer to a look-up, an entry a key.

    Rows are given by address, so kernels read them where they lie, in any number of mapped files.
    """

    counts: Longs
    """Training frames. Zero means that the model lacks the M-phone."""
    sizes: Longs
    """Gaussians."""
    addresses: Longs
    """Where each mixture's float32 rows begin."""
    width: int
    """Numbers in a row."""
    memory: object
    """Whatever keeps the addresses valid."""

    def rows(self, entry: int) -> Floats:
        """A copy of one mixture's rows."""
        return rows_at(self.addresses[entry], self.sizes[entry], self.width).copy()


class Store(Protocol):
    """A model that answers batch look-ups, from any thread."""

    @property
    def manifest(self) -> Manifest:
        """Has the model's `order`, `word_positions`, `digest` and `first_pass_digest`."""

    def first_pass(self) -> bytes:
        """The first pass that the model belongs to, for `FirstPass.from_bytes`."""

    def lookup(self, keys: Keys) -> Mixtures:
        """The count and mixture of each key."""


@intrinsic
def _float_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.CPointer(numba.float32)(address), generate


@numba.njit(cache=True, nogil=True)
def rows_at(address: int, size: int, width: int) -> Floats:
    """A view of the (size, width) rows at an address."""
    return numba.carray(_float_pointer(address), (size, width))
