"""Both clients, when the daemon is absent, frozen, refuses or answers nonsense."""

import json
import random
import signal
import socket
import time

import pytest

from support.protocol import TARGET, sha256, target_digest
from support.scripted_daemon import hit, miss, reply
from support.tools import free_port, wait_until


def test_a_restart_goes_unnoticed(daemon, client):
    worker = client(daemon.url)
    worker.ask(executable="kept")
    daemon.restart()
    assert worker.ask() == ("same-bytes", "kept")
    assert worker.log == []


def test_an_absent_daemon_costs_one_warning(client, tmp_path):
    for url in ("unix:/nonexistent/sock", f"http://127.0.0.1:{free_port()}"):
        worker = client(url)
        assert [worker.ask() for _ in range(3)] == [("error", "built")] * 3
        [warning] = worker.log
        assert url in warning


def test_a_frozen_daemon_is_waited_for_once(daemon, client):
    worker = client(daemon.url)
    daemon.process.send_signal(signal.SIGSTOP)
    assert worker.ask() == ("timeout", "built")
    daemon.process.send_signal(signal.SIGCONT)
    assert worker.ask() == ("error", "built")
    assert len(worker.log) == 1


NONSENSE = {
    "not HTTP": lambda request: [b"\x00\xffSSH-2.0\r\n\r\n"],
    "hangs up": lambda request: [],
    "a web page": lambda request: reply(200, b"<html>"),
    "another server's 404": lambda request: reply(404, b"Not found"),
    "a redirect": lambda request: b"HTTP/1.1 302 X\r\nLocation: /a\r\nContent-Length: 0\r\n\r\n",
    "another target": lambda request: hit(request, target="0" * 64),
    "truncated body": lambda request: [hit(request)[:-2]],
    "huge length": lambda request: [hit(request).replace(b"Length: 6", b"Length: 99999999999999")],
    "failure": lambda request: reply(500, b'{"message": "\\u001b[2J\\n"}', error="internal"),
    "never knows the program": lambda request: (
        miss(request) if request.method == "GET" else reply(409, error="unknown-spelling")
    ),
}


@pytest.mark.parametrize("kind", NONSENSE)
def test_nonsense_is_one_warning_and_a_bypass(fake, client, kind):
    server = fake(NONSENSE[kind])
    worker = client(server.url)
    assert worker.ask() == ("error", "built")
    asked = len(server.seen)
    assert worker.ask() == ("error", "built")
    assert 1 <= asked == len(server.seen) <= 2
    [warning] = worker.log
    assert server.url in warning and warning.isprintable()


def test_a_wrong_checksum_is_reported_and_replaced(fake, client):
    wrong = sha256(b"other")
    server = fake(lambda r: hit(r, checksum=wrong) if r.method == "GET" else miss(r))
    assert client(server.url).ask() == ("miss", "built")
    [report] = [json.loads(r.body) for r in server.seen if r.path.endswith("/reports")]
    assert (report["kind"], report["checksum"], report["program"]) == ("corrupt", wrong, "ab" * 32)
    assert report["target"] == target_digest(TARGET)
    assert server.seen[-1].headers["isocache-replace"] == "1"


def test_a_corrupt_hit_is_asked_for_once_more(fake, client):
    def corrupt_at_first(request):
        if request.method == "GET":
            return hit(request, checksum="0" * 64)
        return (
            hit(request, target=target_digest(TARGET))
            if "/lookup/" in request.path
            else miss(request)
        )

    server = fake(corrupt_at_first)
    assert client(server.url).ask() == ("same-bytes", "cached")
    assert server.seen[-1].headers["isocache-want-lease"] == "1"


@pytest.mark.parametrize(("status", "error"), [(507, "no-space"), (403, "forbidden")])
def test_a_daemon_that_refuses_uploads_stays_in_use(fake, client, status, error):
    refusal = reply(
        status, json.dumps({"error": error, "message": "not here"}).encode(), error=error
    )
    server = fake(lambda request: refusal if request.method == "PUT" else miss(request))
    worker = client(server.url)
    assert worker.ask() == worker.ask() == ("miss", "built")
    [warning] = worker.log
    assert "not here" in warning


def test_a_bypass_doubles_and_ends(fake, client):
    times = []

    def busy_at_first(request):
        times.append(time.monotonic())
        return reply(503, error="busy") if len(times) <= 3 else hit(request)

    worker = client(fake(busy_at_first).url, bypass_ms=100)
    wait_until(lambda: worker.ask() == ("same-bytes", "cached"), "the bypass to end")
    assert all(times[n + 1] - times[n] >= 0.1 * 2**n for n in range(3))
    assert len(worker.log) == 1


def test_a_connection_that_is_never_accepted_is_given_up(client, stack, language):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
    stack.enter_context(socket.create_connection(listener.getsockname()))  # fills the backlog
    worker = client(f"http://127.0.0.1:{listener.getsockname()[1]}")
    assert worker.ask()[1] == "built"
    assert ("no connection in 250 ms" if language == "cpp" else "timed out") in worker.log[0]


def test_too_large_an_executable_leaves_the_daemon_in_use(start_daemon, client):
    worker = client(start_daemon("--max-size", "4M").url)
    large = random.Random(0).randbytes(6_000_000).hex()
    assert worker.ask(executable=large) == ("miss", large)
    assert [worker.ask()[0] for _ in range(2)] == ["miss", "same-bytes"]
    assert len(worker.log) == 1
