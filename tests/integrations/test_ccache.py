"""Unmodified ccache and sccache, through examples/ccache. Each build has an empty local cache."""

import os
import re
from pathlib import Path

import pytest

from support.outside import EXAMPLES, run, team_tokens
from support.protocol import Worker
from support.tools import program

pytestmark = pytest.mark.heavy
HIT = {"ccache": r"^remote_storage_hit\t1$", "sccache": r"^Cache hits +1$"}


@pytest.fixture(params=["ccache", "sccache"])
def hits(request, tmp_path):
    """Builds the example, checks what it prints, and tells whether the tool reported a hit."""
    tool = request.param
    folder = Path(program(tool, "sccache" if tool == "sccache" else None)).parent

    def build(daemon, namespace="team", token=""):
        for old in tmp_path.glob("hello*"):
            old.unlink()
        command = [EXAMPLES / "ccache" / "build", tool, f"{daemon.http_url}/kv/{namespace}"]
        path = f"{folder}:{os.environ['PATH']}"
        output = run(*command, cwd=tmp_path, PATH=path, ISOCACHE_TOKEN=token).stdout
        assert output.splitlines()[-1] == "42"
        return bool(re.search(HIT[tool], output, re.MULTILINE))

    return build


def test_a_second_build_hits_in_its_own_namespace(daemon, hits):
    assert [hits(daemon), hits(daemon), hits(daemon, "other")] == [False, True, False]
    assert daemon.metric("isocache_requests_total", compiler="kv", result="same-bytes") > 0


def test_a_reader_hits_but_stores_nothing(start_daemon, hits, tmp_path):
    tokens = team_tokens(tmp_path / "tokens")
    daemon = start_daemon("--tokens", tmp_path / "tokens")
    assert not hits(daemon, token=tokens["read"])
    assert Worker(daemon, "team", tokens["read"]).send("GET", "stats").json()["entries"] == 0
    assert not hits(daemon, token=tokens["write"])
    assert hits(daemon, token=tokens["read"])
    assert hits(daemon, token=tokens["write"])


def test_ccache_with_basic_authentication(start_daemon, tmp_path):
    tokens = team_tokens(tmp_path / "tokens")
    daemon = start_daemon("--tokens", tmp_path / "tokens")
    ccache = program("ccache")

    def counters(name):
        url = f"http://anyone:{tokens[name]}@127.0.0.1:{daemon.port}/kv/team|layout=flat"
        settings = {"CCACHE_DIR": tmp_path / name, "CCACHE_REMOTE_STORAGE": url}
        run(ccache, "cc", "-c", EXAMPLES / "ccache" / "hello.c", cwd=tmp_path, **settings)
        lines = run(ccache, "--print-stats", **settings).stdout.splitlines()
        return {name for name, count in map(str.split, lines) if count != "0"}

    assert "cache_miss" in counters("write")
    assert "remote_storage_hit" in counters("read")
    assert "cache_miss" in counters("stranger")
