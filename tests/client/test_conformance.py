"""Holds the C++ and the Python client to the same behaviour."""

import contextlib
import json
import random
import re
import signal
import socket
import time

import pytest

from support.certificates import make_identity
from support.drivers import Driver
from support.protocol import TARGET, Worker, create_token, mlir, sha256, target_digest
from support.scripted_daemon import ScriptedDaemon, hit, miss, reply
from support.tools import free_port, wait_until


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture(params=["cpp", "python"])
def language(request):
    return request.param


@pytest.fixture
def client(stack, language):
    return lambda url, **settings: stack.enter_context(Driver(language, url, **settings))


@pytest.fixture
def fake(stack):
    return lambda script: stack.enter_context(ScriptedDaemon(script))


@pytest.fixture
def done(tmp_path):
    """The file that ends a held compile."""
    yield tmp_path / "done"
    (tmp_path / "done").touch()


def await_waiter(daemon):
    wait_until(lambda: daemon.metric("isocache_waiters") == 1, "a waiter")


def test_compiles_once_for_equivalent_programs_and_again_for_others(daemon, client):
    worker = client(daemon.url)
    assert worker.ask(executable="one") == ("miss", "one")
    assert worker.ask() == ("same-bytes", "one")
    assert worker.ask(mlir(name="other", line=9)) == ("equivalent", "one")
    assert worker.ask(mlir("2.0"), executable="") == ("miss", "")
    assert worker.ask(mlir("2.0")) == ("same-bytes", "")
    assert worker.ask(target=TARGET | {"version": "2"}) == ("miss", "built")
    assert worker.log == []


def test_the_other_language_hits_with_provenance(daemon, client, language, stack):
    target = {"é": 'ü\n"', "z": "", "Z": "1", "𝛑": "\0", "\uffee": "x", "extra": "own"}
    name, big = "step\r\n→ 100%", "x" * 3_000_000
    writer = client(daemon.http_url, target_extra="ffi 2")
    assert writer.ask(target=target, name=name, executable=big) == ("miss", big)

    other = "python" if language == "cpp" else "cpp"
    reader = stack.enter_context(Driver(other, daemon.url, target_extra="ffi 2"))
    reader.send(target=dict(reversed(target.items())))
    answer = reader.receive()
    entry = json.loads(daemon.cli("ls", "--json").stdout)
    assert (answer["outcome"], answer["executable"]) == ("same-bytes", big)
    assert entry["target_digest"] == target_digest(target | {"extra": "own\nffi 2"})
    assert "@" in answer["writer"]
    assert "100%" in answer["name"]
    for field in ("writer", "name", "fingerprint", "compile_ms"):
        assert answer[field] == entry[field]
    assert int(answer["created"]) == entry["created_ms"] // 1000


@pytest.mark.parametrize("setting", [{"namespace": "b"}, {"target_extra": "x"}, {"level": "exact"}])
def test_settings_split_the_cache(daemon, client, setting):
    Worker(daemon).put(mlir(), b"cached")
    worker = client(daemon.url, **setting)
    assert worker.ask() == ("miss", "built")
    assert worker.ask(mlir(line=2))[0] == ("miss" if "level" in setting else "equivalent")


def test_modes(daemon, client):
    Worker(daemon).put(mlir(), b"cached")
    assert client(daemon.url, mode="off").ask() == ("off", "built")
    reader = client(daemon.url, mode="read-only")
    assert reader.ask(mlir(line=2)) == ("equivalent", "cached")
    assert reader.ask(mlir("2.0")) == reader.ask(mlir("2.0")) == ("miss", "built")
    assert daemon.metric("isocache_store_spellings") == 1
    refresher = client(daemon.url, mode="refresh")
    for program in (mlir(), mlir("3.0")):
        assert refresher.ask(program, executable="new") == ("miss", "new")
        assert reader.ask(program) == ("same-bytes", "new")


def test_explains_misses_on_request(daemon, client):
    Worker(daemon).put(mlir(), b"cached")
    worker = client(daemon.url, explain=1)
    worker.ask()
    worker.ask(target=TARGET | {"version": "7"}, name="step")
    [line] = worker.log
    assert re.fullmatch(r"isocache: miss on step: other-target: .*version.*7.*", line)


