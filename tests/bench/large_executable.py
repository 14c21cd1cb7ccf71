"""Moves one large executable through `isocache put` and `get`, and prints time and peak memory.

python tests/bench/large_executable.py [--gib 4]
"""

import argparse
import filecmp
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.daemon import Daemon
from support.protocol import mlir
from support.tools import ISOCACHE, clean_env

MIB = 1 << 20


def measure(label: str, *command: object) -> None:
    start = time.monotonic()
    peak = 0
    process = subprocess.Popen([str(word) for word in command], env=clean_env())
    # Not ru_maxrss, which would count this process's own memory from before the exec.
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM"):
                peak = int(line.split()[1]) * 1024
        time.sleep(0.02)
    _, process.returncode, usage = ended
    if process.returncode:
        sys.exit(f"{label} failed")
    seconds, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    print(f"{label:14} {seconds:6.1f} s, {cpu:5.1f} s of CPU, peak {peak / MIB:.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=4)
    size = int(parser.parse_args().gib * 1024) * MIB
    with tempfile.TemporaryDirectory() as name, Daemon("--max-size", 3 * size) as daemon:
        program, sent, received = (Path(name, file) for file in ("program", "sent", "received"))
        program.write_bytes(mlir())
        # Further apart than zstd looks, so that the repeats do not compress.
        block = random.Random(0).randbytes(64 * MIB)
        with sent.open("wb") as file:
            for offset in range(0, size, len(block)):
                file.write(block[: size - offset])
            file.write(b"end")
        flags = ("--url", daemon.url, "--target", "compiler=bench")
        measure("isocache put", ISOCACHE, "put", program, sent, *flags)
        measure("isocache get", ISOCACHE, "get", program, "-o", received, *flags)
        if not filecmp.cmp(sent, received, shallow=False):
            sys.exit("the executable came back changed")
        print(f"isocached      peak {daemon.peak_memory() / MIB:.1f} MiB")


if __name__ == "__main__":
    main()
