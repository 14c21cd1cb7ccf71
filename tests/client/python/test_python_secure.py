"""TLS, mutual TLS and tokens, between the Python client and the real daemon."""

import os
import re
import subprocess

import pytest

from isocache import Client
from support.tools import ISOCACHED, program

TARGET = {"compiler": "test"}
LARGE = os.urandom(3 << 20)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with NAME.pem and NAME.key for an authority, those it signed, and a stranger."""
    folder = tmp_path_factory.mktemp("pem")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for name, extra in {
        "ca": [],
        "stranger": [],
        "server": [*signed, "-addext", "subjectAltName=IP:127.0.0.1"],
        "client": signed,
    }.items():
        command = [program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}", *extra]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-out", f"{name}.pem", "-keyout", f"{name}.key"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def https_url(start_daemon, pem, *flags):
    keys = ["--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key"]
    daemon = start_daemon("--listen", "https://127.0.0.1:0", *keys, *flags)
    return re.search(r"https://127\.0\.0\.1:\d+", daemon.log.read_text())[0]


def outcome(client, source="[1]"):
    result = client.get_or_compile(source, TARGET, lambda: LARGE)
    assert result.value == LARGE
    return result.outcome


def test_the_daemon_is_verified(start_daemon, pem, caplog):
    url = https_url(start_daemon, pem)
    client = Client(url, ca_file=pem / "ca.pem")
    assert [outcome(client), outcome(client)] == ["miss", "same-bytes"] and not caplog.messages
    for address, authority, words in [
        (url, None, "certificate verify failed"),
        (url, pem / "stranger.pem", "certificate verify failed"),
        (url.replace("127.0.0.1", "localhost"), pem / "ca.pem", "Hostname mismatch"),
        (url, pem / "absent.pem", "cannot read ISOCACHE_CA_FILE"),
        (url.replace("https", "http"), None, "cannot use"),
    ]:
        assert outcome(Client(address, ca_file=authority)) == "error"
        assert words in caplog.messages[-1]


def test_the_client_shows_its_certificate(start_daemon, pem):
    url = https_url(start_daemon, pem, "--tls-client-ca", pem / "ca.pem")

    def client(name):
        own = {"cert_file": pem / f"{name}.pem", "key_file": pem / f"{name}.key"} if name else {}
        return Client(url, ca_file=pem / "ca.pem", **own)

    names = ("client", "client", None, "stranger", "absent")
    assert [outcome(client(name)) for name in names] == ["miss", "same-bytes", *["error"] * 3]


def test_a_token_that_may_only_read_reads_on_quietly(start_daemon, tmp_path, caplog):
    def token(right):
        command = [ISOCACHED, "token", "--tokens", tmp_path / "tokens", "--name", right]
        return subprocess.check_output([*command, "--grant", f"default={right}"], text=True)

    may_write, may_read = token("write"), token("read")
    url = start_daemon("--tokens", tmp_path / "tokens").http_url
    assert outcome(Client(url, token=may_write)) == "miss"
    reader = Client(url, token=may_read)
    assert [outcome(reader, source) for source in ("[2]", "[2]", "[1]")] == [
        "miss",
        "miss",
        "same-bytes",
    ]
    assert not caplog.messages
    assert outcome(Client(url, token="wrong-token")) == "error"
    assert "401" in caplog.text and "wrong-token" not in caplog.text
