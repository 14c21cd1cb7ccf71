"""Builds a small Relax network and a TIR kernel through isocache. Run it twice, with a daemon."""

import argparse
import time

import numpy as np
import tvm
from tvm import relax, te

import isocache.tvm


def network(weights: list[np.ndarray], input_name: str) -> tvm.IRModule:
    builder = relax.BlockBuilder()
    x = relax.Var(input_name, relax.TensorType((8, 16), "float32"))
    with builder.function("main", [x]):
        with builder.dataflow():
            for weight in weights:
                x = builder.emit(relax.op.nn.relu(relax.op.matmul(x, relax.const(weight))))
            output = builder.emit_output(x)
        builder.emit_func_output(output)
    return builder.get()


def kernel(input_name: str) -> tvm.tirx.PrimFunc:
    x = te.placeholder((8, 16), "float32", name=input_name)
    doubled = te.compute(x.shape, lambda i, j: x[i, j] * 2)
    return te.create_prim_func([x, doubled])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input-name", default="x", help="a variable's name, which is ignored")
    parser.add_argument("--layers", type=int, default=4)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    weights = [random.normal(size=(16, 16)).astype("float32") for _ in range(options.layers)]
    batch = random.normal(size=(8, 16)).astype("float32")
    modules = network(weights, options.input_name), kernel(options.input_name)

    started = time.monotonic()
    forward, double = (isocache.tvm.compile(module, "llvm") for module in modules)
    print(f"ready in {time.monotonic() - started:.2f} s")

    activations = relax.VirtualMachine(forward, tvm.cpu())["main"](tvm.runtime.tensor(batch))
    result = tvm.runtime.empty((8, 16), "float32")
    double(activations, result)
    for weight in weights:
        batch = np.maximum(batch @ weight, 0)
    np.testing.assert_allclose(result.numpy(), 2 * batch, rtol=1e-3, atol=1e-2)
    print(f"sum {result.numpy().sum()}, as NumPy has it")


if __name__ == "__main__":
    main()
