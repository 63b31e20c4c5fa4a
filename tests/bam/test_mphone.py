import numpy as np
import pytest

from bam.keytable import KeyTable
from bam.mphone import (
    PACKED,
    MPhone,
    backoff_chain,
    extract,
    nesting_order,
    orders_of,
    packed_order,
    state_keys,
)
from bam.phones import StatePath

NAMES = ["sil", "spn", "ae", "k", "sh", "ih", "n"]


def path_of(spelling, start=0):
    phones = np.array([NAMES.index(name) for name in spelling.split()], np.int32)
    return StatePath(phones, np.ones_like(phones), np.full((len(phones), 3), 2, np.int32), start)


def spelled(paths, order, positions=False):
    return [MPhone.from_key(key).spell(NAMES) for key in extract(paths, order, positions).keys]


def test_the_papers_example_of_action():
    keys = state_keys(extract([path_of("sil ae k sh ih n sil")], 3, False).keys)
    assert [mphone.spell(NAMES) for mphone in backoff_chain(MPhone.from_key(keys[12]))] == [
        "ih_1 / ae k sh ___ n sil",
        "ih_1 / k sh ___ n sil",
        "ih_1 / sh ___ n",
        "ih_1",
    ]
    assert MPhone.from_key(keys[14]).spell(NAMES) == "ih_3 / ae k sh ___ n sil"


def test_silence_and_noise_take_no_context_and_noise_cuts_it():
    assert spelled([path_of("ae sil k spn n spn")], 2, positions=True) == [
        "ae_1 (inside) / ___ sil k",
        "sil_1",
        "k_1 (inside) / ae sil ___",
        "spn_1",
        "n_1",
        "spn_1",
    ]


def test_context_ends_with_its_path():
    paths = [path_of("ae k", 5), path_of(""), path_of("n", 40)]
    assert spelled(paths, 5) == ["ae_1 / ___ k", "k_1 / ae ___", "n_1"]
    assert extract(paths, 5, False).starts.tolist() == [5, 11, 40]


@pytest.mark.parametrize("seed", range(3))
def test_an_mphone_sorts_right_after_all_that_back_off_to_it(seed):
    rng = np.random.default_rng(seed)

    def side():
        return tuple(rng.choice([0, 255, 256, 511], rng.integers(6)).tolist())

    chains = [backoff_chain(MPhone(int(rng.choice([255, 900])), side(), side())) for _ in range(80)]
    ancestors = {mphone: set(chain[k:]) for chain in chains for k, mphone in enumerate(chain)}
    keys = np.array([mphone.key for mphone in ancestors])
    keys = keys[nesting_order(keys)]
    ordered = [MPhone.from_key(key) for key in keys]
    packed = [key.astype(PACKED).tobytes() for key in keys]
    assert packed == sorted(packed)
    assert [*map(packed_order, packed)] == [*orders_of(keys)] == [m.order for m in ordered]
    for place, mphone in enumerate(ordered):
        nested = [number for number, other in enumerate(ordered) if mphone in ancestors[other]]
        assert nested == list(range(place + 1 - len(nested), place + 1))


def test_a_key_table_agrees_with_a_dictionary():
    keys, queries = np.random.default_rng(0).integers(0, 2, (2, 3000, 12), np.uint16)
    numbers = {}
    inverse = [numbers.setdefault(key.tobytes(), len(numbers)) for key in keys]
    table = KeyTable(keys)
    assert table.inverse.tolist() == inverse
    assert (table.distinct[table.inverse] == keys).all()
    assert table.find(queries).tolist() == [numbers.get(key.tobytes(), -1) for key in queries]
