"""The cluster store, publishing and the launcher, with real servers and synthetic models."""

import os
import signal
import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from bam.errors import InputError
from bam.folder import write_named
from bam.mixture import Mixture
from bam.model import Manifest, commit, model_info
from bam.mphone import PACKED, backoff_chains, extract, state_keys
from bam.phones import StatePath
from bam.scoring import score_paths
from bam.shard import Entry, ShardWriter
from serving import layout, publishing, servers
from serving.address import Address
from serving.cluster import ClusterStore, published_info
from serving.launcher import HOST, LocalServer, free_ports, local_cluster, serve, wait_until
from serving.publishing import publish, rollback
from serving.stores import StoreError, open_store

DIM, SECRET = 39, "s3/cr@t"
RNG = np.random.default_rng(0)
FRAMES = RNG.standard_normal((270, DIM), np.float32)
PATHS = [
    StatePath(*RNG.integers(0, [[9], [4]], (2, 30), np.int32), durations)
    for durations in RNG.integers(1, 4, (40, 30, 3), np.int32)
]


class Model:
    """Random mixtures of very uneven sizes, for two in three M-phones of the paths."""

    def __init__(self, folder, seed, first_pass="first"):
        rng, writer = np.random.default_rng(seed), ShardWriter(folder)
        keys, chains = backoff_chains(state_keys(extract(PATHS, 2, True).keys), 2)
        kept = rng.random(len(keys)) < 2 / 3
        kept[chains[:, 0]] = True
        rows = Mixture(np.full(500, 0.1), *rng.uniform(0.5, 2, (2, 500, DIM))).rows
        for key in keys[kept]:
            size = min(int(rng.zipf(2)), 60)
            writer.extend([Entry(key.astype(PACKED).tobytes(), 20 * size, rng.choice(rows, size))])
        self.folder, self.first_pass = folder, first_pass.encode() * 100_000
        file = write_named(folder, "first-pass", self.first_pass)
        commit(folder, Manifest(2, True, DIM, first_pass, file, writer.flush(), {}))
        self.scores = scores(open_store(folder))


def scores(store):
    return score_paths(store, FRAMES, PATHS).tolist()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Three for one first pass, and one for another."""
    first_passes = ["first"] * 3 + ["other"]
    return [Model(tmp_path_factory.mktemp("model"), *pair) for pair in enumerate(first_passes)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.delenv("BAM_REDIS_PASSWORD", raising=False)
    monkeypatch.setattr(publishing, "BATCH_BYTES", 500_000)
    monkeypatch.setattr(layout, "PIECE_BYTES", 20_000)


@pytest.fixture(scope="module")
def three_shards():
    with local_cluster(3) as cluster:
        yield cluster


@pytest.fixture
def cluster(three_shards):
    for server in three_shards:
        server.ask("FLUSHALL")
    return three_shards


@pytest.fixture
def address(cluster):
    return str(cluster[0].address)


@pytest.fixture
def start():
    """Starts a single server with the settings given."""
    with ExitStack() as stack:

        def start(port=None, **settings):
            settings = {name.replace("_", "-"): str(value) for name, value in settings.items()}
            server = LocalServer(free_ports(1)[0] if port is None else port, settings)
            wait_until(stack.enter_context(closing(server)).is_listening)
            return server

        yield start


def keys_of(cluster, pattern="*"):
    return [(server, key.decode()) for server in cluster for key in server.ask("KEYS", pattern)]


def versions_in(cluster):
    return {key.split(":")[2] for _, key in keys_of(cluster, "bam:model:*:*")}


def info(server, section, field):
    return servers.info_fields(server.ask("INFO", section))[field]


def shares(cluster):
    """Each server's part of the bytes."""
    held = [
        sum(len(v) for _, key in keys_of([server], "*}") for v in server.ask("HVALS", key))
        for server in cluster
    ]
    return np.divide(held, sum(held))


def at(stage, step, action):
    """A progress callback that interferes once."""
    return lambda name, done, total: (name, done) == (stage, step) and action()


def test_a_published_model_equals_its_folder(models, address):
    model = models[0]
    version = publish(model.folder, address)
    store, embedded = open_store(address), open_store(model.folder)
    assert scores(store) == scores(store) == model.scores
    assert store.manifest == embedded.manifest
    assert store.first_pass() == model.first_pass
    assert store.lookup(embedded.keys()[:0]).counts.size == 0
    versions = {"version": version, "previous": None}
    assert published_info(address) == model_info(model.folder) | versions


