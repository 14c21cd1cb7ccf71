"""Opens sockets and moves bytes on them, all within deadlines."""

from __future__ import annotations

import io
import math
import os
import socket
import threading
import time
import weakref
from typing import TYPE_CHECKING, Any

from ._settings import Address, TlsFiles

if TYPE_CHECKING:
    import ssl

CONNECT_SECONDS = 0.25
STALL_SECONDS = 5.0
# Less than this is no progress, or a daemon that trickles could hold a job for ever.
_PROGRESS_BYTES = 256 << 10
# A deadline may pass while this thread is kept from running, so it gets a few quick tries more.
_OVERDUE_TRIES = 8
_OVERDUE_SECONDS = 0.01

_open_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _drop_inherited_sockets() -> None:
    # A copy left open in a data loader would keep a dead parent's lease alive.
    for inherited in list(_open_sockets):
        inherited.close()


os.register_at_fork(after_in_child=_drop_inherited_sockets)


class Stream(io.RawIOBase):
    """A connected socket that raises TimeoutError when its peer stops making progress."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self.received = 0
        self.allow(STALL_SECONDS)

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._moved = 0
        self._overdue = 0

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            self._arm()
            rest = rest[self._count(self._socket.send(rest[:_PROGRESS_BYTES])) :]

    def readinto(self, buffer: Any) -> int:
        self._arm()
        size = self._count(self._socket.recv_into(buffer))
        self.received += size
        return size

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._socket.close()
        super().close()

    def _arm(self) -> None:
        left = self._deadline - time.monotonic()
        if left <= 0:
            self._overdue += 1
            if self._overdue > _OVERDUE_TRIES:
                raise TimeoutError("timed out")
        # Setting it is a system call, and the last value is nearly always close enough.
        left = max(left, _OVERDUE_SECONDS)
        if abs(left - (self._socket.gettimeout() or math.inf)) > _OVERDUE_SECONDS:
            self._socket.settimeout(left)

    def _count(self, size: int) -> int:
        self._moved += size
        if self._moved >= _PROGRESS_BYTES:
            self.allow(STALL_SECONDS)
        return size


def tls_context(files: TlsFiles) -> ssl.SSLContext:
    import ssl  # Slow to import, and most clients never need it.

    try:
        context = ssl.create_default_context(cafile=files.ca or None)
    except OSError as error:
        raise OSError(f"cannot read ISOCACHE_CA_FILE {files.ca!r}: {error}") from None
    # Python 3.13 turns this on, and would refuse certificates that the C++ client accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if files.cert:
        try:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(files.cert, files.key or None, password="")
        except OSError as error:
            raise OSError(
                f"cannot use ISOCACHE_CERT_FILE {files.cert!r} "
                f"with ISOCACHE_KEY_FILE {files.key!r}: {error}"
            ) from None
    return context


def connect(address: Address, tls: ssl.SSLContext | None) -> Stream:
    if address.path:
        return Stream(_connect_to(socket.AF_UNIX, address.path))
    connected = _connect_tcp(address)
    if tls is not None:
        connected.settimeout(STALL_SECONDS)  # Python applies it to the handshake as a whole.
        connected = tls.wrap_socket(connected, server_hostname=address.host)
        _open_sockets.add(connected)
    return Stream(connected)


def _connect_tcp(address: Address) -> socket.socket:
    failure = OSError(f"{address.host} has no address")
    for family, _, _, _, where in _resolve(address):
        try:
            connected = _connect_to(family, where)
        except OSError as error:
            failure = error
        else:
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connected
    raise failure


def _connect_to(family: int, where: Any) -> socket.socket:
    attempt = socket.socket(family, socket.SOCK_STREAM)
    _open_sockets.add(attempt)
    deadline = time.monotonic() + CONNECT_SECONDS
    attempt.settimeout(CONNECT_SECONDS)
    try:
        while True:
            try:
                attempt.connect(where)
                return attempt
            except BlockingIOError:  # A Unix socket whose backlog is full does not wait.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
    except BaseException:
        attempt.close()
        raise


def _resolve(address: Address) -> list[Any]:
    """The resolver takes no deadline, so a name is looked up on a thread that can be left."""
    query = (address.host, address.port, socket.AF_UNSPEC, socket.SOCK_STREAM)
    try:
        return socket.getaddrinfo(*query, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        pass
    except UnicodeError as error:  # A label that is empty or too long.
        raise OSError(f"cannot resolve {address.host}: {error}") from None
    found: list[Any] = []
    reasons = ["timed out"]

    def look_up() -> None:
        try:
            found.extend(socket.getaddrinfo(*query))
        except OSError as error:
            reasons.append(str(error))

    thread = threading.Thread(target=look_up, name="isocache-resolve", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:  # At exit, or at the system's limit.
        raise OSError(f"cannot resolve {address.host}: {error}") from None
    thread.join(STALL_SECONDS)
    if not found:
        raise OSError(f"cannot resolve {address.host}: {reasons[-1]}")
    return found
