"""A real isocached for tests, and a plain HTTP view of it."""

import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from support.tools import ISOCACHE, ISOCACHED, clean_env, wait_until


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost", timeout=60)
        self.path = path

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(str(self.path))


def exchange(connection, method, path, body=None, headers=None):
    connection.request(method, path, body, headers or {})
    response = connection.getresponse()
    return Reply(response.status, response.headers, response.read())


class Daemon:
    """Listens on a Unix socket (`url`) and on a loopback port (`port`), with `flags` added."""

    def __init__(self, *flags, env=None, data=None):
        # Not under pytest's folder: a socket's path may have 107 bytes at most.
        self.home = Path(tempfile.mkdtemp(prefix="isocache-"))
        self.data = data or self.home / "data"
        self.socket = self.home / "sock"
        self.url = f"unix:{self.socket}"
        self.log = self.home / "log"
        self.flags = [str(flag) for flag in flags]
        self.env = clean_env(**(env or {}))
        self.port = 0
        self.process = None

    @property
    def http_url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [ISOCACHED, "--dir", self.data, "--listen", self.url]
        command += ["--listen", f"127.0.0.1:{self.port}", *self.flags]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)

        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return 'msg="ready"' in self.log.read_text()

        wait_until(ready, "the daemon to start")
        self.port = int(re.search(r"https?://127\.0\.0\.1:(\d+)", self.log.read_text())[1])
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def restart(self):
        assert self.stop() == 0, self.log.read_text()
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        log = self.log.read_text()
        shutil.rmtree(self.home)
        assert "Sanitizer" not in log and "runtime error" not in log, log

    def connect(self):
        return UnixConnection(self.socket)

    def request(self, method, path, body=None, headers=None):
        connection = self.connect()
        try:
            return exchange(connection, method, path, body, headers)
        finally:
            connection.close()

    def cli(self, *arguments, env=None, **options):
        """Run the isocache command against this daemon."""
        env = clean_env(**{"ISOCACHE_URL": self.url, **(env or {})})
        command = [ISOCACHE, *map(str, arguments)]
        return subprocess.run(command, env=env, capture_output=True, text=True, **options)

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        families = text_string_to_metric_families(self.request("GET", "/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def requests(self, result):
        return self.metric("isocache_requests_total", result=result)

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024
