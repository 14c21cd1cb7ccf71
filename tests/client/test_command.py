"""The isocache command, as a user runs it."""

import filecmp
import json
import os
import re
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.certificates import make_identity
from support.protocol import create_token, mlir
from support.scripted_daemon import ScriptedDaemon, hit, miss, reply
from support.tools import ISOCACHE, ROOT, clean_env, free_port, wait_until

T = ("--target", "compiler=test")
NOWHERE = "unix:/nonexistent/sock"


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.mlir").write_bytes(mlir())
    Path("moved.mlir").write_bytes(mlir(line=7))
    Path("other.mlir").write_bytes(mlir("2.0"))
    Path("cut.mlir").write_bytes(mlir()[:-20])
    Path("exe").write_text("machine code")


def isocache(*arguments, input=None, **settings):
    """Keyword arguments become ISOCACHE_* variables."""
    named = {f"ISOCACHE_{k.upper()}": v for k, v in ({"url": NOWHERE} | settings).items()}
    command = [ISOCACHE, *arguments]
    return subprocess.run(
        command, env=clean_env(**named), input=input, capture_output=True, text=True
    )


def entries(daemon, *filters):
    return [json.loads(line) for line in daemon.cli("ls", "--json", *filters).stdout.splitlines()]


def test_fingerprint_goes_on_after_a_bad_file():
    done = isocache(
        "fingerprint",
        "a.mlir",
        "cut.mlir",
        "gone",
        "-",
        "other.mlir",
        input=mlir(name="x").decode(),
    )
    prints = dict(reversed(line.split("  ")) for line in done.stdout.splitlines())
    assert done.returncode == 2
    assert re.fullmatch("[0-9a-f]{32}", prints["a.mlir"])
    assert prints["a.mlir"] == prints["-"] != prints["other.mlir"]
    assert re.fullmatch(
        r"isocache: cut.mlir: .*\d.*\nisocache: gone: No such file.*\n", done.stderr
    )


def test_diff_and_canonical():
    assert isocache("diff", "a.mlir", "moved.mlir").returncode == 0
    assert isocache("diff", "--level", "exact", "a.mlir", "moved.mlir").returncode == 1
    assert isocache("diff", "a.mlir", "moved.mlir", level="exact").returncode == 1
    differ = isocache("diff", "a.mlir", "other.mlir")
    assert differ.returncode == 1 and "train.py:1" in differ.stdout
    refused = isocache("diff", "a.mlir", "cut.mlir")
    assert refused.returncode == 2 and refused.stderr.startswith("isocache: cut.mlir: ")
    a, moved, other = (isocache("canonical", f"{n}.mlir").stdout for n in ("a", "moved", "other"))
    assert a == moved != other


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Usage"),
        (["fetch"], "fetch"),
        (["diff", "a.mlir"], "2"),
        (["fingerprint", "--level", "loose", "a.mlir"], "loose"),
        (["fingerprint", "."], "Is a directory"),
        (["put", "a.mlir", "exe"], "the target is empty"),
        (["get", "a.mlir", "-o", "out"], "the target is empty"),
        (["get", "a.mlir", "-o", "out", "--target", "cpu"], "not KEY=VALUE"),
        (["get", "a.mlir", "-o", "out", *T, *T], "twice"),
        (["get", "a.mlir", "-o", "out", *T], "/nonexistent/sock: cannot connect"),
        (["put", "a.mlir", "gone", *T], "gone: No such file"),
        (["run", "a.mlir", "-o", "out"], "needs a command"),
        (["run", "a.mlir", "-o", "./a.mlir", "--", "true"], "cannot be"),
        (["run", "a.mlir", "-o", "out", "--", "no-such-compiler"], "command not found"),
        (["stats"], "cannot connect"),
        (["stats", "--url", "localhost:1"], "is not unix:PATH"),
        (["show", "abc"], "32 hex digits"),
        (["purge"], "--all"),
        (["purge", "--older-than", "1d", "--writer", ""], "empty"),
        (["purge", "--older-than", "30"], "such as 90s"),
    ],
)
def test_mistakes_are_status_2_with_the_cause(arguments, words):
    done = isocache(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_the_manual_has_every_command_and_flag():
    manual = (ROOT / "docs/cli.md").read_text()
    assert re.fullmatch(r"isocache \d+\.\d+\.\d+\n", isocache("--version").stdout)
    commands = re.findall(r"^  ([a-z]+)  ", isocache("--help").stdout, re.MULTILINE)
    assert len(commands) == 15
    for command in commands:
        assert f"isocache {command}" in manual
        for flag in re.findall("--[a-z-]+", isocache(command, "--help").stdout):
            assert flag in manual


def test_put_get_and_explain(daemon):
    Path("out").write_text("mine")
    assert daemon.cli("get", "a.mlir", "-o", "out", *T).returncode == 1
    assert Path("out").read_text() == "mine"
    assert daemon.cli("put", *T, "a.mlir", "exe", "--compile-time", "90s").returncode == 0
    got = daemon.cli("get", *T, "moved.mlir", "-o", "out", "-v")
    assert (got.returncode, Path("out").read_text()) == (0, "machine code")
    assert re.search(r"hit \(equivalent\): compiled by .*@.* in 90.0 s", got.stderr)
    assert not os.access("out", os.X_OK)

    for flags, kept in (([], "machine code"), (["--replace"], "newer")):
        assert daemon.cli("put", "a.mlir", "-", *T, *flags, input="newer").returncode == 0
        assert daemon.cli("get", "a.mlir", "-o", "-", *T).stdout == kept
    assert daemon.cli("explain", "a.mlir", *T).returncode == 0
    why = daemon.cli("explain", "a.mlir", "--target", "compiler=a=b,c")
    assert why.returncode == 1 and re.match("other-target: .*a=b,c", why.stdout)
    assert daemon.cli("put", "cut.mlir", "exe", *T).returncode == 2
    assert daemon.cli("get", "a.mlir", "-o", "no/such/out", *T).returncode == 2
    assert (
        daemon.cli("put", "a.mlir", "exe", *T, env={"ISOCACHE_MODE": "read-only"}).returncode == 2
    )


def test_files_larger_than_memory_stream_both_ways(daemon):
    Path("large").write_bytes(b"x" * (96 << 20))
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (48 << 20, 48 << 20))}
    if "san.so" in subprocess.check_output(["ldd", ISOCACHE], text=True):
        limit = {}  # A sanitizer's shadow memory fits no limit.
    assert daemon.cli("put", "a.mlir", "large", *T, **limit).returncode == 0
    assert daemon.cli("get", "a.mlir", "-o", "out", *T, **limit).returncode == 0
    assert filecmp.cmp("large", "out", shallow=False)


