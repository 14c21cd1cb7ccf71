"""Targets, settings and the package itself: all that needs no daemon."""

import copy
import hashlib
import pickle
import subprocess
import sys

import pytest

from isocache import Client, Target
from support.tools import ROOT, clean_env


def test_equal_fields_make_equal_targets_in_any_order():
    one, other = Target(a="1", b="2"), Target({"b": "2"}, a="1")
    assert one == other and hash(one) == hash(other) and one.digest == other.digest
    assert pickle.loads(pickle.dumps(one)) == copy.deepcopy(one) == eval(repr(one)) == one
    with pytest.raises(TypeError):
        one["a"] = "3"


def test_any_other_fields_make_another_target():
    fields = [{"a": "bc"}, {"ab": "c"}, {"a": "bc", "": ""}, {"a": "b", "c": ""}, {"bc": "a"}]
    assert len({Target(each) for each in fields}) == len({Target(f).digest for f in fields}) == 5


def test_the_digest_sorts_by_utf8_bytes():
    # UTF-16 would put these two names the other way round.
    parts = ["\uff5e".encode(), b"1", "\U0001f600".encode(), b"\n"]
    encoded = b"".join(len(part).to_bytes(8, "little") + part for part in parts)
    assert Target({"\U0001f600": "\n", "\uff5e": "1"}).digest == hashlib.sha256(encoded).hexdigest()


def test_a_field_that_is_not_text_is_refused_by_name():
    with pytest.raises(TypeError, match="'devices' = 8"):
        Target(devices=8)
    with pytest.raises(ValueError, match="'path' is not valid Unicode"):
        Target(path="\udcff")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("URL", "localhost:8080"),
        ("URL", "http://localhost:99999"),
        ("URL", "unix:,http://localhost:1/path"),
        ("URL", "unix:/" + "x" * 120),
        ("NAMESPACE", "../other"),
        ("LEVEL", "loose"),
        ("MODE", "readonly"),
        ("WAIT_SECONDS", "nan"),
        ("WAIT_SECONDS", "-1"),
        ("WAIT_SECONDS", "604801"),
        ("KEY_FILE", "key-without-certificate.pem"),
        ("TOKEN", "secret\r\nHost: x"),
        ("URL", "http://user:secret@localhost:1"),
    ],
)
def test_a_bad_setting_is_refused_by_name(monkeypatch, variable, value):
    monkeypatch.setenv(f"ISOCACHE_{variable}", value)
    with pytest.raises(ValueError, match=f"ISOCACHE_{variable}") as refusal:
        Client()
    assert "secret" not in str(refusal.value)


def test_the_callers_own_mistakes_raise():
    client = Client(mode="off")
    with pytest.raises(ValueError, match="at least one field"):
        client.get_or_compile("{}", {}, bytes)
    with pytest.raises(TypeError, match="compile returned int"):
        client.get_or_compile("{}", {"a": "b"}, lambda: 5)
    with pytest.raises(TypeError, match=r"program\['devices'\]\[0\] has the key 1"):
        client.get_or_compute({"devices": [{1: "gpu"}]}, {"a": "b"}, list)


def test_importing_and_the_idle_jax_plug_in_load_nothing_slow():
    code = "import isocache.jax._plugin as p, sys; p.initialize(); print(*sys.modules)"
    env = clean_env(PYTHONPATH=ROOT / "client" / "python")
    loaded = subprocess.check_output([sys.executable, "-S", "-c", code], env=env, text=True).split()
    assert "isocache._client" in loaded
    assert not {"jax", "numpy", "ssl", "http.client", "email", "inspect"} & set(loaded)
