"""The target: all besides the program that decides an executable."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping


class Target(Mapping[str, str]):
    """Named fields of text, immutable. Equal fields make equal targets, in any order and language.

    `Target(compiler="cc", flags="-O2")` or `Target({"device.0": "gpu"})`; `Target(other, x="y")`
    adds to another.
    """

    __slots__ = ("_digest", "_fields", "_line")

    def __init__(self, fields: Mapping[str, str] | None = None, /, **more: str) -> None:
        merged = {**(fields or {}), **more}
        for name, value in merged.items():
            if not isinstance(name, str) or not isinstance(value, str):
                raise TypeError(f"target field {name!r} = {value!r}: both must be strings")
        # UTF-8 keeps the order of code points, so this is the protocol's bytewise order.
        self._fields = dict(sorted(merged.items()))
        hasher = hashlib.sha256()
        for name, value in self._fields.items():
            try:
                for text in (name.encode(), value.encode()):
                    hasher.update(len(text).to_bytes(8, "little") + text)
            except UnicodeEncodeError:
                raise ValueError(f"target field {name!r} is not valid Unicode") from None
        self._digest = hasher.hexdigest()
        self._line = json.dumps(self._fields, ensure_ascii=False).encode() + b"\n"

    @property
    def digest(self) -> str:
        """The SHA-256, in hex, by which the protocol names this target."""
        return self._digest

    def __getitem__(self, name: str) -> str:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"Target({self._fields!r})"
