"""The operator's commands."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.certificates import make_identity
from support.command import NOWHERE, T, entries, isocache
from support.protocol import create_token
from support.scripted_daemon import ScriptedDaemon, reply
from support.tools import ISOCACHE, clean_env, free_port

pytestmark = pytest.mark.usefixtures("programs")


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


def test_doctor_on_tls(tls_daemon, tmp_path):
    url, authority = tls_daemon("IP:127.0.0.1", mutual=True)
    own = make_identity(tmp_path, "client", authority)
    assert "write https://" in isocache("doctor", url=url.replace("https", "http")).stdout
    assert "Set ISOCACHE_CA_FILE" in isocache("doctor", url=url).stdout
    trusting = {"url": url, "ca_file": authority.cert}
    assert "set ISOCACHE_CERT_FILE" in isocache("doctor", **trusting).stdout
    assert isocache("doctor", **trusting, cert_file=own.cert, key_file=own.key).returncode == 0
