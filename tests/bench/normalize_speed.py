"""Time fingerprinting beside jaxlib's parse, strip and hash, and check that it scales.

Needs JAX, GNU time and the targets `isocache` and `normalize_time`. Exits 1 if a goal is missed.
"""

import argparse
import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

BUILD = Path(os.environ.get("ISOCACHE_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
SPEEDUP_GOALS = {
    "v1.mlirbc": 20,
    "v4.mlirbc": 20,
    "v6.mlirbc": 20,
    "mlir": 15,
    "generic.mlir": None,
}
ROUNDS = 15


class Result(NamedTuple):
    name: str
    value: float
    goal: str
    holds: bool
    detail: str


def at_most(name: str, value: float, limit: float, detail: str) -> Result:
    return Result(name, round(value, 2), f"<= {limit}", value <= limit, detail)


def our_milliseconds(path: Path, rounds: int) -> float:
    command = [BUILD / "tests" / "bin" / "normalize_time", str(rounds), path]
    return float(subprocess.check_output(command).split()[0])


def run_command(path: Path, wanted_status: int = 0) -> tuple[float, int]:
    """The seconds and the peak bytes of memory that `isocache fingerprint` takes."""
    # A child's peak includes its parent's memory at the fork, so the small `time` stands between.
    command = ["time", "-q", "-f", "%M", str(BUILD / "bin" / "isocache"), "fingerprint", str(path)]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode != wanted_status:
        sys.exit(f"{path.name}: status {done.returncode}: {done.stderr}")
    return seconds, int(done.stderr.split()[-1]) * 1024


def jaxlib_milliseconds(program: bytes) -> float:
    """What a cache built on MLIR would do with these bytes, as JAX's own key does."""
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir, passmanager

    with mlir.make_ir_context():
        start = time.process_time()
        module = ir.Module.parse(program)
        passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        hashlib.sha256(serialize(module, "v6.mlirbc")).digest()
        return (time.process_time() - start) * 1000


def serialize(module: Any, form: str) -> bytes:
    if form.endswith("mlirbc"):
        written = io.BytesIO()
        module.operation.write_bytecode(written, desired_version=int(form[1]))
        return written.getvalue()
    generic = form == "generic.mlir"
    text = module.operation.get_asm(enable_debug_info=True, print_generic_op_form=generic)
    return str(text).encode()


def lower_transformer(layers: int) -> Any:
    """One step of training, with gradients and momentum."""
    import jax
    import jax.numpy as jnp

    def normalized(x: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)

    def loss(weights: Any, x: Any) -> Any:
        for index, layer in enumerate(weights):
            with jax.named_scope(f"layer{index}"):
                q, k, v = ((normalized(x) @ layer[name]).reshape(16, 4, 16) for name in "qkv")
                scores = jax.nn.softmax(jnp.einsum("qhd,khd->hqk", q, k) / 4)
                x += jnp.einsum("hqk,khd->qhd", scores, v).reshape(16, 64) @ layer["o"]
                x += jax.nn.gelu(normalized(x) @ layer["u"]) @ layer["d"]
        return (x**2).mean()

    def step(weights: Any, speeds: Any, x: Any) -> Any:
        speeds = jax.tree.map(lambda s, g: 0.9 * s + g, speeds, jax.grad(loss)(weights, x))
        return jax.tree.map(lambda w, s: w - 1e-3 * s, weights, speeds), speeds

    weights = [dict.fromkeys("qkvoud", jax.ShapeDtypeStruct((64, 64), "float32"))] * layers
    return jax.jit(step).lower(weights, weights, jax.ShapeDtypeStruct((16, 64), "float32"))


def write(path: Path, parts: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(parts)
    return path


def model_path(folder: Path, form: str) -> Path:
    return folder / f"transformer-12.{form}"


def compare_with_jaxlib(scratch: Path, models: Path | None) -> Iterator[Result]:
    module = None if models else lower_transformer(12).compiler_ir()
    for form, goal in SPEEDUP_GOALS.items():
        path = model_path(models or scratch, form)
        if not models:
            write(path, [serialize(module, form)])
        elif not path.exists():
            continue
        # In turns, so that both sides meet the same load on the machine.
        turns = [
            (jaxlib_milliseconds(path.read_bytes()), our_milliseconds(path, 10))
            for _ in range(ROUNDS)
        ]
        theirs, ours = (min(side) for side in zip(*turns, strict=True))
        detail = f"{ours:.2f} ms against {theirs:.1f} ms, {path.stat().st_size} bytes"
        holds = goal is None or theirs / ours >= goal
        wanted = f">= {goal}" if goal else "none"
        yield Result(
            f"times as fast as jaxlib, {form}", round(theirs / ours, 1), wanted, holds, detail
        )


def chain(form: str, count: int) -> bytes:
    """A program of this many operations, in functions of a hundred that all differ."""
    functions = range(count // 100)
    if form == "json":
        return json.dumps([{"op": "add", "inputs": [i, i + 1]} for i in range(count)]).encode()
    if form == "hlo":
        body = "".join(f"v{i + 1} = f32[] add(v{i}, c)\n" for i in range(98))
        text = "".join(
            f"f{f} {{\nv0 = f32[] parameter(0)\nc = f32[] constant({f})\n{body}}}\n"
            for f in functions
        )
        calls = "".join(f"v{f + 1} = f32[] call(v{f}), to_apply=f{f}\n" for f in functions)
        return f"HloModule m\n{text}ENTRY main {{\nv0 = f32[] parameter(0)\n{calls}}}".encode()
    t = "tensor<f32>"
    body = "".join(f"%{i + 1} = stablehlo.add %{i}, %c : {t}\n" for i in range(98))
    text = "".join(
        f"func.func private @f{f}(%0: {t}) -> {t} {{\n%c = stablehlo.constant dense<{f}.0> : {t}\n"
        f"{body}return %98 : {t}\n}}\n"
        for f in functions
    )
    calls = "".join(f"%{f + 1} = call @f{f}(%{f}) : ({t}) -> {t}\n" for f in functions)
    text += f"func.func @main(%0: {t}) {{\n{calls}return\n}}"
    if form == "mlir":
        return text.encode()
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    with mlir.make_ir_context():
        return serialize(ir.Module.parse(text), form)


def check_scaling(scratch: Path) -> Iterator[Result]:
    idle = run_command(write(scratch / "idle", [b"{}"]))[1]
    for form in ["v4.mlirbc", "mlir", "hlo", "json"]:
        paths = [write(scratch / str(n), [chain(form, n)]) for n in (50_000, 500_000)]
        turns = [[our_milliseconds(path, 1) for path in paths] for _ in range(ROUNDS)]
        small, large = (min(size) for size in zip(*turns, strict=True))
        detail = f"{small:.1f} ms for 50,000 and {large:.1f} ms for 500,000"
        yield at_most(f"time for ten times the operations, {form}", large / small, 12, detail)
        small, large = ((run_command(path)[1] - idle) / 2**20 for path in paths)
        detail = f"{small:.1f} MiB and {large:.1f} MiB above an idle run"
        yield at_most(f"memory for ten times the operations, {form}", large / small, 12, detail)


def write_large_bytecode(path: Path) -> None:
    import numpy as np
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    with mlir.make_ir_context(), path.open("wb") as file:
        module = ir.Module.parse("module {}")
        weights = ir.DenseElementsAttr.get(np.arange(2**28, dtype=np.int32))
        module.operation.attributes["bench.weights"] = weights
        module.operation.write_bytecode(file, desired_version=4)


def check_constants(scratch: Path) -> Iterator[Result]:
    def repeat(start: bytes, item: bytes, end: bytes) -> Callable[[Path], object]:
        return lambda path: write(path, [start, *[item * (2**20 // len(item))] * 1024, end])

    constant = b"func.func @main() { %0 = stablehlo.constant dense<"
    writers = {
        "bytecode": write_large_bytecode,
        "hex text": repeat(constant + b'"0x', b"0000803F", b'"> : tensor<134217728xf32> }'),
        "decimal text": repeat(constant + b"[", b"1.5e-3, ", b"0.0]> : tensor<134217729xf32> }"),
        "HLO": repeat(
            b"HloModule m ENTRY e { c = f32[134217729] constant({", b"1.5e-3, ", b"0}) }"
        ),
    }
    for form, writer in writers.items():
        path = scratch / "large"
        writer(path)
        seconds, peak = run_command(path)
        ratio = peak / path.stat().st_size
        path.unlink()
        yield at_most(
            f"memory per byte of a 1 GiB constant, {form}", ratio, 1.3, f"{seconds:.1f} s"
        )


def check_nesting(scratch: Path) -> Iterator[Result]:
    for form, start, opener in [
        ("regions", b"", b'"a.b"() ({'),
        ("attributes", b"module attributes {a = ", b"["),
        ("HLO", b"HloModule m, a=", b"{"),
        ("JSON", b"", b"["),
    ]:
        seconds, _ = run_command(write(scratch / "deep", [start, opener * 200_000]), 2)
        yield at_most(
            f"seconds to refuse nesting 200,000 deep, {form}", seconds, 1, "whole command"
        )


def main() -> int:
    checks = {"scaling": check_scaling, "constants": check_constants, "nesting": check_nesting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="?", type=Path, help="a folder of transformer-12.* files")
    parser.add_argument("--json", action="store_true", help="print a JSON list, not a table")
    parser.add_argument("--only", nargs="+", choices=["jaxlib", *checks], help="run just these")
    args = parser.parse_args()
    if args.models and not any(model_path(args.models, form).exists() for form in SPEEDUP_GOALS):
        parser.error(f"{args.models} has no transformer-12 file in any of the forms")
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.only or ["jaxlib", *checks]:
            if part == "jaxlib":
                results += compare_with_jaxlib(Path(scratch), args.models)
            else:
                results += checks[part](Path(scratch))
    if args.json:
        print(json.dumps([result._asdict() for result in results], indent=1))
    else:
        for name, value, goal, holds, detail in results:
            print(f"{name:56} {value:6} {goal:7} {'' if holds else 'MISSED':6} {detail}")
    return 0 if all(result.holds for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