def test_each_shard_holds_its_share(models, cluster, address):
    publish(models[0].folder, address)
    assert shares(cluster) == pytest.approx([1 / 3] * 3, rel=0.1)


def test_names_do_not_interfere(models, cluster, address):
    other = str(replace(cluster[1].address, name="model.2"))
    publish(models[3].folder, other)
    for model in models[:3]:
        publish(model.folder, address)
    assert scores(open_store(other)) == models[3].scores
    for use in (open_store, published_info, rollback):
        with pytest.raises(InputError, match="No model is published"):
            use(f"{address}-absent")


@pytest.mark.parametrize(("cache_bytes", "fetches_again"), [(1 << 30, False), (100_000, True)])
def test_the_cache_is_bounded(models, start, cache_bytes, fetches_again):
    server = start()
    publish(models[0].folder, str(server.address))
    store, sent = ClusterStore(str(server.address), cache_bytes), []
    keys = open_store(models[0].folder).keys()[::3]
    for _ in range(2):
        server.ask("CONFIG", "RESETSTAT")
        found = store.lookup(keys)
        sent.append(int(info(server, "stats", "total_net_output_bytes")))
    wanted = 4 * found.width * found.sizes.sum()
    assert sent == pytest.approx([wanted, wanted * fetches_again], abs=0.02 * wanted)


def test_a_client_follows_versions_and_only_two_are_kept(models, cluster, address):
    ids = [publish(models[0].folder, address)]
    store = open_store(address)
    with pytest.raises(InputError, match="no previous"):
        rollback(address)
    for model in models[1:3]:
        ids.append(publish(model.folder, address))
        assert scores(store) == model.scores
    assert versions_in(cluster) == set(ids[1:])
    assert rollback(address) == ids[1]
    assert scores(store) == models[1].scores
    assert store.manifest.digest == model_info(models[1].folder)["digest"]


def test_publishing_the_live_model_again_keeps_the_previous_one(models, cluster, address):
    first, _, third = (publish(models[n].folder, address) for n in (0, 1, 1))
    assert versions_in(cluster) == {first, third}


def test_a_client_never_follows_to_another_first_pass(models, address):
    publish(models[0].folder, address)
    store = ClusterStore(address, cache_bytes=0)
    publish(models[3].folder, address)
    assert scores(store) == models[0].scores
    assert store.first_pass() == models[0].first_pass
    publish(models[1].folder, address)
    assert scores(store) == models[1].scores


def test_a_client_stops_when_no_version_suits_it(models, address, tmp_path):
    publish(models[0].folder, address)
    store = open_store(address)
    publish(models[3].folder, address)
    publish(Model(tmp_path, 9, "other").folder, address)
    with pytest.raises(StoreError, match="was removed"):
        scores(store)


@pytest.mark.parametrize("cache_bytes", [0, 1 << 30])
def test_publishing_during_a_run_never_mixes_versions(models, address, cache_bytes):
    publish(models[0].folder, address)
    store, stop, seen = ClusterStore(address, cache_bytes), Event(), []

    def run():
        while not stop.is_set():
            seen.append(scores(store))

    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(run) for _ in range(3)]
        try:
            for number in (1, 2, 0, 1):
                publish(models[number].folder, address)
                assert scores(store) == models[number].scores
            rollback(address)
        finally:
            stop.set()
    assert [run.result() for run in runs] == [None] * 3
    assert len({[model.scores for model in models].index(one) for one in seen}) > 1


def test_a_killed_load_leaves_the_live_version_and_is_cleared_away(models, cluster, address):
    live = publish(models[0].folder, address)
    code = "import os, sys; from serving.publishing import publish; "
    code += "publish(*sys.argv[1:], lambda *_: os._exit(9))"
    assert subprocess.call([sys.executable, "-c", code, models[1].folder, address]) == 9
    assert len(versions_in(cluster)) == 2
    assert scores(open_store(address)) == models[0].scores
    assert {live, publish(models[2].folder, address)} == versions_in(cluster)


@pytest.mark.parametrize("stage", ["Loading", "Verifying"])
def test_of_two_publishers_the_later_wins(models, cluster, address, stage):
    second = at(stage, 1, lambda: publish(models[1].folder, address))
    with pytest.raises(StoreError, match="Another publisher"):
        publish(models[0].folder, address, second)
    assert scores(open_store(address)) == models[1].scores
    assert len(versions_in(cluster)) == 1


