"""Kaldi's files, written here as its tools write them."""

import gzip
import struct

import numpy as np
import pytest
from kaldi_native_io import FloatMatrixWriter

from bam.errors import InputError
from bam.phones import NOISE, SILENCE, Position
from mr.aligned import aligned_source
from mr.kaldi import Transitions
from mr.training import train

PHONES = ["<eps>", "SIL", "SPN_S", "B_B", "A_E", "#0"]
SHAPES = {1: [4, 4, 4, 4, 2], 2: [4, 4, 4, 4, 2], 3: [2, 2, 2], 4: [2, 2, 2]}
TRIPLES = [(phone, state) for phone, shape in SHAPES.items() for state in range(len(shape))]
FIRST_ID = dict(zip(TRIPLES, np.cumsum([1] + [SHAPES[p][k] for p, k in TRIPLES]), strict=False))
STATES = [(1, 0), (1, 3), (1, 1), (1, 4), (3, 0), (3, 0), (3, 1), (3, 2), (3, 0), (3, 1), (3, 2)]
STATES += [(4, 0), (4, 1), (4, 2), (4, 2), (2, 0), (2, 2), (2, 4)]
ALIGNMENT = np.array([FIRST_ID[state] + time % 2 for time, state in enumerate(STATES)], np.int32)


def numbers(*values):
    return b"".join(struct.pack("<bi", 4, value) for value in values)


def model_bytes():
    data = b"\0B<TransitionModel> <Topology> "
    for vector in ([1, 2, 3, 4], [-1, 1, 1, 0, 0]):
        data += numbers(len(vector)) + np.array(vector, "<i4").tobytes()
    data += numbers(2)
    for shape in (SHAPES[3], SHAPES[1]):
        data += numbers(len(shape) + 1)
        for state, transitions in enumerate([*shape, 0]):
            data += numbers(state, transitions, *[0] * 2 * transitions)
    data += b"</Topology> <Triples> " + numbers(len(TRIPLES))
    return data + b"".join(numbers(*triple, 0) for triple in TRIPLES) + b"</Triples> "


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "final.mdl").write_bytes(model_bytes())
    (tmp_path / "phones.txt").write_text("".join(f"{p} {n}\n" for n, p in enumerate(PHONES)))
    binary = b"".join(b"%b \0B" % n + numbers(len(ALIGNMENT), *ALIGNMENT) for n in (b"a", b"b"))
    text = "".join(f"{name} {' '.join(map(str, ALIGNMENT))} \n" for name in "cde") + "f 1 2 \n"
    (tmp_path / "ali.1.gz").write_bytes(gzip.compress(binary))
    (tmp_path / "ali.2.gz").write_bytes(gzip.compress(text.encode()))
    with FloatMatrixWriter(f"ark,scp:{tmp_path}/feats.ark,{tmp_path}/feats.scp") as writer:
        for name in "abcdf":
            frames = np.random.default_rng(0).standard_normal((len(ALIGNMENT), 5), np.float32)
            writer.write(name, frames[1:] if name == "d" else frames)
    return tmp_path


def test_transition_ids_become_phones_positions_and_three_states(folder):
    transitions = Transitions.read(folder)
    path = transitions.path(ALIGNMENT)
    assert transitions.names[2:] == ["A", "B"]
    assert path.phones.tolist() == [SILENCE, 3, 3, 2, NOISE]
    assert path.positions.tolist()[1:4] == [Position.BEGIN, Position.BEGIN, Position.END]
    assert path.durations.tolist() == [[1, 2, 1], [2, 1, 1], [1, 1, 1], [1, 1, 2], [1, 1, 1]]


def test_a_model_trains_from_text_and_binary_archives_and_lists_its_skips(folder):
    report = train(aligned_source(folder), folder / "model", jobs=1)
    assert report.counters["frames"] == 3 * len(ALIGNMENT)
    assert [skip.id for skip in report.skipped] == ["d", "e", "f"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("final.mdl", model_bytes()[:150]),
        ("final.mdl", b"<TransitionModel>\n"),
        ("phones.txt", b"SIL one\n"),
        ("phones.txt", b"SIL 1\n"),
        ("ali.1.gz", b"a 1 2 3"),
        ("ali.1.gz", gzip.compress(b"a \0B" + numbers(9, 1))),
        ("feats.scp", b"a gunzip -c feats.gz |\n"),
        ("feats.ark", b""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(folder, name, content):
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        aligned_source(folder)
