"""TLS, mutual TLS and tokens, between the Python client and the real daemon."""

import os

from isocache import Client
from support.certificates import make_identity
from support.protocol import create_token

TARGET = {"compiler": "test"}
LARGE = os.urandom(3 << 20)


def outcome(client, source="[1]"):
    result = client.get_or_compile(source, TARGET, lambda: LARGE)
    assert result.value == LARGE
    return result.outcome


def test_each_cause_of_distrust_is_named(tls_daemon, tmp_path, caplog):
    url, authority = tls_daemon("IP:127.0.0.1")
    client = Client(url, ca_file=authority.cert)
    assert [outcome(client), outcome(client)] == ["miss", "same-bytes"] and not caplog.messages
    for address, trusted, words in [
        (url, None, "certificate verify failed"),
        (url.replace("127.0.0.1", "localhost"), authority.cert, "Hostname mismatch"),
        (url, tmp_path / "absent.pem", "cannot read ISOCACHE_CA_FILE"),
        (url.replace("https", "http"), None, "cannot use"),
    ]:
        assert outcome(Client(address, ca_file=trusted)) == "error"
        assert words in caplog.messages[-1]


def test_the_client_shows_its_certificate(tls_daemon, tmp_path):
    url, authority = tls_daemon("IP:127.0.0.1", mutual=True)
    own = make_identity(tmp_path, "client", authority)
    for cert, expected in [(own.cert, "miss"), (tmp_path / "absent.pem", "error")]:
        client = Client(url, ca_file=authority.cert, cert_file=cert, key_file=own.key)
        assert outcome(client) == expected


def test_a_token_that_may_only_read_reads_on_quietly(start_daemon, tmp_path, caplog):
    may_write, may_read = (
        create_token(tmp_path / "tokens", right, f"default={right}") for right in ("write", "read")
    )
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
