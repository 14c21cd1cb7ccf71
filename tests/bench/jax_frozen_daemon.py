"""What a JAX job of 200 programs loses to a daemon that is frozen by SIGSTOP.

PYTHONPATH=tests python tests/bench/jax_frozen_daemon.py
"""

import signal
import tempfile
import time
from pathlib import Path

from support.daemon import Daemon
from support.jax_worker import workers

# Times all that a compile request takes besides XLA's compile, so no second run is needed.
JOB = """
import time
from jax._src import compiler
jax.devices()
result = 0

def timed(function, sign):
    def call(*arguments):
        global result
        started = time.perf_counter()
        executable = function(*arguments)
        result += sign * (time.perf_counter() - started)
        return executable
    return call

compiler.compile_or_get_cached = timed(compiler.compile_or_get_cached, 1)
compiler.backend_compile_and_load = timed(compiler.backend_compile_and_load, -1)
assert [jax.jit(lambda x: x * n)(np.int32(2)) for n in range(2, 202)] == list(range(4, 404, 2))
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as home, Daemon() as daemon, workers(Path(home)) as start:
        daemon.process.send_signal(signal.SIGSTOP)
        worker = start(daemon)
        run = worker.run(JOB)
        started = time.perf_counter()
        worker.finish()
        leaving = time.perf_counter() - started
    print(run.log, end="")
    print(f"{len(run.compiles)} programs lost {run.result:.1f} s; the exit took {leaving:.1f} s")


if __name__ == "__main__":
    main()
