"""The Python client against daemons that are slow, broken or not daemons at all."""

import itertools
import random
import socket
import threading
import time
import types

import pytest

from isocache import Client, _daemons, _http, _sockets
from support.scripted_daemon import ScriptedDaemon, hit, miss, reply
from support.tools import wait_until

TARGET = {"compiler": "test"}


@pytest.fixture
def short_deadlines(monkeypatch):
    monkeypatch.setattr(_http, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(_sockets, "STALL_SECONDS", 0.2)


def ask(client, program="{}", **options):
    result = client.get_or_compile(program, TARGET, lambda: b"own", **options)
    return result.value, result.outcome


def trickle(start, pause):
    yield start
    while True:
        time.sleep(pause)
        yield b"x"


LONG = b"HTTP/1.1 200 X\r\nContent-Length: 1000000000\r\n\r\n"
USELESS = {
    "silent": lambda _: None,
    "hangs up": lambda _: [],
    "trickles its headers": lambda _: trickle(b"HTTP/1.1 200 ", 0.05),
    "trickles its body": lambda _: trickle(LONG, 0.05),
    "trickles fast": lambda _: trickle(LONG, 0.001),
    "endless headers": lambda _: itertools.repeat(b"HTTP/1.1 200 X\r\n" * 1000),
    "not HTTP": lambda _: b"-ERR unknown command\r\n\r\n",
    "cut short": lambda request: [hit(request)[:-1]],
    "a negative length": lambda _: b"HTTP/1.1 200 X\r\nContent-Length: -1\r\n\r\n",
    "a vast length": lambda _: b"HTTP/1.1 200 X\r\nContent-Length: 99999999999999999999\r\n\r\n",
    "a web page": lambda _: reply(200, b"<html>"),
    "another service's 404": lambda _: reply(404, b"[" * 100_000),
    "a redirect": lambda _: reply(302),
    "another target": lambda request: hit(request, target="0" * 64),
    "unauthorized": lambda _: reply(401, b'{"message": "no \\u001b[31m token"}'),
    "draining": lambda _: reply(503, error="draining"),
}


@pytest.mark.parametrize("fault", USELESS)
def test_compiles_for_itself_warns_once_and_bypasses(short_deadlines, caplog, fault):
    with ScriptedDaemon(USELESS[fault]) as daemon, Client(daemon.url) as client:
        first = "timeout" if fault.startswith(("silent", "trickles")) else "error"
        assert ask(client) == (b"own", first)
        assert [ask(client), ask(client)] == [(b"own", "error")] * 2
        wait_until(lambda: daemon.seen, "the request")
        assert len(daemon.seen) == 1
    [message] = caplog.messages
    assert daemon.url in message and message.isprintable()


def test_no_damage_to_a_hit_gives_other_bytes(short_deadlines):
    generator = random.Random(1)

    def damaged(request):
        if request.method != "GET":
            return miss(request)
        answer = bytearray(hit(request, compile_ms=5, created_ms=7, name="%e2%82"))
        for _ in range(generator.randint(1, 2)):
            answer[generator.randrange(len(answer))] = generator.randrange(256)
        return [answer]

    with ScriptedDaemon(damaged) as daemon:
        assert {ask(Client(daemon.url))[0] for _ in range(300)} == {b"cached", b"own"}


def test_a_daemon_that_stops_reading_cannot_hold_a_large_program(short_deadlines):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}", mode="refresh")
        result = client.get_or_compile("{}", TARGET, lambda: bytes(64 << 20))
    assert len(result.value) == 64 << 20


def test_a_slow_but_steady_download_outlasts_the_deadline(monkeypatch):
    monkeypatch.setattr(_http, "STALL_SECONDS", 1)
    monkeypatch.setattr(_sockets, "STALL_SECONDS", 1)
    body = random.Random(2).randbytes(4 << 20)

    def steady(request):
        answer = hit(request, body)
        for start in range(0, len(answer), 256 << 10):
            time.sleep(0.1)
            yield answer[start : start + (256 << 10)]

    with ScriptedDaemon(steady) as daemon:
        assert ask(Client(daemon.url)) == (body, "same-bytes")


def test_a_resolver_that_hangs_is_left_behind(short_deadlines, monkeypatch, caplog):
    done = threading.Event()

    def resolve(*_, flags=0):
        if not flags:
            done.wait()
        raise socket.gaierror("no")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    assert ask(Client("http://cache.invalid:1")) == (b"own", "error")
    done.set()
    assert "cannot resolve cache.invalid: timed out" in caplog.text


@pytest.mark.parametrize("host", ["localhost..", ".localhost", "x" * 64 + ".localhost"])
def test_a_name_that_cannot_be_encoded_is_a_warning(caplog, host):
    assert ask(Client(f"http://{host}:1")) == (b"own", "error")
    assert f"cannot resolve {host}" in caplog.text


