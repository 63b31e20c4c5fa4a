"""Users' stores, the in-process cache, and sites that copy from a main store."""

import shutil
from dataclasses import replace

import pytest

from alignment.adaptation.profile import Profile
from assistant.user_cache import LocalCache
from assistant.user_store import PROFILE, UserStore
from assistant.users import UnspeakableError, Users
from bam.errors import InputError


def names(users, user="anna"):
    filler = users.get(user).fillers.get("_NAME")
    return sorted(filler.words) if filler else []


def files(folder):
    return [path for path in folder.glob("*/*/*") if path.is_file()]


@pytest.fixture
def main(first_pass, tmp_path):
    users = Users(first_pass, tmp_path / "main")
    users.set_class("anna", "_NAME", ["Ben", "Jill"])
    users.main.write("anna", PROFILE, Profile.of_nobody(first_pass).to_bytes())
    return users


@pytest.fixture
def site(first_pass, main, tmp_path):
    return Users(first_pass, tmp_path / "site", main=tmp_path / "main")


def test_a_list_is_kept_as_it_was_sent_and_says_what_cannot_be_pronounced(main):
    entries = ["Tom (old)", "tom", "Jimm", "李明", "Tom 李明", "???", ""]
    assert main.set_class("anna", "_NAME", entries) == ["李明", "Tom 李明", "???", ""]
    assert main.entries("anna", "_NAME") == entries
    assert "Jimm" in names(main)
    with pytest.raises(UnspeakableError):
        main.set_class("anna", "_NAME", ["李明"])
    assert main.entries("anna", "_NAME") == entries


def test_a_replaced_or_emptied_list_leaves_no_trace(main, tmp_path):
    main.set_class("anna", "_NAME", ["Tom"])
    assert not any(b"Jill" in path.read_bytes() for path in files(tmp_path / "main"))
    main.set_class("anna", "_NAME", [])
    assert [path.name for path in files(tmp_path / "main")] == [PROFILE]
    assert names(main) == []


def test_the_cache_answers_until_another_process_writes(first_pass, main, tmp_path):
    main.get("anna")
    before = main.loads.copy()
    assert names(main) == ["Ben", "Jill"]
    assert main.loads - before == {"cache": 1}
    Users(first_pass, tmp_path / "main").set_class("anna", "_NAME", ["Tom"])
    assert names(main) == ["Tom"]


def test_a_new_first_pass_recompiles_lists_and_ignores_old_profiles(first_pass, main, tmp_path):
    other = replace(first_pass, recipe="other")
    found = Users(other, tmp_path / "main", main.cache).get("anna")
    assert found.profile is None
    assert found.fillers["_NAME"].first_pass_digest == other.digest != first_pass.digest
    assert main.get("anna").profile


def test_a_damaged_graph_is_made_anew_and_a_damaged_profile_is_absent(main, tmp_path, caplog):
    for path in files(tmp_path / "main"):
        if path.suffix != ".entries":
            path.write_bytes(path.read_bytes()[:-9])
    assert names(main) == ["Ben", "Jill"]
    assert main.get("anna").profile is None
    assert "voice.profile: The file is damaged" in caplog.text


def test_a_site_fetches_ahead_and_then_serves_without_the_main_store(first_pass, site, tmp_path):
    site.prefetch("anna")
    assert names(site) == ["Ben", "Jill"]
    assert site.loads == {"main": 1, "cache": 1, "store": 0}
    shutil.move(tmp_path / "main", tmp_path / "unmounted")
    site.cache.drop("anna")
    assert names(site) == ["Ben", "Jill"]
    for action in (lambda: site.get("ben"), lambda: site.set_class("anna", "_NAME", ["Tom"])):
        with pytest.raises(ConnectionError):
            action()
    assert site.erase("anna") == ["the main store"]
    assert not files(tmp_path / "site")


def test_a_site_writes_to_the_main_store_and_follows_its_deletions(main, site, tmp_path):
    site.set_class("anna", "_NAME", ["Tom"])
    assert names(main) == ["Tom"]
    assert main.erase("anna") == []
    assert names(site) == []
    assert not files(tmp_path / "site") and not files(tmp_path / "main")


def test_a_deletion_during_a_fetch_leaves_no_copy(main, site, tmp_path, monkeypatch):
    put = site.cache.put
    monkeypatch.setattr(site.cache, "put", lambda *entry: (main.erase("anna"), put(*entry)))
    site.prefetch("anna")
    assert not files(tmp_path / "site")
    assert b"Jill" not in site.cache.get("anna")


def test_stores_cannot_be_mixed_up(first_pass, site, tmp_path):
    for store, main, message in [
        ("main", "main", "is a main store"),
        ("new", "site", "a site's copies"),
        ("new", "mistyped", "no user store"),
    ]:
        with pytest.raises(InputError, match=message):
            Users(first_pass, tmp_path / store, main=tmp_path / main)


def test_any_name_stays_inside_the_store(tmp_path):
    store, users = UserStore(tmp_path / "store"), ["../x", "a/b", "Anna", "anna", "é" * 999]
    for user in users:
        store.write(user, PROFILE, user.encode())
    assert [store.read(user, PROFILE).decode() for user in users] == users
    assert len(files(tmp_path / "store")) == len(users)


def test_the_local_cache_keeps_the_last_used_within_its_size():
    cache = LocalCache(3500)
    for user in "aabac":
        cache.put(user, bytes(800))
    cache.get("b")
    cache.put("d", bytes(800))
    assert [user for user in "abcd" if cache.get(user)] == ["b", "c", "d"]
