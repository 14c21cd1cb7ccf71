"""What a local hit costs with the shared tier configured, beside a daemon without it.

    PYTHONPATH=tests:client/python python tests/bench/fleet_hits.py [ROUNDS]

One connection asks each daemon in turn for a 256 KiB executable. A second plain daemon shows
the noise. Fails if the median ratio of latency or of CPU time is above 1.05.
"""

import hashlib
import random
import statistics
import sys
import tempfile
from pathlib import Path

from bench.peers.servers import http_get, load, pin, write_requests
from isocache import Target
from support.daemon import Daemon
from support.fleet import S3, TARGET, Fleet, Job, cpu_seconds, drain

ROUND_MS = 400


def measure(daemon: Daemon, requests: Path) -> tuple[float, float]:
    """The mean latency and the daemon's CPU time for one hit, in microseconds."""
    before = cpu_seconds(daemon)
    rate = load(daemon.port, requests, 1, ROUND_MS)["per_second"]
    return 1e6 / rate, (cpu_seconds(daemon) - before) / (rate * ROUND_MS / 1000) * 1e6


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 45
    job = Job(executable=random.Random(0).randbytes(256 << 10))
    spelling = hashlib.sha256(job.program.encode()).hexdigest()
    path = f"/v1/default/entries/structural/{spelling}/{Target(TARGET).digest}"
    with (
        S3() as s3,
        Fleet(s3) as fleet,
        Daemon() as plain,
        Daemon() as control,
        tempfile.TemporaryDirectory() as folder,
    ):
        daemons = {
            "plain": plain,
            "shared": fleet.daemon(poll="10s", lease="15s"),
            "control": control,
        }
        for daemon in daemons.values():
            job.run(daemon)
            pin(daemon.process.pid)
        drain(daemons["shared"])
        requests = write_requests(Path(folder) / "requests", [http_get(path)])
        names = list(daemons)
        samples = [
            {name: measure(daemons[name], requests) for name in names[i % 3 :] + names[: i % 3]}
            for i in range(rounds)
        ]
    worst = 0.0
    for index, what in enumerate(["latency", "CPU time"]):
        for name in names:
            median = statistics.median(sample[name][index] for sample in samples)
            ratio = statistics.median(s[name][index] / s["plain"][index] for s in samples)
            print(f"{what:8} {name:7} {median:7.1f} us  {ratio:.3f} times plain")
            worst = max(worst, ratio) if name == "shared" else worst
    assert worst <= 1.05


if __name__ == "__main__":
    main()