def test_a_load_that_is_not_whole_never_goes_live(models, cluster, address):
    live = publish(models[0].folder, address)

    def evict():
        server, key = next(pair for pair in keys_of(cluster, "*}") if live not in pair[1])
        server.ask("DEL", key)

    with pytest.raises(StoreError, match="has lost"):
        publish(models[1].folder, address, at("Loading", 2, evict))
    assert versions_in(cluster) == {live} == {published_info(address)["version"]}


def test_a_full_server_leaves_the_live_version_and_can_roll_back(models, start):
    server = start()
    address = str(server.address)
    ids = {publish(model.folder, address) for model in models[:2]}
    server.ask("CONFIG", "SET", "maxmemory", int(info(server, "memory", "used_memory")) + 10**6)
    with pytest.raises(StoreError, match="full"):
        publish(models[2].folder, address)
    assert versions_in([server]) == ids
    server.ask("CONFIG", "SET", "maxmemory", 10**6)
    assert scores(open_store(address)) == models[1].scores
    rollback(address)
    assert scores(open_store(address)) == models[0].scores


def test_a_server_that_evicts_is_refused(models, start):
    server = start(maxmemory="1gb", maxmemory_policy="allkeys-lru")
    with pytest.raises(InputError, match="noeviction"):
        publish(models[0].folder, str(server.address))


@pytest.mark.parametrize("harm", ["evicted", "missing", "flipped", "cut", "swapped"])
def test_a_lost_mixture_is_reported_and_publishing_mends_it(models, cluster, address, harm):
    publish(models[0].folder, address)
    store = open_store(address)
    server, key = keys_of(cluster, "*}")[0]
    field, other = [field for field in server.ask("HKEYS", key) if field.isdigit()][:2]
    value = server.ask("HGET", key, field)
    commands = {
        "evicted": ("DEL", key),
        "missing": ("HDEL", key, field),
        "flipped": ("HSET", key, field, bytes([value[0] ^ 1]) + value[1:]),
        "cut": ("HSET", key, field, value[:-4]),
        "swapped": ("HSET", key, field, server.ask("HGET", key, other)),
    }
    server.ask(*commands[harm])
    with pytest.raises(StoreError, match="has lost a mixture"):
        scores(store)
    publish(models[0].folder, address)
    assert scores(store) == models[0].scores


@pytest.mark.parametrize("name", ["manifest", "index", "first-pass", "record"])
def test_a_damaged_file_is_neither_read_nor_rolled_back_to(models, cluster, address, name):
    publish(models[0].folder, address)
    for server, key in keys_of(cluster, "*:record" if name == "record" else "*}"):
        server.ask(*(("SET", key) if name == "record" else ("HSET", key, f"{name}:1")), "x")
    with pytest.raises(StoreError, match=name):
        open_store(address).first_pass()
    live = publish(models[1].folder, address)
    with pytest.raises(StoreError, match=name):
        rollback(address)
    assert published_info(address)["version"] == live


def test_a_client_follows_a_slot_to_another_shard(models):
    with local_cluster(2) as (source, target):
        publish(models[0].folder, str(source.address))
        store = open_store(str(source.address))
        key = keys_of([source], "*}")[0][1]
        set_slot = ("CLUSTER", "SETSLOT", source.ask("CLUSTER", "KEYSLOT", key))
        target.ask(*set_slot, "IMPORTING", source.ask("CLUSTER", "MYID"))
        source.ask(*set_slot, "MIGRATING", name := target.ask("CLUSTER", "MYID"))
        keys = source.ask("CLUSTER", "GETKEYSINSLOT", set_slot[2], 10)
        source.ask("MIGRATE", *target.address.node, "", 0, 10_000, "KEYS", *keys)
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(scores, store)
            wait_until(lambda: b"errorstat_ASK" in source.ask("INFO", "errorstats"))
            for server in (target, source):
                server.ask(*set_slot, "NODE", name)
        assert run.result() == models[0].scores


@pytest.mark.parametrize(("shards", "fate"), [(3, signal.SIGKILL), (1, signal.SIGSTOP)])
def test_losing_a_primary_changes_no_score(models, shards, fate, monkeypatch):
    monkeypatch.setattr(servers, "TIMEOUT", 2)
    with local_cluster(shards, replicas=1) as cluster:
        address = str(cluster[0].address)
        publish(models[0].folder, address)
        assert shares(cluster[:3]) == pytest.approx(([1 / shards] * shards + [0, 0])[:3], rel=0.1)
        store = ClusterStore(address, cache_bytes=0)

        def score(number):
            if number == 10:
                cluster[0].process.send_signal(fate)
            return scores(store)

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(score, range(30))) == [models[0].scores] * 30
        cluster[0].close()
        publish(models[1].folder, str(cluster[1].address))
        assert scores(store) == models[1].scores


