"""TIR and Relax modules. Each call builds new objects."""

import numpy as np
import tvm
from tvm import relax
from tvm.relax.frontend import nn
from tvm.script import from_source


def scale(factor="2.0", a="A", b="B", i="i", symbol="scale", blank_lines=0):
    return from_source(
        "\n" * blank_lines
        + f"""
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def {symbol}({a}: T.Buffer((4,), "float32"), {b}: T.Buffer((4,), "float32")):
        for {i} in range(4):
            with T.sblock("{i}_block"):
                v{i} = T.axis.spatial(4, {i})
                {b}[v{i}] = {a}[v{i}] * T.float32({factor})
"""
    )


def subtract(first="x", second="y", body=None, attrs="{}", rows="4", columns="1"):
    """Relax: its first parameter less its second."""
    return from_source(
        f"""
@I.ir_module
class Module:
    @R.function
    def main({first}: R.Tensor(({rows}, {columns}), "float32"),
             {second}: R.Tensor(({rows}, {columns}), "float32")):
        R.func_attr({attrs})
        return {body or f"R.subtract({first}, {second})"}
"""
    )


def add_constant(values):
    builder = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType(values.shape, "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(builder.emit(x + relax.const(values)))
    return builder.get()


def matmul():
    """TIR with symbolic shapes, a reduction, a branch and a schedule."""
    module = from_source("""
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(a: T.handle, b: T.handle, c: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n, 16))
        B = T.match_buffer(b, (16, 16))
        C = T.match_buffer(c, (n, 16))
        for i, j, k in T.grid(n, 16, 16):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] += T.if_then_else(vk < 8, A[vi, vk], T.exp(A[vi, vk])) * B[vk, vj]
""")
    schedule = tvm.s_tir.Schedule(module)
    _, j, _ = schedule.get_loops(schedule.get_sblock("C"))
    schedule.unroll(schedule.split(j, [None, 4])[1])
    return schedule.mod


def lowered_matmul():
    passes = [
        tvm.tirx.transform.BindTarget(tvm.target.Target("llvm", host="llvm")),
        tvm.s_tir.transform.LowerInitBlock(),
        tvm.s_tir.transform.ConvertBlocksToOpaque(),
        tvm.s_tir.transform.LowerOpaqueBlock(),
        tvm.tirx.transform.FlattenBuffer(),
    ]
    return tvm.transform.Sequential(passes)(matmul())


def control_flow():
    """Relax with a branch, a cast that defines a variable, a closure and a call."""
    return from_source("""
@I.ir_module
class Module:
    @R.function(private=True)
    def helper(x: R.Tensor(("m",), "float32")) -> R.Tensor(("m",), "float32"):
        return R.multiply(x, R.const(3.0, "float32"))

    @R.function
    def main(flag: R.Tensor((), "bool"), x: R.Tensor(dtype="float32", ndim=1)):
        n = T.int64()
        y = R.match_cast(x, R.Tensor((n,), "float32"))

        @R.function
        def shift(z: R.Tensor((n,), "float32")) -> R.Tensor((n,), "float32"):
            return R.add(z, y)

        if flag:
            w = Module.helper(y)
        else:
            w = shift(y)
        return (w, R.shape([n * 2]))
""")


def network():
    class Network(nn.Module):
        def __init__(self):
            self.linear = nn.Linear(8, 8)
            self.norm = nn.LayerNorm(8)

        def forward(self, x: nn.Tensor):
            return nn.softmax(self.norm(self.linear(x)))

    return Network().export_tvm({"forward": {"x": nn.spec.Tensor(("rows", 8), "float32")}})[0]


def fused_network():
    with tvm.target.Target("llvm"):
        return relax.get_pipeline("zero")(network())


def constants():
    return add_constant(np.arange(6, dtype="float32"))


ALL = [scale, matmul, lowered_matmul, control_flow, network, fused_network, constants]
