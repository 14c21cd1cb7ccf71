import json
import random
import socket

import pytest

from support.protocol import TARGET, Worker, mlir, sha256, target_digest


def test_a_miss_an_upload_and_each_kind_of_hit(daemon):
    worker = Worker(daemon)
    assert worker.get(mlir()).headers["Isocache-Result"] == "unknown-spelling"
    assert "Isocache-Lease" in worker.lookup(mlir(), want_lease=1).headers
    assert worker.get(mlir()).headers["Isocache-Result"] == "absent"
    uploaded = worker.upload(mlir(), b"code", compile_ms=1500, writer="ci%40node", name="step")
    assert uploaded.status == 201

    hit = worker.get(mlir())
    assert hit.body == b"code"
    expected = {
        "Result": "same-bytes",
        "Checksum": sha256(b"code"),
        "Target": target_digest(TARGET),
        "Compile-Ms": "1500",
        "Writer": "ci%40node",
        "Name": "step",
    }
    assert {name: hit.headers[f"Isocache-{name}"] for name in expected} == expected

    renamed = mlir(name="other", line=9)
    assert worker.lookup(renamed).headers["Isocache-Result"] == "equivalent"
    assert worker.get(renamed).body == b"code"
    assert [daemon.requests(r) for r in ("miss", "same-bytes", "equivalent")] == [1, 1, 2]
    assert daemon.metric("isocache_saved_compile_seconds_total") == 4.5
    assert daemon.metric("isocache_store_programs") == 1
    assert daemon.metric("isocache_store_spellings") == 2


def test_what_differs_misses(daemon):
    Worker(daemon).put(mlir(), b"code")
    assert Worker(daemon).lookup(mlir()).status == 200
    assert Worker(daemon).lookup(mlir("2.0")).status == 404
    assert Worker(daemon).lookup(mlir(), TARGET | {"version": "2"}).status == 404
    assert Worker(daemon, "other").lookup(mlir()).status == 404
    assert Worker(daemon, level="exact").lookup(mlir()).status == 404


@pytest.mark.parametrize("size", [0, 100, 70_000, 40 << 20])
@pytest.mark.parametrize("compressible", [False, True])
def test_executables_come_back_whole_after_a_restart(daemon, size, compressible):
    executable = bytes(size) if compressible else random.Random(size).randbytes(size)
    Worker(daemon).put(mlir(), executable)
    assert sha256(Worker(daemon).get(mlir()).body) == sha256(executable)
    daemon.restart()
    assert sha256(Worker(daemon).get(mlir()).body) == sha256(executable)


def test_the_first_executable_stays_unless_replaced(daemon):
    worker = Worker(daemon)
    worker.put(mlir(), b"first")
    assert worker.upload(mlir(), b"second").status == 200
    assert worker.get(mlir()).body == b"first"
    assert worker.upload(mlir(), b"third", replace=1).status == 201
    assert worker.get(mlir()).body == b"third"


def test_bad_requests_get_a_clear_error_and_the_connection_carries_on(daemon):
    worker = Worker(daemon)
    worker.lookup(mlir())
    first_socket = worker.connection.sock
    line = json.dumps(TARGET).encode() + b"\n"
    lookup = f"lookup/structural/{sha256(mlir('7.0'))}"
    other_target = worker.entry_path(mlir(), {"a": "b"})
    for reply, code, words in [
        (worker.lookup(random.Random(0).randbytes(5000)), "malformed-program", ""),
        (worker.lookup(mlir()[:-20]), "malformed-program", ""),
        (worker.lookup(mlir(), {}), "bad-request", "at least one field"),
        (worker.lookup(mlir(), {"n": 1}), "bad-request", "'n' is not a string"),
        (worker.lookup(mlir(), wait_ms="soon"), "bad-request", "Isocache-Wait-Ms"),
        (worker.lookup(mlir(), {"big": "x" * (2 << 20)}), "too-large", "1048576"),
        (worker.lookup(mlir("3.0"), with_program=False), "unknown-spelling", "send the program"),
        (worker.send("POST", lookup, line + mlir()), "checksum-mismatch", "SHA-256"),
        (worker.send("POST", "lookup/loose/00", line), "bad-request", "structural or exact"),
        (worker.send("POST", "lookup/exact/00", line), "bad-request", "64 hex digits"),
        (worker.get(mlir(), producer="jaxlib/99.0"), "send-text", "jaxlib/99.0"),
        (worker.upload(mlir("3.0"), bytes(3 << 20)), "unknown-spelling", ""),
        (worker.upload(mlir(), b"code", checksum=sha256(b"other")), "checksum-mismatch", ""),
        (worker.upload(mlir(), b"code", checksum="0" * 64), "checksum-mismatch", ""),
        (worker.send("PUT", other_target, line, checksum=sha256(b"")), "bad-request", "target"),
        (worker.send("DELETE", "entries"), "bad-request", "all=1"),
        (worker.send("DELETE", "entries?writter=x"), "bad-request", "writter"),
        (worker.send("PATCH", "stats"), "bad-method", "PATCH"),
        (worker.send("GET", "nothing"), "no-route", ""),
    ]:
        assert (reply.json()["error"], words in reply.json()["message"]) == (code, True), reply
    assert worker.connection.sock is first_socket
    assert worker.get(mlir()).status == 404
    assert daemon.metric("isocache_store_programs") == 1


