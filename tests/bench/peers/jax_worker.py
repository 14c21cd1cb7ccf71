"""The JAX side of the benchmarks. The environment chooses the cache; it prints one JSON value."""

import json
import statistics
import sys
import time
from typing import Any

import jax
import numpy as np
import train
from jax._src import compilation_cache, compiler
from jax._src.lib.mlir import ir

from isocache.jax._job import Job


class Reached(BaseException):
    """Leaves a call early. Neither cache takes it for an error of its own."""


def lowered_step(layers: int) -> Any:
    return train.train_step.lower(train.make_parameters(layers, 64), train.make_tokens(4, 32))


def hit(layers: int) -> dict[str, float]:
    """Times JAX's own entry point, up to the moment at which the bytes would go to XLA."""
    lowered = lowered_step(layers)
    entry, arguments = compiler.compile_or_get_cached, []
    compiler.compile_or_get_cached = lambda *given: (arguments.extend(given), entry(*given))[1]
    lowered.compile()

    def stop(*_: object) -> None:
        raise Reached

    Job.load = compilation_cache.extract_executable_and_time = stop
    module = arguments[1]

    def once(rename: bool) -> float:
        if rename:
            name = ir.StringAttr.get(f"step_{time.time_ns()}", module.context)
            module.operation.attributes["sym_name"] = name
        started = time.perf_counter()
        try:
            entry(*arguments)
        except Reached:
            return (time.perf_counter() - started) * 1000
        raise AssertionError("it missed")

    # JAX's cache would miss a renamed module, so it is timed on the module that it knows.
    kinds = {"same": False} | ({} if jax.config.jax_compilation_cache_dir else {"unseen": True})
    return {kind: statistics.median(once(new) for _ in range(31)) for kind, new in kinds.items()}


def script(layers: int) -> float:
    x = np.ones(16, np.float32)
    total = sum(float(jax.jit(lambda x, n=n: (x * n + 1).sum())(x)) for n in range(2, 202))
    parameters = jax.device_put(train.make_parameters(layers, 64))
    return total + float(train.train_step(parameters, train.make_tokens(4, 32))[1])


def cold(layers: int) -> float:
    """CPU seconds from lowered module to loaded executable, starting when told to."""
    lowered = lowered_step(layers)
    print("lowered", flush=True)
    sys.stdin.read()
    started = time.process_time()
    lowered.compile()
    return time.process_time() - started


if __name__ == "__main__":
    print(json.dumps({"hit": hit, "script": script, "cold": cold}[sys.argv[1]](int(sys.argv[2]))))
