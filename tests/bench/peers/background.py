"""Sends new 100 MiB programs and 8 MiB executables to a socket until standard input closes."""

import json
import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

from support.daemon import UnixConnection
from support.protocol import Worker, mlir

MAX_REQUESTS = 2000


def main() -> None:
    daemon = types.SimpleNamespace(connect=lambda: UnixConnection(sys.argv[1]))
    line = "  %{} = stablehlo.add %{}, %0 : tensor<128x128xf32>\n"
    operations = "".join(line.format(i + 1, i) for i in range(1_720_000)).encode()
    # Changed in place: copying it each time would load the kernel more than the daemon does.
    program = bytearray(b"func.func @f0123456789abcdef(%0: tensor<128x128xf32>) {\n")
    program += operations + b"  return\n}"
    executable = os.urandom(8 << 20)
    under_way, stop = threading.Event(), threading.Event()

    def send_programs() -> int:
        worker = Worker(daemon)
        for count in range(MAX_REQUESTS):
            program[12:28] = os.urandom(8).hex().encode()
            reply = worker.send("POST", "programs/structural", program)
            under_way.set()
            assert reply.status == 200, reply
            if stop.is_set():
                return count
        return MAX_REQUESTS

    def send_executables() -> int:
        worker = Worker(daemon)
        for count in range(MAX_REQUESTS):
            worker.put(mlir(), os.urandom(8) + executable, {"build": os.urandom(8).hex()})
            if stop.wait(0.05):
                return count
        return MAX_REQUESTS

    with ThreadPoolExecutor() as pool:
        jobs = {"programs": pool.submit(send_programs), "uploads": pool.submit(send_executables)}
        under_way.wait(120)
        print("under way", flush=True)
        sys.stdin.read()
        stop.set()
        print(json.dumps({name: job.result() for name, job in jobs.items()}))


if __name__ == "__main__":
    main()