def raw(daemon, data):
    with socket.create_connection(("127.0.0.1", daemon.port), timeout=30) as peer:
        peer.sendall(data)
        return peer.makefile("rb").read()


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (b"\x16\x03\x01 not http", 400),
        (b"GET /healthz HTTP/1.1\r\nContent-Length: -1", 400),
        (b"GET /healthz HTTP/1.1\r\nA: folded\r\n line", 400),
        (b"GET /healthz HTTP/1.1\r\nA: " + b"x" * 70_000, 431),
        (b"PUT /kv/a/b HTTP/1.1\r\nTransfer-Encoding: chunked", 411),
        (
            b"POST /v1/a/programs/exact HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999",
            413,
        ),
        (b"GET /v1/../stats HTTP/1.0\r\nHost: localhost", 400),
    ],
    ids=range(7),
)
def test_malformed_http_is_refused(daemon, head, status):
    assert raw(daemon, head + b"\r\n\r\n").startswith(b"HTTP/1.1 %d " % status)
    assert daemon.request("GET", "/healthz").status == 200


def test_pipelined_requests_and_expect_continue(daemon):
    put = b"PUT /kv/a/b HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    get = b"GET /kv/a/b HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    answers = raw(daemon, put + b"Content-Length: 5\r\n\r\nvalue" + get)
    assert [part[:3] for part in answers.split(b"HTTP/1.1 ")[1:]] == [b"100", b"201", b"200"]
    assert answers.endswith(b"value")


@pytest.mark.parametrize(
    ("kind", "stays"),
    [("corrupt", False), ("unloadable", False), ("disagreed", False), ("verified", True)],
)
def test_a_report_removes_only_the_executable_that_it_names(daemon, kind, stays):
    worker = Worker(daemon)
    worker.put(mlir(), b"code")
    names = {name: worker.get(mlir()).headers[f"Isocache-{name}"] for name in ("program", "target")}
    for executable, status in [(b"an older one", 200), (b"code", 200 if stays else 404)]:
        report = names | {"kind": kind, "checksum": sha256(executable)}
        assert worker.send("POST", "reports", json.dumps(report)).status == 204
        assert worker.get(mlir()).status == status
    assert daemon.metric("isocache_reports_total", kind=kind) == 2


def test_clients_cannot_make_label_values_without_bound(daemon):
    for number in range(120):
        Worker(daemon, f"ns{number}").lookup(mlir())
        Worker(daemon, "ns0").lookup(mlir(), {"compiler": f"c{number}"})
    Worker(daemon, "ns1").lookup(mlir(), {"compiler": 'x"} 1\nforged{a="'})
    lines = daemon.request("GET", "/metrics").body.decode().splitlines()
    series = [line for line in lines if line.startswith("isocache_uploads_total")]
    assert sum('namespace="ns0"' in line for line in series) == 9
    assert len({line.split('namespace="')[1].split('"')[0] for line in series}) == 101
    assert not any("forged" in line for line in lines)
    assert daemon.requests("miss") == 241