def test_a_version_goes_live_only_when_the_replicas_have_it(models, start, monkeypatch):
    primary, replica = start(repl_diskless_sync_delay=0), start()
    replica.ask("REPLICAOF", *primary.address.node)
    wait_until(lambda: info(replica, "replication", "master_link_status") == "up")
    live = publish(models[0].folder, str(primary.address))
    assert scores(open_store(str(replica.address))) == models[0].scores
    monkeypatch.setattr(servers, "PATIENCE", 0)
    monkeypatch.setattr(servers, "TIMEOUT", 2)
    with pytest.raises(StoreError, match="replica"):
        publish(models[1].folder, str(primary.address), at("Loading", 1, replica.close))
    assert published_info(str(primary.address))["version"] == live


def test_without_a_replica_a_run_stops_and_goes_on_once_the_model_is_back(models, monkeypatch):
    with local_cluster(2) as cluster:
        address = str(cluster[0].address)
        publish(models[0].folder, address)
        assert shares(cluster) == pytest.approx([0.5, 0.5], rel=0.1)
        store = ClusterStore(address, cache_bytes=0)
        cluster[1].close()
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="unavailable"):
            patch.setattr(servers, "PATIENCE", 0.5)
            scores(store)
    with serve(models[0].folder, 1, port=cluster[0].address.node.port) as again:
        assert again == address
        assert scores(store) == models[0].scores


def test_a_password_for_other_servers_does_not_hinder_serving(models, monkeypatch):
    monkeypatch.setenv("BAM_REDIS_PASSWORD", SECRET)
    with serve(models[0].folder, shards=1, replicas=0) as address:
        assert scores(open_store(address)) == models[0].scores


def test_passwords_and_tls(models, start, tmp_path, monkeypatch):
    key, certificate, (port,) = tmp_path / "key", tmp_path / "certificate", free_ports(1)
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), f"subjectAltName=IP:{HOST}", *files], check=True)
    tls = {"tls_cert_file": certificate, "tls_key_file": key, "tls_auth_clients": "no"}
    start(0, tls_port=port, requirepass=SECRET, **tls)
    place = f"{HOST}:{port}/m"

    def refused(address, reason):
        with pytest.raises(InputError, match=reason) as caught:
            publish(models[0].folder, address)
        assert SECRET not in "".join(traceback.format_exception(caught.value))

    refused(f"rediss://:{SECRET}@{place}", "certificate")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    refused(f"redis://:{SECRET}@{place}", "rediss://")
    refused(f"rediss://{place}", "refuses access")
    refused(f"rediss://nobody:{SECRET}@{place}", "refuses access")
    publish(models[0].folder, f"rediss://:{SECRET}@{place}")
    assert scores(open_store(f"rediss://default:{SECRET}@{place}")) == models[0].scores


def test_the_documented_permissions_suffice(models, start):
    server = start()
    reading, writing = "~bam:* +@read +cluster|slots", "+@write +eval +info +wait"
    for user, rules in {"reader": reading, "publisher": f"{reading} {writing}"}.items():
        server.ask("ACL", "SETUSER", user, "on", ">word", *rules.split())
    reader = str(server.address).replace("//", "//reader:word@")
    publish(models[0].folder, reader.replace("reader", "publisher"))
    assert scores(open_store(reader)) == models[0].scores
    with pytest.raises(StoreError, match="permissions"):
        publish(models[1].folder, reader)


def test_servers_do_not_outlive_a_killed_parent(models, tmp_path):
    code = "import sys; from serving.launcher import serve\n"
    code += "with serve(sys.argv[1], 1) as address: print(address, flush=True); input()"
    command, environment = [sys.executable, "-c", code, models[0].folder], {"TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as parent:
        address = parent.stdout.readline()
        assert scores(open_store(address)) == models[0].scores
        assert any(tmp_path.iterdir())
        with socket.create_connection(Address.parse(address).node, timeout=20) as client:
            parent.kill()
            assert client.recv(1) == b""
    assert not any(tmp_path.iterdir())
