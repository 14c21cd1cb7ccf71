"""kill -9 of a daemon that is busy with puts, gets and evictions, checked against a model.

ISOCACHE_CRASH_KILLS sets the number of kills.
"""

import http.client
import itertools
import json
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from support.protocol import Worker, sha256
from support.tools import wait_until

KILLS = int(os.environ.get("ISOCACHE_CRASH_KILLS", "12"))
SIZES = [10, 5_000, 60_000, 70_000, 300_000, 1_200_000]
# This namespace always has room, and its entries are worth the most: no eviction excuses a loss.
KEPT = "kept"


def executable(version):
    """Several programs may get the same version, and so share a body."""
    rng = random.Random(version)
    size = SIZES[version % len(SIZES)]
    return rng.randbytes(size) if version % 5 else rng.randbytes(size // 8 + 1) * 8


class Client:
    """Has programs of its own, and knows which checksums each may rightly have."""

    def __init__(self, number, namespace, programs, versions):
        self.rng = random.Random(number)
        self.namespace = namespace
        self.versions = versions
        self.sources = (json.dumps({"client": number, "n": n}).encode() for n in itertools.count())
        self.allowed = {next(self.sources): {None} for _ in range(programs)}
        self.acknowledged = self.evicted = self.cut_short = 0

    def put(self, worker, source):
        if self.namespace != KEPT:
            # Each is put only once, so that no record of an earlier eviction can excuse its loss.
            del self.allowed[source]
            source = next(self.sources)
            self.allowed[source] = {None}
        body = executable(self.rng.choice(self.versions))
        assert worker.send("POST", "programs/structural", source).status == 200
        self.allowed[source].add(sha256(body))
        self.cut_short += 1
        compile_ms = 10**7 if self.namespace == KEPT else 10
        reply = worker.upload(source, body, replace=1, compile_ms=compile_ms)
        self.cut_short -= 1
        assert reply.status in (201, 409), reply.body
        if reply.status == 201:
            self.allowed[source] = {sha256(body)}
            self.acknowledged += 1

    def get(self, worker, source):
        reply = worker.get(source)
        assert reply.status in (200, 404), reply.body
        found = sha256(reply.body) if reply.status == 200 else None
        if found is None and None not in self.allowed[source]:
            assert self.namespace != KEPT, f"{source} was lost"
            assert worker.explain(source)["class"] == "evicted", f"{source} was lost"
            self.evicted += 1
        else:
            assert found in self.allowed[source], f"{source} has a wrong or partial executable"
        self.allowed[source] = {found}

    def work_until_killed(self, daemon):
        worker = Worker(daemon, self.namespace)
        try:
            while True:
                action = self.put if self.rng.random() < 0.6 else self.get
                action(worker, self.rng.choice(list(self.allowed)))
        except (OSError, http.client.HTTPException):
            pass

    def check(self, daemon):
        worker = Worker(daemon, self.namespace)
        for source in self.allowed:
            self.get(worker, source)


def test_kills_lose_nothing_acknowledged_and_serve_nothing_wrong(start_daemon):
    daemon = start_daemon("--max-size", "16M", "--min-free", "0")
    clients = [Client(number, "churn", 30, range(300)) for number in range(3)]
    small = [version for version in range(60) if len(executable(version)) < 100_000]
    clients.append(Client(3, KEPT, 12, small))
    worker = Worker(daemon, "churn")
    while not daemon.metric("isocache_evictions_total", reason="size"):
        for client in clients[:3]:
            for source in client.rng.sample(list(client.allowed), 10):
                client.put(worker, source)
    for client in clients:
        client.check(daemon)

    rng = random.Random(1)
    with ThreadPoolExecutor(len(clients)) as pool:
        for _ in range(KILLS):
            working = [pool.submit(client.work_until_killed, daemon) for client in clients]
            time.sleep(rng.uniform(0.01, 0.5))
            assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL, daemon.log.read_text()
            for work in working:
                work.result()
            assert "damaged" not in daemon.log.read_text()
            daemon.start()
            list(pool.map(lambda client: client.check(daemon), clients))
            assert daemon.metric("isocache_corruptions_total") == 0

    tally = {
        name: sum(getattr(client, name) for client in clients)
        for name in ("acknowledged", "evicted", "cut_short")
    }
    print(f"{KILLS} kills: {tally}")
    assert all(tally.values()), tally

    # No file outlives its entries, wherever a kill left it.
    for namespace in ("churn", KEPT):
        assert b'"done":true' in Worker(daemon, namespace).send("DELETE", "entries?all=1").body
    wait_until(
        lambda: not [*daemon.data.glob("bodies/*/*"), *daemon.data.glob("incoming/*")],
        "orphans to be swept",
    )
