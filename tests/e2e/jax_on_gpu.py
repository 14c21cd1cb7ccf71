"""Needs an NVIDIA GPU and a JAX for it, so it runs only by name: pytest tests/e2e/jax_on_gpu.py"""

import sys

import pytest

from support import jax_worker
from support.jax_worker import entries, training, wait_for_entries

start_worker = jax_worker.start_worker

TRITON = """
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
def kernel(x, out):
    out[...] = x[...] * {factor} + 1
def {name}(x):
    return pl.pallas_call(kernel, out_shape=x, compiler_params=triton.CompilerParams())(x)
result = jax.jit({name})(np.arange(128, dtype=np.float32))
"""
MOSAIC = TRITON.replace("import triton", "import mosaic_gpu").replace("triton.", "mosaic_gpu.")


@pytest.fixture
def start(start_worker, tmp_path):
    def on_gpu(daemon, **env):
        env |= {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        worker = start_worker(daemon, python=sys.executable, PYTHONPATH=tmp_path / "site", **env)
        assert worker.run("result = jax.default_backend()").result == "gpu"
        return worker

    return on_gpu


def test_a_renamed_training_step_hits_in_another_process(start, daemon):
    first = start(daemon).run(training(), "/one/train.py")
    [entry] = wait_for_entries(daemon, 1)
    assert any(name.startswith("plugin.jax-cuda") for name in entry["target"]), entry
    second = start(daemon).run(training("_renamed"), "/two/other.py")
    assert (len(first.compiles), second.compiles) == (1, [])
    uncached = start(None).run(training())
    assert second.result == pytest.approx(first.result, rel=1e-5)
    assert second.result == pytest.approx(uncached.result, rel=1e-3)  # Autotuning may differ.
    assert "isocache" not in first.log + second.log
    print(entries(daemon))


@pytest.mark.parametrize("source", [TRITON, MOSAIC], ids=["triton", "mosaic"])
def test_a_moved_pallas_kernel_hits_and_a_changed_one_does_not(start, daemon, source):
    start(daemon).run(source.format(name="f", factor=2), "/one/kernel.py")
    wait_for_entries(daemon, 1)
    reader = start(daemon, ISOCACHE_EXPLAIN=1)
    moved = reader.run("\n\n" + source.format(name="g", factor=2), "/two/moved.py")
    assert (moved.compiles, moved.result) == ([], [2 * n + 1 for n in range(128)]), moved.log
    changed = reader.run(source.format(name="g", factor=3), "/two/moved.py")
    assert (len(changed.compiles), changed.result) == (1, [3 * n + 1 for n in range(128)])
    print(changed.log)