def test_no_thread_for_the_resolver_is_a_warning(monkeypatch, caplog):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    with ScriptedDaemon(hit) as daemon:
        url = daemon.url.replace("127.0.0.1", "localhost")
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            assert ask(Client(url)) == (b"own", "error")
        assert "can't start new thread" in caplog.text
        assert ask(Client(url)) == (b"cached", "same-bytes")


def test_the_bypass_doubles_up_to_ten_minutes_and_a_success_resets_it(monkeypatch):
    clock = types.SimpleNamespace(now=0)
    monkeypatch.setattr(_daemons, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    with ScriptedDaemon(lambda _: reply(500)) as daemon, Client(daemon.url) as client:

        def seconds_until_next_request():
            start, before = clock.now, len(daemon.seen)
            while len(daemon.seen) == before:
                clock.now += 10
                ask(client)
            return clock.now - start

        ask(client)
        assert [seconds_until_next_request() for _ in range(6)] == [30, 60, 120, 240, 480, 600]
        daemon.script = hit
        assert seconds_until_next_request() == 600
        daemon.script = lambda _: reply(500)
        ask(client)
        assert seconds_until_next_request() == 30


def test_a_frozen_daemon_is_asked_nothing_more_until_a_probe_is_answered(
    short_deadlines, monkeypatch
):
    clock = types.SimpleNamespace(now=0)
    monkeypatch.setattr(_daemons, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    with ScriptedDaemon(lambda _: None) as daemon, Client(daemon.url) as client:
        ask(client)
        clock.now += 30
        assert ask(client) == (b"own", "error")
        wait_until(lambda: len(daemon.seen) == 2, "the probe")
        assert daemon.seen[1].path == "/healthz"
        daemon.script = hit

        def hits_later():
            clock.now += 60
            return ask(client) == (b"cached", "same-bytes")

        wait_until(hits_later, "the client to come back")


def test_a_full_store_costs_one_warning_and_no_hits(caplog):
    def full(request):
        if request.method == "PUT":
            return reply(507, b'{"message": "the disk is full"}', error="no-space")
        return miss(request)

    with ScriptedDaemon(full) as daemon, Client(daemon.url) as client:
        assert [ask(client), ask(client)] == [(b"own", "miss")] * 2
        daemon.script = hit
        assert ask(client) == (b"cached", "same-bytes")
    assert caplog.messages == ["isocache: a program is not cached: 507 no-space: the disk is full"]


def test_an_endless_wait_ends_at_the_deadline_with_the_program_sent_once():
    def pending(request):
        return reply(202, program="cd" * 32) if "/lookup/" in request.path else miss(request)

    with ScriptedDaemon(pending) as daemon:
        assert ask(Client(daemon.url, wait_seconds=1)) == (b"own", "timeout")
    first, *again = [request for request in daemon.seen if "/lookup/" in request.path]
    assert first.body.endswith(b"\n{}") and 0 < len(again) <= 21
    assert all(r.body.endswith(b"\n") and r.headers["isocache-program"] == "cd" * 32 for r in again)
    assert "isocache-wait-ms" not in again[-1].headers and daemon.seen[-1].method == "PUT"


def test_a_lease_is_renewed_and_ended_on_its_own_connection():
    with ScriptedDaemon(lambda request: miss(request, lease="L1", lease_ms=60)) as daemon:

        def compile():
            wait_until(lambda: sum("/leases/L1" in r.path for r in daemon.seen) >= 3, "renewals")
            return b"own"

        Client(daemon.url).get_or_compile("{}", TARGET, compile)
        assert daemon.seen[-1].method == "PUT"
        assert {request.connection for request in daemon.seen} == {0}
        with pytest.raises(ZeroDivisionError):
            Client(daemon.url).get_or_compile("{}", TARGET, lambda: 1 / 0)
        assert daemon.seen[-1][:2] == ("DELETE", "/v1/default/leases/L1")


def test_a_proxy_may_chunk_its_answers_and_close_idle_connections(caplog):
    def chunked(request):
        head = hit(request).partition(b"\r\n\r\n")[0]
        head = head.replace(b"Content-Length: 6", b"Transfer-Encoding: chunked")
        return [head + b"\r\n\r\n2;x=y\r\nca\r\n4\r\nched\r\n0\r\n\r\n"]

    with ScriptedDaemon(chunked) as daemon, Client(daemon.url) as client:
        assert [ask(client) for _ in range(3)] == [(b"cached", "same-bytes")] * 3
    assert not caplog.messages


def test_names_stay_text_in_headers():
    with ScriptedDaemon(miss) as daemon:
        ask(Client(daemon.url), name="é\r\nIsocache-Replace: 1\udcff")
    put = daemon.seen[-1].headers
    assert put["isocache-name"] == "%C3%A9%0D%0AIsocache-Replace%3A%201%5Cudcff"
    assert "isocache-replace" not in put
