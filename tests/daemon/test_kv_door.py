"""/kv as ccache and sccache use it."""

import base64
import random
import socket
from xml.etree import ElementTree

import pytest

from support.daemon import exchange
from support.outside import team_tokens
from support.protocol import Worker, mlir, sha256
from support.tools import wait_until

KEY = "/kv/team/ab/cdef"


@pytest.mark.parametrize("size", [0, 1, 65_535, 65_536, 9_000_001])
def test_a_value_comes_back_whole(daemon, size):
    value = random.Random(size).randbytes(size)
    connection = daemon.connect()
    assert exchange(connection, "PUT", KEY, value).status == 201
    head = exchange(connection, "HEAD", KEY)
    assert (head.status, head.headers["Content-Length"]) == (200, str(size))
    reply = exchange(connection, "GET", KEY)
    assert (reply.body, reply.headers["Isocache-Checksum"]) == (value, sha256(value))


def test_overwrite_restart_and_delete(daemon):
    daemon.request("PUT", KEY, b"old")
    daemon.request("PUT", KEY, b"new")
    assert daemon.restart().request("GET", KEY).body == b"new"
    statuses = [
        daemon.request(method, KEY).status for method in ("DELETE", "DELETE", "GET", "HEAD")
    ]
    assert statuses == [204, 204, 404, 404]


def test_a_miss_takes_no_lease_and_only_get_is_counted(daemon):
    assert daemon.request("GET", KEY).status == 404
    assert daemon.metric("isocache_leases") == 0
    daemon.request("PUT", KEY, b"value")
    daemon.request("HEAD", KEY)
    daemon.request("GET", KEY)
    assert (daemon.requests("miss"), daemon.requests("same-bytes")) == (1, 1)


def test_keys_are_opaque_and_stay_in_their_namespace(daemon):
    keys = [
        "a",
        "A",
        "a/",
        "a/b",
        "a//b",
        "../other/a",
        "%2e%2e/%2e%2e/x",
        "%00",
        "%ff",
        "k" * 4096,
    ]
    for key in keys:
        assert daemon.request("PUT", f"/kv/team/{key}", key.encode()).status == 201
    assert [daemon.request("GET", f"/kv/team/{key}").body.decode() for key in keys] == keys
    assert daemon.request("GET", "/kv/team/%61").body == b"a"
    assert daemon.request("GET", "/kv/other/a").status == 404
    listing = Worker(daemon, "team").send("GET", "entries").body.decode()
    assert listing.count('"entry"') == len(keys)


@pytest.mark.parametrize("path", ["/kv/team/", "/kv/team/%zz", "/kv/team/" + "k" * 4097, "/kv/-/k"])
def test_a_bad_key_is_refused(daemon, path):
    reply = daemon.request("PUT", path, b"value")
    assert (reply.status, reply.json()["error"]) == (400, "bad-request")


def test_a_key_cannot_reach_a_programs_entry(daemon):
    worker = Worker(daemon, "team")
    worker.put(mlir(), b"executable")
    hit = worker.get(mlir())
    for key in hit.headers["Isocache-Program"], sha256(mlir()):
        assert daemon.request("GET", f"/kv/team/{key}").status == 404
        daemon.request("PUT", f"/kv/team/{key}", b"forged")
    assert worker.get(mlir()).body == b"executable"


def test_an_interrupted_upload_leaves_the_old_value(daemon):
    daemon.request("PUT", KEY, b"old")
    with socket.create_connection(("127.0.0.1", daemon.port), timeout=30) as peer:
        peer.sendall(
            f"PUT {KEY} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nne".encode()
        )
        peer.shutdown(socket.SHUT_WR)
        assert b" 201 " not in peer.makefile("rb").read()
    assert daemon.request("GET", KEY).body == b"old"


@pytest.mark.parametrize("path", ["/kv/team/", "/kv/team/a/b/", "/kv/team/a&<b>/"])
def test_every_folder_exists(daemon, path):
    reply = daemon.request("PROPFIND", path, b"<propfind/>", {"Depth": "0"})
    tree = ElementTree.fromstring(reply.body)
    assert (reply.status, tree.findtext(".//{DAV:}href")) == (207, path)
    assert tree.find(".//{DAV:}resourcetype/{DAV:}collection") is not None


def test_a_refused_upload_does_not_spoil_the_connection(start_daemon, tmp_path):
    tokens = team_tokens(tmp_path / "tokens")
    connection = start_daemon("--tokens", tmp_path / "tokens").connect()

    def send(name, method, body=None):
        secret = base64.b64encode(f"anyone:{tokens[name]}".encode()).decode()
        return exchange(connection, method, KEY, body, {"Authorization": f"Basic {secret}"})

    assert send("write", "PUT", b"value").status == 201
    assert send("read", "PUT", bytes(200_000)).status == 403
    assert send("stranger", "GET").status == 403
    assert send("read", "GET").body == b"value"


def test_values_are_evicted_under_the_cap(start_daemon):
    daemon = start_daemon("--max-size", "64M")
    rng = random.Random(0)
    for number in range(20):
        assert daemon.request("PUT", f"/kv/team/{number}", rng.randbytes(4 << 20)).status == 201
    wait_until(lambda: daemon.metric("isocache_evictions_total") > 0, "an eviction")
    assert daemon.request("HEAD", "/kv/team/0").status == 404
    assert daemon.request("HEAD", "/kv/team/19").status == 200
