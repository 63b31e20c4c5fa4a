"""Model files, look-ups and scores, on a model of random mixtures."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from bam import shard
from bam.errors import InputError
from bam.folder import write_named
from bam.mixture import Mixture
from bam.model import MANIFEST, Manifest, commit
from bam.mphone import PACKED, MPhone, backoff_chain, extract, state_keys
from bam.phones import StatePath
from bam.scoring import ScoringOptions, score_paths, score_triphones
from serving.embedded import EmbeddedStore

DIM, UNSEEN_PHONE = 3, 9
RNG = np.random.default_rng(0)
FRAMES = RNG.standard_normal((150, DIM), np.float32)
PATHS = [
    StatePath(*RNG.integers(0, 4, (2, n), np.int32), RNG.integers(1, 4, (n, 3), np.int32), n % 4)
    for n in RNG.integers(1, 16, 25).tolist()
]


def chains_of(path, order):
    keys = state_keys(extract([path], order, True).keys)
    return [backoff_chain(MPhone.from_key(key)) for key in keys]


@pytest.fixture(scope="module")
def mixtures():
    """Every bare state, and two in three of the other M-phones."""
    rng, model = np.random.default_rng(1), {}
    for mphone in dict.fromkeys(m for path in PATHS for chain in chains_of(path, 2) for m in chain):
        if mphone.order == 0 or rng.random() < 2 / 3:
            size = rng.integers(1, 7)
            means, variances = rng.uniform(0.5, 2, (2, size, DIM))
            mixture = Mixture(rng.dirichlet(np.ones(size)), means, variances)
            model[mphone] = int(rng.integers(1, 100)), mixture
    return model


def write_model(folder, mixtures):
    writer = shard.ShardWriter(folder)
    writer.extend(
        shard.Entry(mphone.key.astype(PACKED).tobytes(), count, mixture.rows)
        for mphone, (count, mixture) in mixtures.items()
    )
    first_pass = write_named(folder, "first-pass", b"opaque")
    commit(folder, Manifest(2, True, DIM, "digest", first_pass, writer.flush(), {}))
    return folder


@pytest.fixture
def model(mixtures, tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "SHARD_BYTES", 10_000)
    return write_model(tmp_path / "model", mixtures)


def naive_score(mixtures, path, options, order=2):
    total, time = 0.0, path.start
    for chain, duration in zip(chains_of(path, order), path.durations.ravel(), strict=True):
        frames, time = FRAMES[time : time + duration, None], time + duration
        for mphone in filter(mixtures.__contains__, reversed(chain)):
            count, mixture = mixtures[mphone]
            densities = norm.logpdf(frames, mixture.means, mixture.variances**0.5).sum(axis=2)
            own = logsumexp(densities, axis=1, b=mixture.weights)
            if options.longest_match:
                scores = own - options.backoff_cost * (chain[0].order - mphone.order)
            elif mphone.order:
                weight = count / (count + options.smoothing)
                scores = np.log(weight * np.exp(own) + (1 - weight) * np.exp(scores))
            else:
                scores = own
        total += scores.sum()
    return total


def test_a_batch_finds_what_was_written_and_nothing_else(model, mixtures):
    store = EmbeddedStore(model)
    found = store.lookup(np.array([mphone.key for mphone in [*mixtures, MPhone(300)]]))
    assert len(store.shards) > 2
    assert found.counts.tolist() == [count for count, _ in mixtures.values()] + [0]
    for entry, (_, mixture) in enumerate(mixtures.values()):
        assert (found.rows(entry) == mixture.rows).all()


def test_shards_are_plain_hdf5(model):
    mapped = EmbeddedStore(model).shards[0]
    with h5py.File(mapped.path) as file:
        assert (file["rows"][()] == mapped.rows).all()
        assert (file["index"][()] == mapped.index).all()


def test_the_digest_covers_counts_and_parameters_but_not_sharding(model, mixtures, tmp_path):
    def digest(name, entries):
        return EmbeddedStore(write_model(tmp_path / name, entries)).manifest.digest

    mphone, (count, mixture) = next(iter(mixtures.items()))
    same = digest("reversed", dict(reversed(mixtures.items())))
    assert same == EmbeddedStore(model).manifest.digest
    assert same != digest("count", mixtures | {mphone: (count + 1, mixture)})
    moved = replace(mixture, means=mixture.means + 1e-3)
    assert same != digest("means", mixtures | {mphone: (count, moved)})


@pytest.mark.parametrize(
    "options",
    [ScoringOptions(), ScoringOptions(smoothing=3), ScoringOptions(True, backoff_cost=0.7)],
)
def test_scores_equal_the_naive_recursion(model, mixtures, options):
    expected = [naive_score(mixtures, path, options) for path in PATHS]
    assert score_paths(EmbeddedStore(model), FRAMES, PATHS, options) == pytest.approx(
        expected, 1e-5
    )


def test_arcs_score_as_their_paths_do_at_order_1(model, mixtures):
    def arcs_of(path):
        left, right = np.r_[-1, path.phones[:-1]], np.r_[path.phones[1:], -1]
        return left, path.phones, path.positions, right, path.boundaries[:-1], path.durations

    arcs = map(arcs_of, PATHS)
    scores = score_triphones(
        EmbeddedStore(model), FRAMES, *map(np.concatenate, zip(*arcs, strict=True))
    )
    owners = np.repeat(range(len(PATHS)), [len(path.phones) for path in PATHS])
    expected = [naive_score(mixtures, path, ScoringOptions(), order=1) for path in PATHS]
    assert np.bincount(owners, scores) == pytest.approx(expected, 1e-5)


def test_only_a_path_with_an_unseen_state_gets_nan(model):
    unseen = replace(PATHS[0], phones=np.r_[PATHS[0].phones[:-1], UNSEEN_PHONE].astype(np.int32))
    scores = score_paths(EmbeddedStore(model), FRAMES, [PATHS[0], unseen, PATHS[1]])
    assert np.isnan(scores).tolist() == [False, True, False]


def test_threads_share_a_store(model):
    store = EmbeddedStore(model)
    with ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(lambda path: score_paths(store, FRAMES, [path])[0], PATHS))
    assert apart == score_paths(store, FRAMES, PATHS).tolist()


def test_frames_that_do_not_fit_are_refused(model):
    with pytest.raises(InputError, match="dimensions"):
        score_paths(EmbeddedStore(model), FRAMES[:, :2], PATHS)
    with pytest.raises(ValueError, match="frames"):
        score_paths(EmbeddedStore(model), FRAMES[:20], PATHS)


def use_everything(model):
    store = EmbeddedStore(model)
    store.lookup(store.keys())
    store.first_pass()


@pytest.mark.parametrize("pattern", ["shard-*", "first-pass-*", MANIFEST])
def test_any_damaged_or_truncated_file_is_refused_by_name(model, pattern):
    victim = min(model.glob(pattern))
    data = victim.read_bytes()
    places = np.linspace(0, len(data) - 1, 25).astype(int)
    flipped = [data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :] for at in places]
    for wrong in [b"", data[:-1], *flipped]:
        victim.write_bytes(wrong)
        with pytest.raises(InputError, match=victim.name):
            use_everything(model)


def test_a_missing_shard_is_named(model):
    victim = min(model.glob("shard-*"))
    victim.unlink()
    with pytest.raises(InputError, match=victim.name):
        EmbeddedStore(model)


def test_a_newer_model_asks_for_an_upgrade(model):
    (model / MANIFEST).write_text(json.dumps({"version": shard.VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade"):
        EmbeddedStore(model)
