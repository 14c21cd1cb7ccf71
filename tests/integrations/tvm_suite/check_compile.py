"""isocache.tvm.compile against a daemon: what hits, what misses, and what the results are."""

import contextlib
import socket
import uuid

import modules
import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.ir.transform import PassContext
from tvm.runtime import tensor
from tvm.target import Target

import isocache.tvm
from isocache.tvm import _executable, _target

ONES = np.ones((4, 1), "float32")


class Cache(isocache.Client):
    """Has a namespace of its own, and remembers the last outcome."""

    def __init__(self, **settings):
        super().__init__(namespace=uuid.uuid4().hex, **settings)

    def get_or_compute(self, *arguments, **options):
        result = super().get_or_compute(*arguments, **options)
        self.outcome = "hit" if result.hit else result.outcome
        return result

    def build(self, outcome, module, target="llvm", **options):
        self.outcome = "not asked"
        built = isocache.tvm.compile(module, target, client=self, **options)
        assert self.outcome == outcome
        return built


@pytest.fixture
def cache():
    return Cache()


def scaled(module):
    result = tensor(np.zeros(4, "float32"))
    module["scale"](tensor(np.ones(4, "float32")), result)
    return result.numpy()[0]


def machine(module):
    return relax.VirtualMachine(module, tvm.cpu())


def test_tir_hits_when_renamed_and_moved_but_not_with_another_constant(cache):
    first = cache.build("miss", modules.scale())
    renamed = cache.build("hit", modules.scale(a="B", b="A", i="row", blank_lines=9))
    cache.build("miss", modules.scale("3.0"))
    other = cache.build("hit", modules.scale("3.0"))
    assert [scaled(first), scaled(renamed), scaled(other)] == [2, 2, 3]


def test_a_bare_function(cache):
    cache.build("miss", modules.scale()["scale"])
    assert scaled(cache.build("hit", modules.scale()["scale"])) == 2


def test_names_and_spans_count_at_the_exact_level():
    cache = Cache(level="exact")
    cache.build("miss", modules.scale())
    cache.build("hit", modules.scale())
    cache.build("miss", modules.scale(a="X"))
    cache.build("miss", modules.scale(blank_lines=1))


def test_keyword_arguments_go_by_the_callers_names(cache):
    cache.build("miss", modules.subtract("x", "y"))
    for first, second in ("y", "x"), ("a_longer_name", "x"):
        vm = machine(cache.build("hit", modules.subtract(first, second)))
        vm.set_input("main", **{first: tensor(5 * ONES), second: tensor(ONES)})
        vm.invoke_stateful("main")
        np.testing.assert_array_equal(vm.get_outputs("main").numpy(), 4 * ONES)


def test_relax_with_branches_and_closures(cache):
    first, second = (relax.transform.LambdaLift()(modules.control_flow()) for _ in range(2))
    cache.build("miss", first)
    main = machine(cache.build("hit", second))["main"]
    for flag, expected in (True, 3), (False, 2):
        values, shape = main(tensor(np.array(flag)), tensor(np.ones(5, "float32")))
        assert (list(values.numpy()), tuple(shape)) == ([expected] * 5, (10,))


def test_relax_without_kernels(cache):
    cache.build("miss", modules.subtract(body="y"))
    main = machine(cache.build("hit", modules.subtract(body="y")))["main"]
    np.testing.assert_array_equal(main(tensor(ONES), tensor(7 * ONES)).numpy(), 7 * ONES)


def test_a_network_gives_the_bits_that_tvm_alone_does(cache):
    rng = np.random.default_rng(0)
    inputs = [tensor(rng.random(shape, "float32")) for shape in [(3, 8), (8, 8), 8, 8, 8]]
    cache.build("miss", modules.network())
    both = cache.build("hit", modules.network()), tvm.compile(modules.network(), "llvm")
    ours, theirs = (machine(module)["forward"](*inputs).numpy() for module in both)
    assert ours.tobytes() == theirs.tobytes()


def unroll(steps):
    return PassContext(config={"tirx.UnrollLoop": {"auto_max_step": steps}})


