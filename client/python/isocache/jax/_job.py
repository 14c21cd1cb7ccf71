"""One compile that JAX asks for."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any


class Declined(Exception):
    """The program cannot be cached, for the reason given."""


class Job:
    def __init__(
        self,
        backend: Any,
        module: Any,
        devices: Any,
        options: Any,
        host_callbacks: Sequence[Any],
        under_pgle: bool,
    ) -> None:
        self.backend = backend
        self.module = module
        self.devices = devices
        self.options = options
        self.has_callbacks = len(host_callbacks) > 0
        self.under_pgle = under_pgle
        self.name: str = module.operation.attributes["sym_name"].value
        self.ranks: list[int] = sorted({device.process_index for device in devices})

    def bytecode(self) -> bytes | None:
        """In the version that is quickest to write and keeps all content. None if it is unsafe."""
        if self.module.context.allow_unregistered_dialects:
            return None  # It would silently drop the properties of unregistered operations.
        written = io.BytesIO()
        try:
            self.module.operation.write_bytecode(written, desired_version=1)
        except ValueError:
            return None
        return written.getvalue()

    def text(self) -> bytes:
        text: bytes = self.module.operation.get_asm(
            binary=True,
            large_elements_limit=None,  # Every constant in full.
            enable_debug_info=True,  # For explanations, and for the exact level.
            print_generic_op_form=True,
            assume_verified=True,
        )
        return text

    def load(self, serialized: bytes) -> Any:
        return self.backend.deserialize_executable(serialized, self.devices, self.options)

    def serialize(self, executable: Any) -> bytes:
        if hasattr(executable, "serialize"):
            return bytes(executable.serialize())
        return bytes(self.backend.serialize_executable(executable))
