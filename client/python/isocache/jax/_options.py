"""JAX's compile options as target fields."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import os
from collections.abc import Iterator
from typing import Any

from . import _flags
from ._files import Files

# For explanations only: the digest holds them too.
_NAMED = (
    "exec_time_optimization_effort",
    "memory_fitting_effort",
    "memory_fitting_level",
    "num_partitions",
    "num_replicas",
    "optimization_level",
    "use_auto_spmd_partitioning",
    "use_shardy_partitioner",
)
_NAMED_DEBUG = (
    "xla_backend_optimization_level",
    "xla_disable_hlo_passes",
    "xla_llvm_disable_expensive_passes",
)
# CompileOptionsProto.executable_build_options, then its debug_options.
_DEBUG_OPTIONS_PATH = (3, 3)
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_MAX_PATH = 4096


def fields(compile_options: Any, files: Files) -> dict[str, str]:
    options = copy.deepcopy(compile_options)
    build = options.executable_build_options
    debug = build.debug_options
    overrides = [(name, str(value)) for name, value in options.env_option_overrides]
    found = _flags.named("compiler_options.", overrides, files)
    options.env_option_overrides = [
        (name, files.describe(value) if isinstance(value, str) else value)
        for name, value in options.env_option_overrides
        if name not in _flags.OUTPUT_ONLY
    ]
    for holder, names in ((build, _NAMED), (debug, _NAMED_DEBUG)):
        for name in names:
            with contextlib.suppress(AttributeError, TypeError):  # Each version lacks some.
                found[f"options.{name}"] = str(getattr(holder, name))
    for name, cleared in _flags.OUTPUT_ONLY.items():
        if hasattr(debug, name):
            setattr(debug, name, cleared)
    hasher = hashlib.sha256()
    for part in _parts(options.SerializeAsString(), _DEBUG_OPTIONS_PATH, files):
        hasher.update(len(part).to_bytes(8, "little") + part)
    found["options.digest"] = hasher.hexdigest()[:32]
    return found


def _parts(message: bytes, path: tuple[int, ...], files: Files) -> Iterator[bytes]:
    """Every tag and value of a protocol buffer, with files by content in the message at `path`.

    Python can read few of the debug options by name, and XLA_FLAGS may have changed since XLA
    parsed it. The serialized form holds what XLA will really use.
    """
    at = 0
    while at < len(message):
        tag, start = _varint(message, at)
        yield message[at:start]
        kind = tag & 7
        if kind == _SIZED:
            size, start = _varint(message, start)
            at = start + size
        elif kind == _VARINT:
            _, at = _varint(message, start)
        else:
            at = start + {_FIXED64: 8, _FIXED32: 4}[kind]
        value = message[start:at]
        if kind == _SIZED and path[:1] == (tag >> 3,):
            yield from _parts(value, path[1:], files)
            yield b""  # No tag is empty, so this marks the end of the inner message.
        elif kind == _SIZED and not path and 0 < len(value) < _MAX_PATH and min(value) >= 32:
            yield os.fsencode(files.describe(os.fsdecode(value)))
        else:
            yield value


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value, at
