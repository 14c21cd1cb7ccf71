"""What `isocache run` tells apart, and how it runs its command."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.command import T, entries, isocache
from support.protocol import mlir
from support.tools import ISOCACHE, clean_env, wait_until

pytestmark = pytest.mark.usefixtures("programs")


def compiler(body='cp "$1" "$2"', path="cc", mode=0o755):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\necho ran\n{body}\n")
    Path(path).chmod(mode)


def ran(daemon, program, output, *command, flags=()):
    """Whether the command ran. The folder bin is on its PATH."""
    env = {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    done = daemon.cli("run", program, "-o", output, *flags, "--", *command, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout == "ran\n"


def run(daemon, program="a.mlir", output="out", *more, flags=(), start=("./cc",)):
    """Likewise, for a command that takes the program, the output and then `more`."""
    return ran(daemon, program, output, *start, program, output, *more, flags=flags)


def test_run_compiles_once_whatever_the_files_are_called(daemon):
    compiler()
    assert run(daemon, "a.mlir", "one")
    assert not run(daemon, "moved.mlir", "two")
    assert Path("two").read_bytes() == mlir()
    assert run(daemon, "a.mlir", "2", "-O2")
    assert run(daemon, "a.mlir", "3", "-O3")


def test_run_keys_on_all_that_it_can_see(daemon):
    compiler()
    Path("renamed.mlir").write_bytes(mlir(name="other"))
    assert run(daemon) and not run(daemon)
    assert run(daemon, "other.mlir")
    assert run(daemon, "renamed.mlir")
    assert run(daemon, flags=T)
    assert run(daemon, "a.mlir", "out", "x y") and run(daemon, "a.mlir", "out", "x", "y")
    for text in ("1", "2"):
        compiler(f'cp "$1" "$2" # {text}')
        assert run(daemon)
        assert run(daemon, start=("sh", "cc")) and not run(daemon, start=("sh", "cc"))
    for text in ("1", "2"):
        Path("flags").write_text(text)
        assert run(daemon, flags=("--input", "flags"))
        assert run(daemon, "a.mlir", "out", "@flags")


def test_extensions_count_and_stems_do_not(daemon):
    Path("a.txt").write_bytes(mlir())
    compiler('cp "$1" "${2#--out=}"', "bin/mycc")
    for program, output, expected in [
        ("a.mlir", "m.so", True),
        ("moved.mlir", "bin/n.so", False),
        ("a.mlir", "m.tar", True),
        ("a.txt", "m.so", True),
        ("a.mlir", "m.tar.gz", True),
        ("a.mlir", "m.cpio.gz", True),
    ]:
        assert ran(daemon, program, output, "mycc", program, f"--out={output}") == expected


def test_a_name_that_matches_twice_counts(daemon):
    compiler('echo "$3" >"$2"', "bin/mycc")
    for arch, expected in [("sm_80", True), ("sm_90", True), ("sm_80", False)]:
        assert ran(daemon, "a.mlir", arch, "mycc", "a.mlir", arch, f"--arch={arch}") == expected
        assert Path(arch).read_text() == f"--arch={arch}\n"
    for program, expected in [("a.mlir", True), ("moved.mlir", True), ("a.mlir", False)]:
        assert ran(daemon, program, "out", "mycc", program, "out", f"--name={program}") == expected


def test_an_output_that_the_command_does_not_name_counts(daemon):
    compiler("echo 1 >one; echo 2 >two", "bin/mycc")
    assert [ran(daemon, "a.mlir", out, "mycc", "a.mlir") for out in ("one", "two", "one")] == [
        1,
        1,
        0,
    ]
    assert Path("two").read_text() == "2\n"


@pytest.mark.parametrize(
    "command",
    [
        ["env", "A=1", "mycc", "{}", "{}"],
        ["nice", "timeout", "60", "bin/mycc", "{}", "{}"],
        ["env", "sh", "script", "{}", "{}"],
        ["sh", "-ec", "true;mycc {} {}"],
        ["sh", "-c", "sh script {} {}"],
    ],
    ids=" ".join,
)
def test_a_compiler_behind_a_wrapper_counts(daemon, command):
    def wrapped(program, output):
        return ran(daemon, program, output, *"\0".join(command).format(program, output).split("\0"))

    for version in ("1", "2"):
        # The output can be run, and is no compiler for all that.
        body = f'cp /bin/true "$2" # {version}'
        compiler(body, "bin/mycc")
        compiler(body, "script", 0o644)
        assert wrapped("a.mlir", "one")
        assert not wrapped("a.mlir", "one")
        assert not wrapped("moved.mlir", "two")


def test_runs_that_start_together_compile_once(daemon):
    compiler('while [ ! -e go ]; do sleep 0.05; done; cp "$1" "$2"')
    with ThreadPoolExecutor(4) as pool:
        ran = [pool.submit(run, daemon, "a.mlir", f"out{n}") for n in range(4)]
        try:
            wait_until(lambda: daemon.metric("isocache_waiters") == 3, "the waiters")
        finally:
            Path("go").touch()
    assert sum(each.result() for each in ran) == 1
    assert {Path(f"out{n}").read_bytes() for n in range(4)} == {mlir()}


def test_a_cached_program_can_be_run(daemon):
    compiler('cp /bin/echo "$2"')
    assert run(daemon) and not run(daemon, output="again")
    assert subprocess.check_output(["./again", "works"]) == b"works\n"


@pytest.mark.parametrize(
    ("body", "words", "left"),
    [
        ("exit 0", "did not write out", "stale"),
        ("exit 3", "status 3", "stale"),
        ('printf half >"$2"; exit 1', "status 1", "half"),
        ('printf half >"$2"; kill -9 $$', "Killed", "half"),
    ],
)
def test_run_stores_no_stale_or_failed_output(daemon, body, words, left):
    compiler(body)
    Path("out").write_text("stale")
    done = daemon.cli("run", "a.mlir", "-o", "out", "--", "./cc", "a.mlir", "out")
    assert done.returncode == 2 and words in done.stderr
    assert Path("out").read_text() == left
    assert entries(daemon) == []
    assert not list(Path().glob(".*"))


def test_run_stores_nothing_if_the_program_changes_under_it(daemon):
    compiler('echo "// edit" >>"$1"; cp "$1" "$2"')
    assert run(daemon)
    assert entries(daemon) == []


def test_run_passes_standard_input_on(daemon):
    compiler("cat >out")
    for ran in ("ran\n", ""):
        done = daemon.cli("run", "-", "-o", "out", "--", "./cc", input=mlir().decode())
        assert (done.stdout, Path("out").read_bytes()) == (ran, mlir())


def test_run_never_fails_because_of_the_cache(daemon):
    compiler()
    for program, settings in [
        ("a.mlir", {}),
        ("a.mlir", {"url": "nonsense"}),
        ("a.mlir", {"url": daemon.url, "mode": "nonsense"}),
        ("cut.mlir", {"url": daemon.url}),
    ]:
        done = isocache("run", program, "-o", "out", "--", "./cc", program, "out", **settings)
        assert (done.returncode, done.stdout, done.stderr.count("warning")) == (0, "ran\n", 1)
        assert Path("out").read_bytes() == Path(program).read_bytes()


def test_an_interrupted_run_ends_its_command_and_keeps_the_old_file(daemon):
    compiler("touch started; exec sleep 60")
    command = [ISOCACHE, "run", "a.mlir", "-o", "exe", "--url", daemon.url, "--", "./cc"]
    with subprocess.Popen(command, env=clean_env()) as process:
        wait_until(Path("started").exists, "the command to start")
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert Path("exe").read_text() == "machine code"
