"""Unmodified torch.compile, and Triton, on the Redis port. Each run has an empty local cache."""

import json
import tempfile
from pathlib import Path

import pytest
import redis

from support.outside import EXAMPLES, redis_port, run, team_tokens
from support.protocol import Worker
from support.tools import program

pytestmark = pytest.mark.heavy
LISTEN = ("--listen", "redis://127.0.0.1:0")


def entries_of(worker):
    lines = map(json.loads, worker.send("GET", "entries").body.splitlines())
    return [line["entry"] for line in lines if "entry" in line]


def test_torch_compile_hits_in_a_second_process(start_daemon, tmp_path):
    tokens = team_tokens(tmp_path / "tokens")
    daemon = start_daemon(*LISTEN, "--tokens", tmp_path / "tokens")
    reader = Worker(daemon, "team", tokens["read"])

    def url(name):
        return f"redis://team:{tokens[name]}@127.0.0.1:{redis_port(daemon)}?socket_timeout=5"

    def outcome(name, autograd=0):
        done = run(
            program("python", "torch"),
            EXAMPLES / "torch" / "compile.py",
            TORCHINDUCTOR_REDIS_URL=url(name),
            TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE=1,
            TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE=autograd,
            TORCHINDUCTOR_CACHE_DIR=tempfile.mkdtemp(dir=tmp_path),
            TMPDIR=tmp_path,
            # These spare each process the compiles that probe the CPU, and a header used only once.
            TORCHINDUCTOR_VEC_ISA_OK=0,
            TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS=0,
            TORCHINDUCTOR_COMPILE_THREADS=1,
        )
        return done.stdout.strip()

    # The autograd cache fails the compile if its SET gets an error.
    assert outcome("read", autograd=1) == "miss" and not entries_of(reader)
    assert (outcome("write"), outcome("read")) == ("miss", "hit")
    metrics = daemon.request("GET", "/metrics", headers=reader.headers).body.decode()
    (saved,) = (
        float(line.split()[-1])
        for line in metrics.splitlines()
        if line.startswith("isocache_saved_compile_seconds_total{") and '"team"' in line
    )
    entries = entries_of(reader)
    with redis.Redis.from_url(url("read")) as client:
        taken = [json.loads(client.get(entry["name"]))["time_taken_ms"] for entry in entries]
    assert taken == [entry["compile_ms"] for entry in entries]
    assert saved > 0 and saved == pytest.approx(sum(taken) / 1000)


def triton(tmp_path, backend, **settings):
    done = run(
        program("python", "torch"),
        Path(__file__).parent / "triton_job.py",
        TRITON_CACHE_MANAGER="triton.runtime.cache:RemoteCacheManager",
        TRITON_REMOTE_CACHE_BACKEND=backend,
        TRITON_CACHE_DIR=tempfile.mkdtemp(dir=tmp_path),
        **settings,
    )
    return done.stdout.split()


def test_triton_hits_in_a_second_process(start_daemon, tmp_path):
    daemon = start_daemon(*LISTEN)
    address = {"TRITON_REDIS_HOST": "127.0.0.1", "TRITON_REDIS_PORT": redis_port(daemon)}
    backend = "triton.runtime.cache:RedisRemoteCacheBackend"
    first, second = (triton(tmp_path, backend, **address) for _ in range(2))
    assert (first[0], second) == ("miss", ["hit", first[1]])


def test_triton_with_tokens(start_daemon, tmp_path):
    tokens = team_tokens(tmp_path / "tokens")
    daemon = start_daemon(*LISTEN, "--tokens", tmp_path / "tokens")

    def outcome(name):
        url = f"redis://team:{tokens[name]}@127.0.0.1:{redis_port(daemon)}"
        settings = {"TRITON_REDIS_URL": url, "PYTHONPATH": EXAMPLES / "torch"}
        return triton(tmp_path, "triton_backend:Backend", **settings)[0]

    assert [outcome(name) for name in ("read", "write", "read")] == ["miss", "miss", "hit"]
    writer = Worker(daemon, "team", tokens["write"])
    (binary,) = (entry["name"] for entry in entries_of(writer) if entry["name"].endswith(".cubin"))
    assert daemon.request("DELETE", f"/kv/team/{binary}", headers=writer.headers).status == 204
    assert outcome("read") == "miss"