def test_get_writes_through_links_and_pipes(daemon):
    daemon.cli("put", "a.mlir", "exe", *T)
    Path("real").touch()
    Path("link").symlink_to("real")
    os.mkfifo("fifo")
    reader = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)
    for name in ("link", "fifo"):
        assert daemon.cli("get", "a.mlir", "-o", name, *T).returncode == 0
    assert Path("link").is_symlink() and Path("fifo").is_fifo()
    assert Path("real").read_bytes() == os.read(reader, 100) == b"machine code"
    os.close(reader)


@pytest.mark.parametrize(
    ("answer", "status"),
    [(lambda r: hit(r, checksum="0" * 64), 1), (lambda r: [hit(r)[:-2]], 2)],
)
def test_a_bad_body_never_reaches_the_file(answer, status):
    before = sorted(os.listdir())
    with ScriptedDaemon(lambda r: answer(r) if r.method == "GET" else miss(r)) as server:
        assert isocache("get", "a.mlir", "-o", "exe", *T, url=server.url).returncode == status
    assert Path("exe").read_text() == "machine code"
    assert sorted(os.listdir()) == before


def compiler(body='cp "$1" "$2"', path="cc"):
    Path(path).write_text(f"#!/bin/sh\necho ran\n{body}\n")
    Path(path).chmod(0o755)


def run(daemon, program="a.mlir", output="out", *more, flags=(), start=("./cc",)):
    """Whether the compiler ran."""
    done = daemon.cli("run", program, "-o", output, *flags, "--", *start, program, output, *more)
    assert done.returncode == 0, done.stderr
    return done.stdout == "ran\n"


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


@pytest.fixture
def filled(daemon):
    daemon.cli("put", "a.mlir", "exe", *T, "--name", "\x1b[2Jstep")
    daemon.cli("put", "a.mlir", "exe", "--target", "compiler=a&b c")
    daemon.cli("put", "other.mlir", "exe", *T)
    daemon.cli("put", "other.mlir", "exe", *T, "--namespace", "b")
    return daemon


def test_listings(filled):
    fingerprint = isocache("fingerprint", "a.mlir").stdout[:32]
    table = filled.cli("ls").stdout
    assert len(table.splitlines()) == 4 and "[2Jstep" in table and "\x1b" not in table
    assert len(entries(filled, "--fingerprint", fingerprint)) == 2
    assert filled.cli("show", fingerprint).stdout.count("checksum") == 2
    assert filled.cli("show", "0" * 32).returncode == 1
    filled.cli("get", "moved.mlir", "-o", "out", *T)
    assert json.loads(filled.cli("stats", "--json").stdout)["requests"]["equivalent"] == 1
    assert re.search(r"entries +3\n.*hit rate +100%", filled.cli("stats").stdout, re.DOTALL)


