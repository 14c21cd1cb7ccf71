"""What a local hit costs with the shared tier configured, beside a daemon without it.

    PYTHONPATH=tests:client/python python tests/bench/fleet_hits.py [ROUNDS]

wrk asks for one 256 KiB executable over one connection, of each daemon in turn. A second plain
daemon shows the noise. Fails if the median ratio of latency or of CPU time is above 1.05.
"""

import hashlib
import random
import re
import statistics
import subprocess
import sys

from isocache import Target
from support.daemon import Daemon
from support.fleet import S3, TARGET, Fleet, Job, cpu_seconds, drain
from support.tools import program

MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}


def measure(daemon: Daemon, path: str) -> tuple[float, float]:
    """The median latency and the daemon's CPU time for one hit, in microseconds."""
    before = cpu_seconds(daemon)
    command = [program("wrk"), "-t1", "-c1", "-d1s", "--latency", daemon.http_url + path]
    report = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    hits = int(re.findall(r"(\d+) requests in", report)[0])
    number, unit = re.findall(r"50%\s+([\d.]+)(\w+)", report)[0]
    return float(number) * MICROSECONDS[unit], (cpu_seconds(daemon) - before) / hits * 1e6


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 15
    job = Job(executable=random.Random(0).randbytes(256 << 10))
    spelling = hashlib.sha256(job.program.encode()).hexdigest()
    path = f"/v1/default/entries/structural/{spelling}/{Target(TARGET).digest}"
    with S3() as s3, Fleet(s3) as fleet, Daemon() as plain, Daemon() as control:
        daemons = {
            "plain": plain,
            "shared": fleet.daemon(poll="10s", lease="15s"),
            "control": control,
        }
        for daemon in daemons.values():
            job.run(daemon)
        drain(daemons["shared"])
        names = list(daemons)
        samples = [
            {name: measure(daemons[name], path) for name in names[i % 3 :] + names[: i % 3]}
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
