"""What can be told of addresses and of `serve` without a server."""

import socket
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from bam.errors import InputError
from serving.address import Address, Node
from serving.launcher import HOST, free_ports, local_cluster, serve
from serving.stores import is_address, open_store

SECRET = "hunter2"


@pytest.fixture(autouse=True)
def no_password(monkeypatch):
    monkeypatch.delenv("BAM_REDIS_PASSWORD", raising=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("redis://host/en", Address(Node("host", 6379), "en")),
        (" REDISS://a.b-c:70/en-US.2/\r\n", Address(Node("a.b-c", 70), "en-US.2", True)),
        ("redis://:pw@[::1]:70/m", Address(Node("::1", 70), "m", False, "", "pw")),
        ("redis://pw@host:70/m", Address(Node("host", 70), "m", False, "", "pw")),
        ("redis://me:a@b/c:#?%25@h:70/m", Address(Node("h", 70), "m", False, "me", "a@b/c:#?%")),
    ],
)
def test_addresses_are_read(text, expected):
    assert Address.parse(text) == expected


def test_an_address_prints_without_its_password():
    address = Address.parse(f"rediss://me:{SECRET}@[::1]:70/m")
    assert str(address) == "rediss://[::1]:70/m"
    assert SECRET not in repr(address)


def test_the_environment_gives_a_password_that_the_address_lacks(monkeypatch):
    monkeypatch.setenv("BAM_REDIS_PASSWORD", SECRET)
    assert Address.parse("redis://me:@host/m").password == SECRET
    assert Address.parse("redis://me:own@host/m").password == "own"


@pytest.mark.parametrize(
    "location",
    [
        f"redis://:{SECRET}@{HOST}:70",
        f"redis://:{SECRET}@{HOST}:99999/m",
        f"redis://:{SECRET}@{HOST}:70/a*b",
        f"redis://:{SECRET}@a..b:70/m",
        f"redis://me:{SECRET}/m",
        f"valkey://me:{SECRET}@{HOST}:70/m",
        Path(f"redis://:{SECRET}@{HOST}:70/m"),
    ],
)
def test_a_malformed_address_is_refused_without_being_repeated(location):
    with pytest.raises(InputError, match="HOST:PORT/NAME") as caught:
        open_store(location)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("location", ["redis", "redis/model", "s3://b/a:b@c", "hdfs://me@h:1/m"])
def test_folders_are_not_addresses(location):
    assert not is_address(location)


def test_a_folder_is_opened_without_redis(tmp_path):
    code = "import sys; sys.modules['redis'] = None; from serving.stores import open_store; "
    command = [sys.executable, "-c", code + "open_store(sys.argv[1])", tmp_path]
    assert "no finished model" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_closed_port_is_reported():
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        with pytest.raises(InputError, match="No Redis or Valkey server answers") as caught:
            open_store(f"redis://:{SECRET}@{HOST}:{closed.getsockname()[1]}/m")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_missing_server_program_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="apt install"), local_cluster(3):
        pass


def test_a_missing_model_is_noticed_before_servers_start(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="no finished model"), serve(tmp_path, 3):
        pass


@pytest.mark.parametrize("shape", [(0, 0), (3, -1), (1000, 0), (3, 0, 0), (3, 0, 60_000)])
def test_impossible_clusters_are_refused(shape):
    with pytest.raises(InputError, match=r"Cannot start|out of range"), local_cluster(*shape):
        pass


def test_a_port_in_use_is_refused():
    (port,) = free_ports(1)
    with socket.create_server((HOST, port)), pytest.raises(InputError, match="in use"):
        free_ports(3, port)