def test_purge(filled):
    def purged(*filters):
        return json.loads(filled.cli("purge", "--json", *filters).stdout)["changed"]

    assert purged("--older-than", "1h") == purged("--writer", "nobody") == 0
    assert purged("--target", "compiler=a&b c") == 1
    assert purged("--fingerprint", isocache("fingerprint", "a.mlir").stdout[:32]) == 1
    assert purged("--writer", entries(filled)[0]["writer"], "--older-than", "1ms") == 1
    assert entries(filled) == []
    assert purged("--all", "--namespace", "b") == 1


def test_check_removes_a_damaged_entry(filled):
    Path("large").write_bytes(os.urandom(300_000))
    filled.cli("put", "a.mlir", "large", "--target", "compiler=large")
    assert filled.cli("check").stdout.endswith("removed 0\n")
    [body] = [
        f for f in filled.data.rglob("*") if f.is_file() and 299_999 < f.stat().st_size < 301_000
    ]
    body.write_bytes(bytes(body.stat().st_size))
    assert filled.cli("check").stdout.endswith("removed 1\n")
    assert len(entries(filled)) == 3


def test_export_seeds_another_daemon(filled, start_daemon):
    fresh = start_daemon()
    assert filled.cli("export", "archive", *T).returncode == 0
    assert fresh.cli("import", "exe").returncode == 2
    assert fresh.cli("import", "archive").stdout == "read 2 entries, added 2\n"
    assert fresh.cli("get", "moved.mlir", "-o", "-", *T).stdout == "machine code"
    pipe = '"$0" export - --url "$1" | "$0" import - --url "$2"'
    piped = subprocess.check_output(
        ["sh", "-c", pipe, ISOCACHE, filled.url, fresh.url], env=clean_env()
    )
    assert piped == b"read 3 entries, added 1\n"


def test_long_work_shows_progress():
    def slow(request):
        lines = [b'{"seen": 5, "changed": 1}\n', b'{"done": true, "seen": 9, "changed": 2}\n']
        yield reply(200, b"".join(lines))[: -len(b"".join(lines))]
        time.sleep(1.5)
        yield from lines

    with ScriptedDaemon(lambda r: reply(200) if "stats" in r.path else slow(r)) as server:
        done = isocache("purge", "--all", url=server.url)
    assert done.stderr == "isocache: looked at 5 entries, purged 1\n"
    assert done.stdout == "looked at 9 entries, purged 2\n"


def test_an_answer_cut_short_is_an_error():
    with ScriptedDaemon(lambda request: reply(200, b'{"seen": 1}\n')) as server:
        done = isocache("purge", "--all", url=server.url)
    assert done.returncode == 2 and "cut short" in done.stderr
    with ScriptedDaemon(
        lambda r: reply(200) if "stats" in r.path else [reply(200, b"abc")[:-1]]
    ) as server:
        assert isocache("export", "archive", url=server.url).returncode == 2
    assert not Path("archive").exists()


def test_doctor(start_daemon):
    token = create_token("tokens.toml", "ci", "default=read")
    daemon = start_daemon("--tokens", Path("tokens.toml").absolute())

    def says(status, words, **settings):
        done = isocache("doctor", **{"url": daemon.url, "token": token} | settings)
        assert done.returncode == status and words in done.stdout, done.stdout
        assert token not in done.stdout

    says(0, "what it compiles is not stored")
    says(2, "set ISOCACHE_TOKEN", token="")
    says(2, "does not know ISOCACHE_TOKEN", token="wrong")
    says(2, "may not read the namespace 'b'", namespace="b")
    says(2, "Unset it", mode="off")
    says(2, "ISOCACHE_LEVEL is 'loose'", level="loose")
    says(2, "There is no socket there", url=NOWHERE)
    says(2, "Nothing accepts connections", url=f"http://127.0.0.1:{free_port()}")
    says(2, "ISOCACHE_TOKEN instead", url=f"http://me:{token}@127.0.0.1:1")
    with ScriptedDaemon(lambda request: reply(200, b"<html>")) as server:
        says(2, "Check that this is isocached's address", url=server.url)
    daemon.stop(signal.SIGKILL)
    says(2, "a daemon that has ended")


def test_doctor_on_tls(start_daemon, tmp_path):
    authority = make_identity(tmp_path, "authority")
    both = make_identity(tmp_path, "both", authority, "IP:127.0.0.1")
    flags = ["--listen", "https://127.0.0.1:0", "--tls-cert", both.cert, "--tls-key", both.key]
    log = start_daemon(*flags, "--tls-client-ca", authority.cert).log.read_text()
    url = re.search(r"https://127\.0\.0\.1:\d+", log)[0]
    assert "write https://" in isocache("doctor", url=url.replace("https", "http")).stdout
    assert "Set ISOCACHE_CA_FILE" in isocache("doctor", url=url).stdout
    trusting = {"url": url, "ca_file": authority.cert}
    assert "set ISOCACHE_CERT_FILE" in isocache("doctor", **trusting).stdout
    assert isocache("doctor", **trusting, cert_file=both.cert, key_file=both.key).returncode == 0
