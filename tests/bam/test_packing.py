import numpy as np
import pytest

from bam.errors import InputError
from bam.packing import pack, unpack

STORED = (
    b'401b9272{"kind": "thing", "version": 1, "arrays": {"x": ["<i2", [3]]}, '
    b'"values": {"name": "\\u00e9"}}\n\0\0\0\1\0\2\0\3\0\0\0'
)
"""As release 0.1.0 wrote it."""


def test_stored_bytes_open_and_are_written_alike():
    fields = unpack("thing", 1, STORED, "here")
    assert (fields["name"], fields["x"].tolist()) == ("é", [1, 2, 3])
    assert fields["x"].flags.writeable
    assert pack("thing", 1, fields) == STORED


def test_a_pack_inside_another_opens_without_a_copy():
    outer = unpack("box", 1, pack("box", 1, {"inner": np.frombuffer(STORED, np.uint8)}), "here")
    assert np.shares_memory(unpack("thing", 1, outer["inner"], "here")["x"], outer["inner"])


def test_every_cut_and_every_changed_byte_is_refused():
    for at in range(len(STORED)):
        for data in STORED[:at], STORED[:at] + bytes([STORED[at] ^ 1]) + STORED[at + 1 :]:
            with pytest.raises(InputError, match="checksum"):
                unpack("thing", 1, data, "here")
