"""JAX through isocache, beside JAX's own cache on a local disk with zstandard."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from bench.peers.rows import Row, in_turn
from support.daemon import Daemon
from support.tools import ROOT, clean_env

HIT_ROUNDS = 5
ROUNDS = 3
PEER = "JAX's cache"
Settings = dict[str, object]


def own_cache(folder: Path, *, keep_all: bool = True) -> Settings:
    threshold = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0} if keep_all else {}
    return {"JAX_COMPILATION_CACHE_DIR": folder} | threshold


def start(task: str, layers: int, settings: Settings) -> subprocess.Popen[str]:
    env = clean_env(JAX_PLATFORMS="cpu", PYTHONPATH=ROOT / "examples/jax", **settings)
    command = [sys.executable, str(Path(__file__).with_name("jax_worker.py")), task, str(layers)]
    return subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def finish(worker: subprocess.Popen[str]) -> Any:
    with worker:
        output = worker.stdout.read()
    assert worker.returncode == 0
    return json.loads(output)


def hits(folder: Path) -> list[Row]:
    rows = []
    with Daemon() as daemon:
        sides = [{"ISOCACHE_URL": daemon.url}, own_cache(folder)]
        for layers in (12, 48):
            for side in sides:
                fill = start("cold", layers, side)
                fill.communicate()
            runs = [
                [finish(start("hit", layers, side)) for side in sides] for _ in range(HIT_ROUNDS)
            ]
            peer = [theirs["same"] for _, theirs in runs]
            for kind, work, target in [
                ("same", "JAX hit", 0.5),
                ("unseen", "JAX hit, unseen spelling", 0.7),
            ]:
                ours = [mine[kind] for mine, _ in runs]
                rows.append(Row(f"{work}, {layers} layers", "ms", ours, PEER, peer, target))
    return rows


def warm_start(folder: Path) -> list[Row]:
    results = set()

    def seconds(settings: Settings) -> float:
        started = time.monotonic()
        results.add(finish(start("script", 12, settings)))
        return time.monotonic() - started

    with Daemon() as daemon:
        sides = [
            lambda: seconds({"ISOCACHE_URL": daemon.url}),
            lambda: seconds(own_cache(folder / "defaults", keep_all=False)),
            lambda: seconds(own_cache(folder / "all")),
        ]
        in_turn(1, *sides)
        ours, defaults, keeping_all = in_turn(ROUNDS, *sides)
    assert len(results) == 1, results
    work = "Warm start, 200 small programs and one large"
    return [
        Row(work, "s", ours, f"{PEER} at its defaults", defaults, 1 / 3),
        Row(work, "s", ours, f"{PEER}, thresholds at zero", keeping_all, 1.0),
    ]


def cold_start(folder: Path) -> list[Row]:
    def cpu_seconds(settings: Settings) -> float:
        workers = [start("cold", 12, settings) for _ in range(8)]
        for worker in workers:
            worker.stdout.readline()
        for worker in workers:
            worker.stdin.close()
        return sum(map(finish, workers))

    def through_daemon() -> float:
        with Daemon() as daemon:
            workers = cpu_seconds({"ISOCACHE_URL": daemon.url})
            return workers + daemon.metric("process_cpu_seconds_total")

    ours, peer = in_turn(
        ROUNDS, through_daemon, lambda: cpu_seconds(own_cache(folder / str(time.time())))
    )
    return [Row("Cold start of 8 workers, CPU time", "s", ours, f"{PEER}, shared", peer, 0.15)]
