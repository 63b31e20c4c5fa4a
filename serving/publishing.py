"""Loads a model into servers as a new version, and switches between versions."""

import ctypes
from contextlib import suppress
from itertools import count
from secrets import token_hex

import numpy as np
from redis.crc import key_slot

from bam.arrays import Longs, offsets_of
from bam.errors import InputError
from bam.model import Manifest
from bam.progress import Progress, silent
from bam.storage import Location
from serving.address import Address
from serving.embedded import EmbeddedStore
from serving.layout import (
    INDEX,
    Head,
    LostError,
    Record,
    Version,
    checksums,
    head_key,
    key_prefix,
    unpublished,
)
from serving.servers import Command, Servers
from serving.stores import StoreError

BATCH_BYTES = 4 << 20
"""Loaded at a time, so clients wait little, and replicas never fall far behind."""
STRIPE_BYTES = 64 << 20
"""The most in one key, which a server moves or frees in one step."""

# Each script deletes before it sets, because a full server lets a script that has written go on.
_PRELUDE = """
local live, previous, loading = unpack(redis.call('HMGET', KEYS[1], 'live', 'previous', 'loading'))
local function set(field, value)
    redis.call('HDEL', KEYS[1], field)
    if value then redis.call('HSET', KEYS[1], field, value) end
end
"""
_CLAIM = "set('loading', ARGV[1])"
_RELEASE = "if loading == ARGV[1] then set('loading', false) end"
# An id begins with its model's digest. Loading the live model again keeps the previous one.
_SWITCH = """
if loading == ARGV[1] then
    if live and live:match('^%x*') ~= loading:match('^%x*') then set('previous', live) end
    set('live', loading)
    set('loading', false)
end
"""
_SWAP = "if previous == ARGV[1] then set('live', previous) set('previous', live) end"
_RESULT = " return redis.call('HMGET', KEYS[1], 'live', 'previous', 'loading')"


def publish(model: Location, address: str, progress: Progress = silent) -> str:
    """Load a model's folder, read it back, make it live, and return the new version's id.

    The version that was live is kept for `rollback`, and older ones are removed. Of two loads
    under one name the later one wins, so a publisher that has died holds up nobody.
    """
    place = Address.parse(address)
    store, servers = EmbeddedStore(model), Servers(place)
    _refuse_eviction(servers)
    id = f"{store.manifest.digest[:12]}-{token_hex(4)}"
    try:
        _change_head(servers, _CLAIM, id)
        _remove_unused(servers)
        _load(store, Version(servers, id, Record(_tags(servers, store.manifest), {})), progress)
        try:
            _verify(Version.open(servers, id), progress)
        except LostError:
            _require_claim(servers, id)
            raise
        if _change_head(servers, _SWITCH, id).live != id:
            raise _overtaken(place)
    finally:
        with suppress(StoreError):  # What stays behind is removed by the next load.
            _change_head(servers, _RELEASE, id)
            _remove_unused(servers)
    return id


def rollback(address: str, progress: Progress = silent) -> str:
    """Check the previous version, swap it with the live one, and return its id."""
    servers = Servers(Address.parse(address))
    head = Head.read(servers)
    if not head.live:
        raise unpublished(servers.address)
    if not head.previous:
        remedy = "Publish the model that you want"
        raise InputError("There is no previous version", remedy, str(servers.address))
    _verify(Version.open(servers, head.previous), progress)
    if _change_head(servers, _SWAP, head.previous).live != head.previous:
        raise _overtaken(servers.address)
    return head.previous


def _refuse_eviction(servers: Servers) -> None:
    for memory in servers.info("memory"):
        policy = memory.get("maxmemory_policy", "")
        if policy.startswith("allkeys") and memory.get("maxmemory") != "0":
            raise InputError(
                f"A server has maxmemory-policy {policy}, so a load could evict the live model",
                "Set it to noeviction",
                str(servers.address),
            )