def test_bad_programs_compile_and_leave_the_daemon_in_use(daemon, client):
    worker = client(daemon.url)
    assert worker.ask(mlir().replace(b"dense<1.0>", b"dense_resource<__elided__>")) == (
        "declined",
        "built",
    )
    assert worker.log == []
    assert worker.ask(b"module {") == worker.ask(b"module {") == ("error", "built")
    assert len(worker.log) == 1
    assert [worker.ask()[0] for _ in range(2)] == ["miss", "same-bytes"]


def test_an_unloadable_executable_is_replaced(daemon, client):
    Worker(daemon).put(mlir(), b"broken")
    worker = client(daemon.url)
    assert worker.ask(unloadable="broken") == ("miss", "built")
    assert worker.ask() == ("same-bytes", "built")
    assert daemon.metric("isocache_reports_total", kind="unloadable") == 1


def test_one_worker_replaces_an_unloadable_executable(daemon, client, done):
    Worker(daemon).put(mlir(), b"broken")
    holder, waiter = client(daemon.url), client(daemon.url)
    holder.start_compile(done, unloadable="broken", executable="mended")
    waiter.send(unloadable="broken")
    await_waiter(daemon)
    done.touch()
    assert holder.result() == ("miss", "mended")
    assert waiter.result() == ("waited", "mended")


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


def test_a_lease_outlasts_its_time_while_the_compile_runs(start_daemon, client, done):
    daemon = start_daemon("--lease-time", "1500ms")
    holder, waiter = client(daemon.url), client(daemon.http_url)
    holder.start_compile(done, executable="slow")
    waiter.send()
    await_waiter(daemon)
    time.sleep(2.5)
    done.touch()
    assert holder.result() == ("miss", "slow")
    assert waiter.result() == ("waited", "slow")


@pytest.mark.parametrize("end", ["fails", "is killed but its forked child lives"])
def test_a_waiter_takes_over_when_the_holder(start_daemon, client, done, end):
    daemon = start_daemon("--lease-time", "4m")
    holder, waiter = client(daemon.url), client(daemon.url, wait_seconds=30)
    holder.start_compile(done, fail=True, helper=True)
    waiter.send(hold=done.with_name("second"))
    await_waiter(daemon)
    if end == "fails":
        done.touch()
        assert holder.receive() == {"raised": "the compile failed"}
    else:
        holder.process.kill()
    assert waiter.receive() == "compiling"
    done.with_name("second").touch()
    assert waiter.result() == ("miss", "built")
    assert daemon.requests("miss") == 2
    assert Worker(daemon).get(mlir()).body == b"built"


def test_a_waiter_gives_up_at_its_deadline(daemon, client, language, done):
    client(daemon.url).start_compile(done)
    outcome = "timeout" if language == "cpp" else "miss"
    assert client(daemon.url, wait_seconds=0.2).ask(executable="own") == (outcome, "own")
    assert daemon.requests("miss") == 2
    assert Worker(daemon).get(mlir()).body == b"own"


def test_threads_share_a_client_and_one_compile(daemon, client):
    worker = client(daemon.url)
    worker.send(threads=24)
    answers = worker.receive()
    assert [answer["executable"] for answer in answers] == ["built"] * 24
    assert sum(answer["compiled"] for answer in answers) == 1


def test_a_forked_child_has_its_own_connection(fake, client):
    server = fake(hit)
    worker = client(server.url)
    for order in ({}, {"fork": True}, {}):
        assert worker.ask(**order) == ("same-bytes", "cached")
    assert [request.connection for request in server.seen] == [0, 1, 0]


def test_a_lease_is_renewed_and_ended_on_its_own_connection(fake, client, done):
    server = fake(lambda request: miss(request, lease="L1", lease_ms=90))
    worker = client(server.url)
    worker.start_compile(done)
    wait_until(lambda: sum("/leases/L1" in r.path for r in server.seen) >= 2, "renewals")
    done.touch()
    assert worker.result() == ("miss", "built")
    assert server.seen[-1].method == "PUT"
    assert len({request.connection for request in server.seen[1:]}) == 1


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


def test_a_frozen_daemon_is_waited_for_once(daemon, client, language):
    worker = client(daemon.url)
    daemon.process.send_signal(signal.SIGSTOP)
    assert worker.ask() == ("timeout" if language == "cpp" else "error", "built")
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


