"""Measures the JAX client beside JAX's own cache, or beside no cache.

PYTHONPATH=tests python tests/bench/jax_client.py {hit,small,frozen}
"""

import argparse
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from support.daemon import Daemon
from support.jax_worker import TRAIN, Worker, wait_for_entries, workers

Start = Callable[..., Worker]

SMALL_PROGRAMS = """
import time
started = time.perf_counter()
assert [jax.jit(lambda x: x * n)(np.int32(2)) for n in range(2, 202)] == list(range(4, 404, 2))
result = time.perf_counter() - started
"""

# Fills both caches with one compile, then calls each as JAX does, but with a backend that
# stops short of XLA's own load.
HITS = """
import time
from jax._src import compiler
from jax._src.lib.mlir import ir
from jax.experimental.compilation_cache import compilation_cache

jax_own = compiler.compile_or_get_cached
jax.devices()
ours = compiler.compile_or_get_cached

def capture(*given):
    global arguments
    arguments = given
    return ours(*given)

compiler.compile_or_get_cached = capture
compilation_cache.set_cache_dir("jax-cache")
train_step.lower(make_parameters({layers}, 64), make_tokens(4, 32)).compile()
backend, module, *rest = arguments

class NoLoad:
    def __getattr__(self, name):
        return getattr(backend, name)
    def deserialize_executable(self, serialized, *_):
        return serialized

no_load = NoLoad()

def milliseconds(function, directory=None, name="jit_train_step"):
    compilation_cache.set_cache_dir(directory)
    module.operation.attributes["sym_name"] = ir.StringAttr.get(name, module.context)
    started = time.perf_counter()
    assert isinstance(function(no_load, module, *rest), bytes)
    return 1000 * (time.perf_counter() - started)
"""
HIT_ROUNDS = """
result = [
    [milliseconds(jax_own, "jax-cache"), milliseconds(ours), milliseconds(ours, name=f"new_{n}")]
    for n in range(40)
]
"""


def hit(start: Start, daemon: Daemon, layers: int) -> None:
    worker = start(daemon)
    worker.run(TRAIN + HITS.format(layers=layers))
    [entry] = wait_for_entries(daemon, 1)
    own, known, new = map(statistics.median, zip(*worker.run(HIT_ROUNDS).result, strict=True))
    print(f"{layers} layers, an executable of {entry['size']:,} bytes")
    print(f"JAX's cache                {own:6.1f} ms")
    print(f"isocache                   {known:6.1f} ms  {known / own:.2f}x")
    print(f"isocache, a new spelling   {new:6.1f} ms  {new / own:.2f}x")


def small(start: Start, daemon: Daemon) -> None:
    def seconds(url: Daemon | None, **env: str) -> float:
        worker = start(url, **env)
        run = worker.run(SMALL_PROGRAMS)
        worker.finish()
        return float(run.result)

    disk = {"JAX_COMPILATION_CACHE_DIR": "cache", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    rounds = [(seconds(None, **disk), seconds(daemon)) for _ in range(8)]
    own, ours = map(statistics.median, zip(*rounds[1:], strict=True))
    print(f"200 small programs, cold: JAX's cache {rounds[0][0]:.2f} s, ours {rounds[0][1]:.2f} s")
    print(f"warm: JAX's cache {own:.2f} s, isocache {ours:.2f} s  {ours / own:.2f}x")


def frozen(start: Start, daemon: Daemon) -> None:
    def seconds(url: Daemon | None) -> float:
        started = time.perf_counter()
        worker = start(url)
        worker.run(SMALL_PROGRAMS)
        worker.finish()
        return time.perf_counter() - started

    daemon.process.send_signal(signal.SIGSTOP)
    rounds = [(seconds(None), seconds(daemon)) for _ in range(3)]
    alone, stuck = map(statistics.median, zip(*rounds, strict=True))
    print(f"200 programs: {alone:.1f} s with no cache, {stuck:.1f} s with a frozen daemon")
    print(f"lost: {stuck - alone:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["hit", "small", "frozen"])
    parser.add_argument("--layers", type=int, default=12)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon() as daemon,
        workers(Path(folder)) as start,
    ):
        if options.what == "hit":
            hit(start, daemon, options.layers)
        else:
            {"small": small, "frozen": frozen}[options.what](start, daemon)


if __name__ == "__main__":
    main()
