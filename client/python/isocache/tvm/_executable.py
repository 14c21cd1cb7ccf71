"""A built module as bytes: the Relax VM's bytecode (empty for TIR), then its shared libraries."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tvm

_VM = "relax.VMExecutable"


def dump(module: Any) -> bytes:
    with tempfile.TemporaryDirectory(prefix="isocache-") as folder:
        bytecode, libraries = b"", [module]
        if module.kind == _VM:
            path = Path(folder, "bytecode")
            module.write_to_file(str(path))
            # A format that could not be renamed on a hit should fail now, before it is stored.
            bytecode, libraries = _rename(path.read_bytes(), {}), module.imports
        parts = [bytecode]
        for index, library in enumerate(libraries):
            path = Path(folder, f"{index}.so")
            library.export_library(str(path))
            parts.append(path.read_bytes())
    return _write_list(parts)


def load(content: bytes, parameters: Mapping[str, Sequence[str]]) -> Any:
    """`parameters` holds the caller's names for the parameters of each Relax function."""
    bytecode, *parts = _read_list(io.BytesIO(content))
    libraries = []
    # A new folder each time: the dynamic loader would answer a known path with the old library.
    with tempfile.TemporaryDirectory(prefix="isocache-") as folder:
        for index, part in enumerate(parts):
            path = Path(folder, f"{index}.so")
            path.write_bytes(part)
            libraries.append(tvm.runtime.load_module(str(path)))
    if not bytecode:
        (library,) = libraries
        return library
    load_bytecode = tvm.get_global_func(f"ffi.Module.load_from_bytes.{_VM}")
    module = load_bytecode(_rename(bytecode, parameters))
    for library in libraries:
        module.import_module(library)
    return module


def _rename(bytecode: bytes, parameters: Mapping[str, Sequence[str]]) -> bytes:
    """The VM takes keyword arguments, so the names of whoever compiled could swap two inputs."""
    stream = io.BytesIO(bytecode)
    _read(stream, 8)  # magic number
    _read_string(stream)  # version
    parts, copied = [], 0
    for _ in range(_read_size(stream)):
        _read(stream, 4)  # kind
        function = _read_string(stream).decode()
        _read(stream, 32)  # first and last instruction, numbers of arguments and registers
        start = stream.tell()
        stored = _read_list(stream)
        if function in parameters and len(parameters[function]) == len(stored):
            parts += [
                bytecode[copied:start],
                _write_list([n.encode() for n in parameters[function]]),
            ]
            copied = stream.tell()
    return b"".join([*parts, bytecode[copied:]])


# Strings and lists as TVM writes them: after their size, in 8 bytes, little-endian.


def _read(stream: io.BytesIO, size: int) -> bytes:
    if len(content := stream.read(size)) != size:
        raise ValueError("the executable ends too soon")
    return content


def _read_size(stream: io.BytesIO) -> int:
    return int.from_bytes(_read(stream, 8), "little")


def _read_string(stream: io.BytesIO) -> bytes:
    return _read(stream, _read_size(stream))


def _read_list(stream: io.BytesIO) -> list[bytes]:
    return [_read_string(stream) for _ in range(_read_size(stream))]


def _write_list(items: Sequence[bytes]) -> bytes:
    parts = [len(items).to_bytes(8, "little")]
    for item in items:
        parts += [len(item).to_bytes(8, "little"), item]
    return b"".join(parts)