@contextlib.contextmanager
def patched(method, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        getattr(patch, method)(*arguments)
        yield


def test_all_that_decides_a_build_counts(cache):
    other_build = _target._build() | {"tvm.python": "patched"}
    plain = contextlib.nullcontext()
    settings = [
        (plain, {}),
        (plain, {"target": {"kind": "llvm", "opt-level": 1}}),
        (plain, {"target": {"kind": "llvm", "fast-math": True}}),
        (plain, {"target": Target("llvm", host={"kind": "llvm", "opt-level": 0})}),
        (plain, {"relax_pipeline": "zero"}),
        (plain, {"tir_pipeline": None}),
        (PassContext(opt_level=3), {}),
        (PassContext(disabled_pass=["tirx.VectorizeLoop"]), {}),
        (PassContext(required_pass=["tirx.VectorizeLoop"]), {}),
        (PassContext(config={"tirx.disable_assert": True}), {}),
        (unroll(2), {}),
        (unroll(8), {}),
        (Target({"kind": "llvm", "opt-level": 1}), {"target": None}),
        (Target({"kind": "llvm", "opt-level": 2}), {"target": None}),
    ]
    for outcome in "miss", "hit":
        patches = [
            (patched("setenv", "TVM_SOME_FUTURE_SWITCH", "1"), {}),
            (patched("setattr", _target, "_build", lambda: other_build), {}),
        ]
        for context, options in settings + patches:
            with context:
                assert scaled(cache.build(outcome, modules.scale(), **options)) == 2
    with patched("setenv", "TVM_NUM_THREADS", "1"):
        cache.build("hit", modules.scale(), Target({"kind": "llvm"}))


def test_the_host_cpu_counts_only_for_a_native_target(cache, monkeypatch):
    native = {"kind": "llvm", "mcpu": "native"}
    inside = modules.scale()["scale"].with_attr("target", Target(native, host="llvm"))
    builds = (modules.scale(), "llvm"), (modules.scale(), native), (inside, "llvm")
    for build in builds:
        cache.build("miss", *build)
    assert _target._host_cpu()["cpu.features"]
    monkeypatch.setattr(_target, "_host_cpu", lambda: {"cpu": "another"})
    for outcome, build in zip(["hit", "miss", "miss"], builds, strict=True):
        cache.build(outcome, *build)


def test_the_build_is_known_by_its_content(tmp_path):
    for name, content in ("a", b"one"), ("b", b"one"), ("c", b"two"):
        (tmp_path / name).write_bytes(bytes(100_000) + content)
    a, b, c = (_target._identity(tmp_path / name) for name in "abc")
    assert a == b != c
    assert _target._build()["tvm.compiler"] != _target._build()["tvm.runtime"]


def test_instruments_run_every_time(cache, caplog):
    seen = []

    @tvm.ir.instrument.pass_instrument
    class Watcher:
        def run_before_pass(self, module, info):
            seen.append(info.name)

    cache.build("miss", modules.scale())
    with PassContext(instruments=[Watcher()]):
        assert scaled(cache.build("not asked", modules.scale())) == 2
    assert seen and "has instruments" in caplog.text


def test_custom_passes_are_declined(cache, caplog):
    custom = tvm.transform.Sequential([relax.get_pipeline("default")])
    relax.register_pipeline("mine")(lambda: custom)
    for pipeline in custom, "mine":
        main = machine(cache.build("not asked", modules.subtract(), relax_pipeline=pipeline))[
            "main"
        ]
        np.testing.assert_array_equal(main(tensor(3 * ONES), tensor(ONES)).numpy(), 2 * ONES)
    assert caplog.text.count("pipeline is not one of TVM's") == 1
    with PassContext(config={"tirx.add_lower_pass": [[tvm.tirx.IntImm("int32", 1), custom]]}):
        cache.build("not asked", modules.scale())
    assert "sets tirx.add_lower_pass" in caplog.text


@pytest.mark.parametrize(
    ("attrs", "target", "reason"),
    [
        ({}, "c", "only llvm is cached"),
        ({}, {"kind": "llvm", "mtriple": "riscv64-unknown-linux-gnu"}, "built for riscv64"),
        ({"system_lib_prefix": "mine_"}, "llvm", "system library"),
    ],
)
def test_what_cannot_be_loaded_again_is_declined(cache, caplog, attrs, target, reason):
    cache.build("not asked", modules.scale().with_attrs(attrs), target)
    assert reason in caplog.text


def test_an_unloadable_entry_is_replaced(cache):
    with patched("setattr", _executable, "dump", lambda module: b"nonsense"):
        cache.build("miss", modules.scale())
    assert scaled(cache.build("miss", modules.scale())) == 2
    assert scaled(cache.build("hit", modules.scale())) == 2


def test_storing_needs_a_linker_and_loading_does_not(cache, caplog):
    with patched("setenv", "CXX", "false"):
        assert scaled(cache.build("miss", modules.scale())) == 2
    assert "cannot store" in caplog.text
    cache.build("miss", modules.scale())
    with patched("setenv", "CXX", "false"):
        assert scaled(cache.build("hit", modules.scale())) == 2


def test_without_a_daemon_it_compiles():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cache = Cache(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert scaled(cache.build("error", modules.scale())) == 2


def test_a_tvm_that_does_not_fit_compiles(cache, caplog, monkeypatch):
    monkeypatch.delattr(tvm.tirx, "compilation_pipeline")
    assert scaled(cache.build("not asked", modules.scale())) == 2
    assert "AttributeError" in caplog.text


def test_tvms_own_errors_pass_through(cache):
    with pytest.raises(ValueError, match="no-such-target"):
        cache.build("not asked", modules.scale(), "no-such-target")
