"""The installed library, used from outside the tree."""

import os
import re
import shutil
import subprocess

import pytest

from support.tools import BUILD, ROOT, clean_env, program

pytestmark = pytest.mark.heavy
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def output(*command, cwd=None, **env):
    done = subprocess.run(command, cwd=cwd, env=clean_env(**env), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", BUILD / "client", "--prefix", folder)
    return folder


@pytest.fixture
def build_c(prefix, tmp_path):
    def build(source):
        [pc] = prefix.rglob("isocache.pc")
        flags = output("pkg-config", "--cflags", "--libs", "isocache", PKG_CONFIG_PATH=pc.parent)
        flags = [*flags.split(), f"-Wl,-rpath,{pc.parents[1]}"]
        output("cc", "-std=c99", *STRICT, source, *flags, "-o", tmp_path / source.stem)
        return tmp_path / source.stem

    return build


def test_only_the_public_surface_is_exposed(prefix):
    [library] = prefix.rglob("libisocache.so")
    symbols = output("nm", "-DC", "--defined-only", "--format=just-symbols", library).splitlines()
    public = r"ISOCACHE_0|isocache_\w+@|isocache::(Client|Options|Target|OutcomeName)\b"
    assert [symbol for symbol in symbols if not re.match(public, symbol)] == []
    header = (prefix / "include/isocache/isocache.h").read_text()
    assert set(re.findall(r"(isocache_\w+)\(", header)) <= {s.partition("@")[0] for s in symbols}
    assert "rocksdb" not in output("ldd", library)
    assert "normalize" not in output("nm", "-C", library)
    included = output(
        "c++",
        "-std=c++17",
        "-M",
        f"-I{prefix}/include",
        "-xc++",
        prefix / "include/isocache/client.h",
    )
    assert not re.search("boost|curl|openssl", included)


def test_the_c_example_hits_in_a_second_process(build_c, daemon):
    primes = build_c(ROOT / "examples/c/primes.c")
    assert output(primes, "1000", ISOCACHE_URL=daemon.url) == "168, computed here\n"
    assert output(primes, "1000", ISOCACHE_URL=daemon.url).startswith("168, from ")
    assert output(primes, "100", ISOCACHE_URL=daemon.url) == "25, computed here\n"


def test_the_rest_of_the_c_abi(build_c, daemon, tmp_path):
    assert output(
        build_c(ROOT / "tests/client/c_abi_check.c"), daemon.url, cwd=tmp_path
    ).splitlines() == [
        "1 none name= timed=0 ",
        "1 first name= timed=0 ",
        "0 first name=list timed=1 ",
        "1 third name= timed=0 a cached executable would not load",
        "6 none name= timed=0 cancelled",
    ]


def test_the_jit_example_hits_in_a_second_process(prefix, daemon, tmp_path):
    iree = os.path.dirname(program("iree-compile", "iree"))
    source, build = shutil.copytree(ROOT / "examples/cpp-jit", tmp_path / "src"), tmp_path / "build"
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={' '.join(STRICT)}"]
    output("cmake", "-S", source, "-B", build, *flags)
    assert "-std=c++17" in output("cmake", "--build", build, "--verbose")

    def jit(*arguments):
        path = f"{iree}:{os.environ['PATH']}"
        lines = output(build / "jit", *arguments, ISOCACHE_URL=daemon.url, PATH=path).splitlines()
        return lines[0].strip(), lines[-1]

    assert jit("1 0 2", "1 2 3") == ("miss", "3xf32=3 6 11")
    assert jit("1 0 2", "4 5 6") == ("hit equivalent", "3xf32=18 27 38")
    assert jit("1 0 3", "4 5 6") == ("miss", "3xf32=19 28 39")
