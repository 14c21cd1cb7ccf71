"""Sends one large executable from one daemon to another through the bucket.

    PYTHONPATH=tests:client/python python tests/bench/fleet_large.py [MIB]

Fails if either daemon's peak memory reaches 256 MiB.
"""

import functools
import hashlib
import itertools
import json
import random
import sys
import time
from collections.abc import Iterator

from isocache import Target
from support.daemon import Daemon
from support.fleet import S3, TARGET, Fleet, cpu_seconds, drain

MIB = 1 << 20
PROGRAM = b'{"program": "large"}'
SPELLING = hashlib.sha256(PROGRAM).hexdigest()
TARGET_LINE = json.dumps(TARGET).encode() + b"\n"


def executable(mebibytes: int) -> Iterator[bytes]:
    generator = random.Random(0)
    return (generator.randbytes(MIB) for _ in range(mebibytes))


def checksum(chunks: Iterator[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def upload(daemon: Daemon, mebibytes: int, expected: str) -> None:
    assert daemon.request("POST", "/v1/default/programs/structural", PROGRAM).status < 300
    path = f"/v1/default/entries/structural/{SPELLING}/{Target(TARGET).digest}"
    headers = {"Content-Length": len(TARGET_LINE) + mebibytes * MIB, "Isocache-Checksum": expected}
    body = itertools.chain([TARGET_LINE], executable(mebibytes))
    assert daemon.request("PUT", path, body, headers).status == 201


def download(daemon: Daemon) -> str:
    connection = daemon.connect()
    while True:
        path = f"/v1/default/lookup/structural/{SPELLING}"
        connection.request("POST", path, TARGET_LINE + PROGRAM, {"Isocache-Wait-Ms": "2000"})
        response = connection.getresponse()
        if response.status != 202:
            assert response.status == 200, daemon.log.read_text()
            return checksum(iter(functools.partial(response.read, MIB), b""))
        response.read()


def main() -> None:
    mebibytes = int(sys.argv[1]) if len(sys.argv) > 1 else 1024
    expected = checksum(executable(mebibytes))
    with S3() as s3, Fleet(s3) as fleet:
        writer, reader = fleet.daemon(poll="10s"), fleet.daemon(poll="10s")
        upload(writer, mebibytes, expected)
        stored = time.monotonic()
        drain(writer, seconds=600)
        shared = time.monotonic()
        assert download(reader) == expected
        print(f"{mebibytes} MiB written behind in {shared - stored:.1f} s")
        print(f"read through and served in {time.monotonic() - shared:.1f} s")
        for name, daemon in ("writer", writer), ("reader", reader):
            print(f"{name}: {daemon.peak_memory() / MIB:.0f} MiB, {cpu_seconds(daemon):.1f} CPU s")
        assert max(writer.peak_memory(), reader.peak_memory()) < 256 * MIB


if __name__ == "__main__":
    main()
