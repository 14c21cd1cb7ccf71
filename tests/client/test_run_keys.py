"""What `isocache run` tells apart, and what it does not."""

import os
from pathlib import Path

import pytest

from support.protocol import mlir


@pytest.fixture
def ran(daemon, tmp_path, monkeypatch):
    """Gives whether the command ran."""
    monkeypatch.chdir(tmp_path)
    for name in ("a.mlir", "b.mlir", "a.txt"):
        Path(name).write_bytes(mlir())
    Path("bin").mkdir()
    env = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    def run(program, output, *command):
        done = daemon.cli("run", program, "-o", output, "--", *command, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout == "ran\n"

    return run


def compiler(body, path="bin/mycc", mode=0o755):
    Path(path).write_text(f"#!/bin/sh\necho ran\n{body}\n")
    Path(path).chmod(mode)


def test_extensions_count_and_stems_do_not(ran):
    compiler('cp "$1" "${2#--out=}"')
    for program, output, expected in [
        ("a.mlir", "m.so", True),
        ("b.mlir", "bin/n.so", False),
        ("a.mlir", "m.tar", True),
        ("a.txt", "m.so", True),
        ("a.mlir", "m.tar.gz", True),
        ("a.mlir", "m.cpio.gz", True),
    ]:
        assert ran(program, output, "mycc", program, f"--out={output}") == expected


def test_a_name_that_matches_twice_counts(ran):
    compiler('echo "$3" >"$2"')
    for arch, expected in [("sm_80", True), ("sm_90", True), ("sm_80", False)]:
        assert ran("a.mlir", arch, "mycc", "a.mlir", arch, f"--arch={arch}") == expected
        assert Path(arch).read_text() == f"--arch={arch}\n"
    for program, expected in [("a.mlir", True), ("b.mlir", True), ("a.mlir", False)]:
        assert ran(program, "out", "mycc", program, "out", f"--name={program}") == expected


def test_an_output_that_the_command_does_not_name_counts(ran):
    compiler("echo 1 >one; echo 2 >two")
    assert [ran("a.mlir", out, "mycc", "a.mlir") for out in ("one", "two", "one")] == [1, 1, 0]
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
def test_a_compiler_behind_a_wrapper_counts(ran, command):
    def run(program, output):
        return ran(program, output, *"\0".join(command).format(program, output).split("\0"))

    for version in ("1", "2"):
        # The output can be run, and is no compiler for all that.
        body = f'cp /bin/true "$2" # {version}'
        compiler(body)
        compiler(body, "script", 0o644)
        assert run("a.mlir", "one")
        assert not run("a.mlir", "one")
        assert not run("b.mlir", "two")
