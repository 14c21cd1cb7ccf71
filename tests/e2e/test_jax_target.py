"""What JAX's target holds, and what it leaves out."""

import json

import pytest

from support import jax_worker
from support.jax_worker import VERSIONS
from support.scripted_daemon import ScriptedDaemon, miss

start_worker = jax_worker.start_worker

COMPILE = "jax.jit(lambda x: x + 1, compiler_options={!r})(1)"
AUTOTUNE = "xla_gpu_load_autotune_results_from"


@pytest.fixture
def recorder():
    with ScriptedDaemon(miss) as daemon:
        yield daemon


def target_of(recorder, worker, before="", **options):
    """The target that a compile sends, or None if it looks nothing up."""
    start = len(recorder.seen)
    assert "isocache" not in worker.run(before + "\n" + COMPILE.format(options)).log
    lookups = [request for request in recorder.seen[start:] if "/lookup/" in request.path]
    return json.loads(lookups[0].body.partition(b"\n")[0]) if lookups else None


def differing(one, other):
    return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}


@pytest.mark.parametrize("version", VERSIONS)
def test_fields_are_named_and_files_count_by_content(start_worker, recorder, tmp_path, version):
    worker = start_worker(recorder, version)
    plain = target_of(recorder, worker)
    assert plain["jaxlib"] == worker.run("import jaxlib; result = jaxlib.__version__").result
    assert (plain["compiler"], plain["platform"], plain["devices"]) == ("jax", "cpu", "1 x cpu")
    assert {"sse2", "asimd"} & set(plain["cpu.vector"].split()) and plain["topology"] != "unknown"

    option = target_of(recorder, worker, xla_cpu_enable_fast_math=True)
    assert differing(plain, option) == {
        "compiler_options.xla_cpu_enable_fast_math",
        "options.digest",
    }
    assert target_of(recorder, worker, xla_dump_to=str(tmp_path / "dump")) == plain

    def with_file(folder, content):
        path = tmp_path / folder / "results.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
        return target_of(recorder, worker, **{AUTOTUNE: str(path)})

    first = with_file("a", "version: 3")
    assert with_file("a", "version: 3") == with_file("b", "version: 3") == first
    assert "options.digest" in differing(first, with_file("c", "version: 4"))
    assert with_file("a", "version: 5") is None
    assert any(b"has changed during this run" in request.body for request in recorder.seen)


def test_flags(start_worker, recorder, tmp_path):
    fast, careful = "--xla_cpu_enable_fast_math=true", "--xla_cpu_enable_fast_math=false"
    width = "--xla_cpu_prefer_vector_width=128"
    file = tmp_path / "flags"
    file.write_bytes(f"{fast}\r\n  --xla_cpu_prefer_vector_width='128'\r\n{careful}\r\n".encode())

    def target(flags, before=""):
        return target_of(recorder, start_worker(recorder, XLA_FLAGS=flags), before)

    base = target(f"{fast} {careful} {width}")
    assert base["--xla_cpu_enable_fast_math"] == "true false"
    assert target(f"{width} {fast} --xla_dump_to={tmp_path}/dump {careful}") == base
    assert target(file) == base
    file.write_text(f"{careful} {fast} {width}")
    assert differing(target(file), base) == {"--xla_cpu_enable_fast_math", "options.digest"}
    too_late = f"import os; jax.devices(); os.environ['XLA_FLAGS'] = {fast!r}"
    assert target(f"{fast} {careful} {width}", too_late) == base


def test_a_file_counts_even_when_its_flag_has_left_the_environment(
    start_worker, recorder, tmp_path
):
    hide = """
import os, isocache.jax._plugin as plugin
jax.devices()
del os.environ["XLA_FLAGS"], plugin.startup_environment["XLA_FLAGS"]
"""

    def target(folder, content):
        path = tmp_path / folder / "profiles"
        path.mkdir(parents=True, exist_ok=True)
        (path / "module.pbtxt").write_text(content)
        flags = f"--xla_gpu_pgle_profile_file_or_directory_path={path}"
        return target_of(recorder, start_worker(recorder, XLA_FLAGS=flags), hide)

    first = target("a", "1")
    assert target("b", "1") == first
    assert differing(target("a", "2"), first) == {"options.digest"}


def test_an_accelerator_has_its_plug_ins_and_their_flags(start_worker, tmp_path):
    for name in ("jax_cuda12_plugin-0.10.1", "libtpu-0.0.9", "nvidia_ml_py-13.0"):
        (tmp_path / "packages" / f"{name}.dist-info").mkdir(parents=True)
    worker = start_worker(None, LIBTPU_INIT_ARGS="--xla_tpu_a=1 --b", NVIDIA_TF32_OVERRIDE=0)
    fields = worker.run("""
        import sys, types
        from isocache.jax import _files, _flags, _machine
        sys.path.append("packages")
        sys.argv += ["--xla_c=2", "--mine=3", "--steps=4"]
        backend = types.SimpleNamespace(platform="gpu", platform_version="cuda 12", runtime_type="")
        result = _machine.software(backend) | _flags.fields(("--mine",), _files.Files())
        """).result
    assert {k: v for k, v in fields.items() if k.startswith(("plug", "libtpu", "argv", "env"))} == {
        "plugin.jax-cuda12-plugin": "0.10.1",
        "plugin.libtpu": "0.0.9",
        "libtpu.--xla_tpu_a": "1",
        "libtpu.--b": "true",
        "argv.--xla_c": "2",
        "argv.--mine": "3",
        "env.NVIDIA_TF32_OVERRIDE": "0",
    }
