import json
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.protocol import TARGET, Worker, mlir, sha256
from support.tools import ROOT, clean_env, wait_until

HOLDER = """
import sys, time, types
from support.daemon import UnixConnection
from support.protocol import TARGET, Worker, mlir, sha256
worker = Worker(types.SimpleNamespace(connect=lambda: UnixConnection(sys.argv[1])))
print(worker.wait(mlir()).headers["Isocache-Lease"], flush=True)
time.sleep(120)
"""


def await_waiters(daemon, count):
    wait_until(lambda: daemon.metric("isocache_waiters") == count, f"{count} waiters")


def compile_or_get(daemon, number):
    worker = Worker(daemon)
    source = mlir(name=f"worker{number}")
    reply = worker.wait(source)
    if reply.status == 200:
        return reply.body
    assert reply.status == 404, reply
    # With the program: so many spellings have arrived that this one may have been forgotten.
    worker.put(source, b"code")
    return "compiled"


@pytest.mark.parametrize("killed", [False, True], ids=["holder-uploads", "holder-is-killed"])
def test_a_thousand_clients_cause_one_compile(start_daemon, killed):
    # A lease time beyond the test's own shows that the takeover does not wait for it.
    daemon = start_daemon("--lease-time", "5m")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    command = [sys.executable, "-c", HOLDER, daemon.socket]
    env = clean_env(PYTHONPATH=ROOT / "tests")
    with (
        ThreadPoolExecutor(1000) as pool,
        subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as holder,
    ):
        try:
            assert holder.stdout.readline().strip().isdigit()
            futures = [pool.submit(compile_or_get, daemon, number) for number in range(1000)]
            await_waiters(daemon, 1000)
            if killed:
                holder.kill()
            else:
                Worker(daemon).put(mlir(), b"code")
            results = [future.result() for future in futures]
        finally:
            holder.kill()
    assert (results.count("compiled"), results.count(b"code")) == (killed, 1000 - killed)
    assert daemon.requests("waited") == 1000 - killed
    assert daemon.metric("isocache_uploads_total") == 1


def test_a_renewed_lease_holds_and_a_silent_one_passes_on(start_daemon):
    daemon = start_daemon("--lease-time", "3s")
    holder, waiter = Worker(daemon), Worker(daemon)
    lease = holder.wait(mlir()).headers["Isocache-Lease"]
    for _ in range(8):
        assert waiter.lookup(mlir(), want_lease=1, wait_ms=500).status == 202
        assert holder.send("POST", f"leases/{lease}").status == 204
    assert waiter.wait(mlir()).headers["Isocache-Lease"] not in (None, lease)
    assert holder.send("POST", f"leases/{lease}").json()["error"] == "no-lease"
    assert holder.upload(mlir(), b"late but welcome").status == 201


def test_a_lease_through_a_proxy_outlives_its_connection(daemon):
    holder = Worker(daemon)
    holder.headers["Via"] = "1.1 proxy"
    lease = holder.wait(mlir()).headers["Isocache-Lease"]
    holder.connection.close()
    wait_until(lambda: daemon.metric("isocache_connections") == 1, "the close")
    assert holder.send("POST", f"leases/{lease}").status == 204


def test_a_program_that_cannot_compile_makes_no_long_queue(daemon):
    def fail(_):
        worker = Worker(daemon)
        lease = worker.wait(mlir()).headers["Isocache-Lease"]
        if lease:
            worker.send("DELETE", f"leases/{lease}")
        return lease is not None

    with ThreadPoolExecutor(30) as pool:
        assert sum(pool.map(fail, range(30))) == 3


def test_a_refused_upload_passes_the_lease_on(daemon):
    holder = Worker(daemon)
    holder.wait(mlir())
    assert holder.upload(mlir(), b"code", checksum="1" * 64).status == 400
    assert "Isocache-Lease" in Worker(daemon).lookup(mlir(), want_lease=1).headers


def test_a_client_that_does_not_wait_misses_without_a_lease(daemon):
    holder = Worker(daemon)
    holder.wait(mlir())
    reply = Worker(daemon).lookup(mlir(), want_lease=1)
    assert (reply.status, reply.headers["Isocache-Lease"]) == (404, None)
    assert daemon.metric("isocache_misses_total", **{"class": "compiling"}) == 1


def test_a_read_only_client_waits_for_an_upload_and_stores_nothing(daemon):
    reply = Worker(daemon).lookup(mlir(), want_lease=1, read_only=1)
    assert (reply.status, reply.headers["Isocache-Lease"]) == (404, None)
    assert daemon.metric("isocache_store_programs") == 0
    holder, reader = Worker(daemon), Worker(daemon)
    holder.wait(mlir())
    renamed = mlir(name="readers")
    program = reader.lookup(renamed, read_only=1, wait_ms=100).headers["Isocache-Program"]
    holder.upload(mlir(), b"code")
    assert reader.lookup(renamed, with_program=False, read_only=1, program=program).body == b"code"
    assert daemon.metric("isocache_store_spellings") == 1


def test_sigterm_lets_a_compile_finish_and_serves_its_waiters(start_daemon):
    daemon = start_daemon("--drain-time", "1m")
    holder = Worker(daemon)
    holder.wait(mlir())
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(Worker(daemon).wait, mlir())
        await_waiters(daemon, 1)
        daemon.process.send_signal(signal.SIGTERM)
        wait_until(lambda: daemon.request("GET", "/readyz").status == 503, "draining")
        assert daemon.request("GET", "/healthz").status == 200
        assert Worker(daemon).wait(mlir("2.0")).json()["error"] == "draining"
        assert holder.upload(mlir(), b"code").status == 201
        assert waiter.result().body == b"code"
    assert daemon.process.wait(30) == 0
    assert not daemon.socket.exists()


def test_draining_ends_at_its_deadline(start_daemon):
    daemon = start_daemon("--drain-time", "1s", "--lease-time", "5m")
    holder = Worker(daemon)
    holder.wait(mlir())
    assert daemon.stop() == 0


def test_a_lease_lasts_as_long_as_its_upload_moves(start_daemon):
    daemon = start_daemon("--lease-time", "3s")
    holder, waiter = Worker(daemon), Worker(daemon)
    holder.wait(mlir())
    line, piece = json.dumps(TARGET).encode() + b"\n", bytes(1 << 20)

    def body():
        yield line
        for _ in range(9):
            yield piece
            assert waiter.lookup(mlir(), want_lease=1, wait_ms=500).status == 202
        yield piece

    holder.headers["Content-Length"] = len(line) + 10 * len(piece)
    path = holder.entry_path(mlir(), TARGET)
    assert holder.send("PUT", path, body(), checksum=sha256(10 * piece)).status == 201