def test_addresses_are_tried_in_the_agreed_order(fake, client):
    servers = [fake(hit) for _ in range(4)]
    for server in servers:
        server.script = lambda request, url=server.url: hit(request, url.encode())

    def ranked(target):
        suffix = f"\nns\n{target_digest(target)}"
        return sorted(servers, key=lambda s: sha256((s.url + suffix).encode()), reverse=True)

    worker = client(" , ".join(server.url for server in servers), namespace="ns")
    for target in ({"n": str(n)} for n in range(12)):
        assert worker.ask(target=target) == ("same-bytes", ranked(target)[0].url)
    for failing, following in zip(ranked(TARGET), ranked(TARGET)[1:], strict=False):
        failing.script = lambda request: reply(503, error="draining")
        assert worker.ask() == ("same-bytes", following.url)


def test_unix_sockets_come_first(daemon, fake, client):
    server = fake(hit)
    worker = client(f"{server.url},unix:/nonexistent/sock,{daemon.url}")
    assert [worker.ask()[0] for _ in range(2)] == ["miss", "same-bytes"]
    assert server.seen == []


def test_proxy_variables_are_ignored(fake, client):
    server, proxy = fake(hit), fake(hit)
    env = {"http_proxy": proxy.url, "ALL_PROXY": proxy.url, "no_proxy": "", "NO_PROXY": ""}
    assert client(server.url, env=env).ask() == ("same-bytes", "cached")
    assert proxy.seen == []


def test_tokens(start_daemon, client, tmp_path):
    file = tmp_path / "tokens.toml"
    write, read = create_token(file, "w", "default=write"), create_token(file, "r", "default=read")
    daemon = start_daemon("--tokens", file)
    reader = client(daemon.url, token=read)
    assert reader.ask() == ("miss", "built")
    assert client(daemon.url, token=write).ask(executable="shared") == ("miss", "shared")
    assert reader.ask() == ("same-bytes", "shared")
    assert reader.log == []
    assert reader.ask(unloadable="shared") == ("miss", "built")
    assert reader.ask() == ("same-bytes", "shared")
    stranger = client(daemon.url, token="wrong-secret")
    assert stranger.ask() == ("error", "built")
    [warning] = stranger.log
    assert "wrong-secret" not in warning


@pytest.fixture
def tls_daemon(start_daemon, tmp_path):
    """Gives the address of a daemon with a certificate for `address`, and the authority."""

    def start(address, mutual=False):
        authority = make_identity(tmp_path, "authority")
        server = make_identity(tmp_path, "server", authority, address)
        flags = ["--listen", "https://127.0.0.1:0", "--tls-cert", server.cert]
        flags += ["--tls-key", server.key, *(["--tls-client-ca", authority.cert] * mutual)]
        log = start_daemon(*flags).log.read_text()
        return re.search(r"https://127\.0\.0\.1:\d+", log)[0], authority

    return start


def test_tls_verifies_the_authority(tls_daemon, client, tmp_path):
    url, authority = tls_daemon("IP:127.0.0.1")
    worker, big = client(url, ca_file=authority.cert), "x" * 3_000_000
    assert worker.ask(executable=big) == ("miss", big)
    assert worker.ask(fork=True) == worker.ask() == ("same-bytes", big)
    for doubter in (client(url), client(url, ca_file=make_identity(tmp_path, "other").cert)):
        assert doubter.ask() == ("error", "built")
        assert "certificate" in doubter.log[0]


def test_tls_verifies_the_name(tls_daemon, client):
    url, authority = tls_daemon("DNS:elsewhere.invalid")
    worker = client(url, ca_file=authority.cert)
    assert worker.ask() == ("error", "built")
    assert "certificate" in worker.log[0]


def test_mutual_tls(tls_daemon, client, tmp_path):
    url, authority = tls_daemon("IP:127.0.0.1", mutual=True)
    known = make_identity(tmp_path, "known", authority)
    unknown = make_identity(tmp_path, "unknown", make_identity(tmp_path, "other"))

    def outcome(identity):
        files = {"cert_file": identity.cert, "key_file": identity.key} if identity else {}
        return client(url, ca_file=authority.cert, **files).ask()[0]

    assert [outcome(i) for i in (known, known, unknown, None)] == [
        "miss",
        "same-bytes",
        "error",
        "error",
    ]
