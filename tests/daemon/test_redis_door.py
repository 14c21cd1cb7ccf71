"""The Redis port, with redis-py and with raw bytes."""

import json
import random
import signal
import socket

import pytest
import redis
from redis.exceptions import AuthenticationError

from support.daemon import Daemon
from support.outside import redis_port, team_tokens
from support.protocol import create_token
from support.tools import wait_until

LISTEN = ("--listen", "redis://127.0.0.1:0")


@pytest.fixture(scope="module")
def door():
    with Daemon(*LISTEN) as daemon:
        yield daemon


@pytest.fixture(params=[2, 3], ids=["RESP2", "RESP3"])
def connect(request):
    clients = []

    def connect(daemon, credentials=""):
        url = f"redis://{credentials}127.0.0.1:{redis_port(daemon)}"
        clients.append(redis.Redis.from_url(url, protocol=request.param, socket_timeout=60))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


def command(*words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


def converse(daemon, *pieces):
    """All that the daemon says to these bytes, until it closes the connection."""
    with socket.create_connection(("127.0.0.1", redis_port(daemon)), timeout=60) as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            peer.sendall(piece)
        peer.shutdown(socket.SHUT_WR)
        return peer.makefile("rb").read()


@pytest.mark.parametrize("size", [0, 1, 65_536, 20_000_001])
def test_a_value_comes_back_whole(door, connect, size):
    client, value = connect(door), random.Random(size).randbytes(size)
    key = b"any\r\n\0\xff bytes"
    assert client.set(key, value)
    assert client.get(key) == value
    assert client.mget(["absent", key, "absent"]) == [None, value, None]


def test_a_pipeline_keeps_its_order_around_errors(door, connect):
    pipeline = connect(door).pipeline(transaction=False)
    for number in range(50):
        pipeline.set("counter", number).get("counter").incr("counter").set("counter", 0, ex=5)
    answers = pipeline.execute(raise_on_error=False)
    assert answers[1::4] == [b"%d" % number for number in range(50)]
    assert all("unknown command 'INCRBY'" in str(error) for error in answers[2::4])
    assert all("no options" in str(error) for error in answers[3::4])


def test_a_clients_greeting_is_no_error(start_daemon, connect):
    daemon = start_daemon(*LISTEN)
    assert connect(daemon).ping()
    assert b"bad-request" not in daemon.request("GET", "/metrics").body


def test_it_shares_its_keys_with_kv_and_the_user_is_the_namespace(door, connect):
    connect(door, "team:unused@").set("pt2:a/b", "value")
    assert door.request("GET", "/kv/team/pt2:a/b").body == b"value"
    assert connect(door).get("pt2:a/b") is None
    door.request("PUT", "/kv/default/other", b"way")
    assert connect(door).get("other") == b"way"


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ({"data": "x" * 100, "time_taken_ms": 1500}, 1.5),
        # The field straddles the end of a piece of the stream.
        ({"data": "x" * ((1 << 20) - 20), "time_taken_ms": 2500}, 2.5),
        ({"time_taken_ms": 250, "triton_cache_hash": "A" * 52}, 0.25),
        ({"time_taken_ms": -5}, 0),
        ({"time_taken_ms": "soon"}, 0),
        ({"data": '"time_taken_ms": 9000'}, 0),
    ],
)
def test_inductors_time_counts_as_saved(door, value, seconds):
    before = door.metric("isocache_saved_compile_seconds_total")
    converse(door, command(b"SET", b"graph", json.dumps(value).encode()), command(b"GET", b"graph"))
    assert door.metric("isocache_saved_compile_seconds_total") - before == pytest.approx(seconds)


def test_rights_and_revocation(start_daemon, connect, tmp_path):
    file = tmp_path / "tokens"
    tokens = team_tokens(file)
    daemon = start_daemon(*LISTEN, "--tokens", file)
    reader, writer, stranger = (connect(daemon, f"team:{token}@") for token in tokens.values())
    assert writer.set("key", "value")
    assert reader.set("key", bytes(3 << 20)) is None
    for refused in lambda: stranger.set("key", "other"), lambda: stranger.mget(["key"]):
        with pytest.raises(AuthenticationError, match="in namespace 'team'"):
            refused()
    assert reader.get("key") == b"value"
    for credentials in "", "team:wrong@":
        with pytest.raises(AuthenticationError):
            connect(daemon, credentials).get("key")

    file.unlink()
    create_token(file, "new", "team=read")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in daemon.log.read_text(), "the reload")
    with pytest.raises(AuthenticationError):
        reader.get("key")
    assert not any(token in daemon.log.read_text() for token in tokens.values())


def test_a_value_beyond_the_cap_is_counted_and_not_set(start_daemon, connect):
    daemon = start_daemon(*LISTEN, "--max-size", "64M")
    client = connect(daemon)
    assert client.set("key", "old") is True
    assert client.set("key", random.Random(0).randbytes(70 << 20)) is None
    assert daemon.metric("isocache_http_errors_total") == 1
    assert client.get("key") == b"old"


def test_commands_may_arrive_byte_by_byte(door):
    stream = command(b"set", b"slow", b"v") + command(b"Get", b"slow") + command(b"QUIT")
    answer = converse(door, *(stream[i : i + 1] for i in range(len(stream))))
    assert answer == b"+OK\r\n$1\r\nv\r\n+OK\r\n"


@pytest.mark.parametrize(
    "words",
    [
        [b"GET"],
        [b"GET", b""],
        [b"GET", b"a", b"b"],
        [b"GET", b"k" * 4097],
        [b"MGET"],
        [b"SET", b"k"],
        [b"SET", b"", b"v"],
        [b"SET", b"k" * 4097, b"v"],
        [b"SELECT", b"1"],
        [b"HELLO", b"4"],
        [b"AUTH", b"../team", b"token"],
        [b"FLUSHALL"],
        [b"X\r\n+OK"],
        [b"HSET", b"k", b"field", bytes(100_000)],
        [b"DEL", *[b"k"] * 100],
    ],
)
def test_a_bad_command_gets_one_error_and_the_next_one_works(door, words):
    error, *rest = converse(door, command(*words), command(b"PING")).split(b"\r\n")
    assert error.startswith(b"-") and rest == [b"+PONG", b""]


@pytest.mark.parametrize(
    "stream",
    [b"PING\r\n", b"*-1\r\n", b"*1025\r\n", b"*1\r\n:1\r\n", b"*1\r\n$2\r\nPING\r\n", b"*" * 99],
)
def test_a_broken_stream_ends_the_connection(door, stream):
    answer = converse(door, stream + command(b"PING"))
    assert answer.startswith(b"-ERR Protocol error") and answer.count(b"\r\n") == 1


def test_an_http_request_runs_nothing(door):
    body = command(b"SET", b"from-a-page", b"x")
    head = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    assert converse(door, head + body).startswith(b"-ERR Protocol error")
    assert door.request("GET", "/kv/default/from-a-page").status == 404


def test_an_interrupted_set_leaves_the_old_value(door):
    converse(door, command(b"SET", b"cut", b"old"), command(b"SET", b"cut", b"newer")[:-4])
    assert converse(door, command(b"GET", b"cut")) == b"$3\r\nold\r\n"