def _tags(servers: Servers, manifest: Manifest) -> list[str]:
    """Hash tags that give each primary stripes in proportion to its slots, taking turns."""
    shards, size = servers.shards(), sum(shard.size for shard in manifest.shards)
    each = 4 * (size // (4 * len(shards) * STRIPE_BYTES) + 1)
    slots, stripes = np.concatenate(shards), each * len(shards)
    evenly = slots[(2 * np.arange(stripes) + 1) * len(slots) // (2 * stripes)]
    in_turns = evenly.reshape(len(shards), each).T.ravel().tolist()
    wanted, tags, numbers = set(in_turns), {}, count()
    while wanted:
        tag = str(next(numbers))
        if (slot := key_slot(tag.encode())) in wanted:
            wanted.remove(slot)
            tags[slot] = tag
    return [tags[slot] for slot in in_turns]


def _load(store: EmbeddedStore, version: Version, progress: Progress) -> None:
    entries = np.concatenate([shard.index for shard in store.shards])
    index = np.zeros(len(entries), INDEX)
    for name in ("key", "count", "size"):
        index[name] = entries[name]
    # Dealt out by size, so that the stripes come out equal.
    by_size = np.argsort(entries["size"], kind="stable")
    index["stripe"][by_size] = np.arange(len(index)) % len(version.record.tags)

    batches = _batches(index, store.manifest)
    for done, numbers in enumerate(batches, 1):
        _require_claim(version.servers, version.id)
        found = store.lookup(index["key"][numbers])
        lengths = (4 * found.width * found.sizes).tolist()
        values = list(map(ctypes.string_at, found.addresses.tolist(), lengths, strict=True))
        index["crc"][numbers] = checksums(values)
        version.write_mixtures(numbers, index["stripe"][numbers], values)
        progress("Loading", done, len(batches))
    version.write_file("index", index.tobytes())
    version.write_file("manifest", store.manifest.to_bytes())
    version.write_file("first-pass", store.first_pass())
    version.write_record()


def _verify(version: Version, progress: Progress) -> None:
    version.read_file("first-pass")
    batches = _batches(version.index, version.manifest)
    for done, numbers in enumerate(batches, 1):
        version.read_mixtures(numbers)
        progress("Verifying", done, len(batches))


def _batches(index: np.ndarray, manifest: Manifest) -> list[Longs]:
    batch = offsets_of(index["size"])[:-1] * 4 * (2 * manifest.dim + 1) // BATCH_BYTES
    return np.split(np.arange(len(index)), np.flatnonzero(np.diff(batch)) + 1)


def _change_head(servers: Servers, script: str, id: str) -> Head:
    key = head_key(servers.address)
    command = Command(key_slot(key.encode()), ("EVAL", _PRELUDE + script + _RESULT, 1, key, id))
    return Head.from_reply(*servers.run([command], replicated=True))


def _require_claim(servers: Servers, id: str) -> None:
    if Head.read(servers).loading != id:
        raise _overtaken(servers.address)


def _overtaken(address: Address) -> StoreError:
    return StoreError(
        f"{address}: Another publisher has taken over. "
        "See with `bam info` what is live, and try again when it has finished."
    )


def _remove_unused(servers: Servers) -> None:
    """The head is read after the scan: a version that has left the head never returns to it."""
    prefix, keys = key_prefix(servers.address), set[str]()
    for slots in servers.shards():
        cursor = b"0"
        while True:
            scan = Command(int(slots[0]), ("SCAN", cursor, "MATCH", f"{prefix}*:*", "COUNT", 1000))
            ((cursor, found),) = servers.run([scan])
            keys.update(key.decode(errors="replace") for key in found)
            if cursor == b"0":
                break
    head = Head.read(servers)
    for key in keys:
        if key.removeprefix(prefix).partition(":")[0] not in head:
            servers.run([Command.on("DEL", key)])
