"""What TVM's reflection says about a type, and which of it can be trusted."""

from __future__ import annotations

import ctypes
import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tvm_ffi import core, libinfo


class Declined(Exception):
    """This build cannot be keyed; the message says why."""


class Kind(enum.IntEnum):
    """TVMFFISEqHashKind: how `structural_equal` compares two objects of a type."""

    UNSUPPORTED = 0
    TREE = 1
    VARIABLE = 2
    DAG = 3
    CONSTANT_TREE = 4
    UNIQUE = 5


class Region(enum.IntEnum):
    """Whether a variable that is first met here is thereby defined."""

    USE = 0
    SIMPLE = 1  # It is, but the variables in its type are not.
    PATTERN = 2  # It is, and so are they.


class Field(NamedTuple):
    name: str
    get: Callable[[Any], Any]
    region: Region
    is_label: bool


class Layout(NamedTuple):
    """A type, with its fields in an order that meets each variable first where it is defined."""

    key: str
    ancestry: frozenset[str]
    kind: Kind
    fields: tuple[Field, ...]


_REGIONS = {"def-simple": Region.SIMPLE, "def-pattern": Region.PATTERN}
# Being ignored by equality is not enough: IndexMap's inverse is ignored, and passes read it.
_LABELS = {("ir.Var", "name"), ("s_tir.SBlock", "name_hint")}
# Source text for diagnostics, an index of `functions`, and a function that `name` stands for.
_REDUNDANT = {
    ("ir.IRModule", "source_map"),
    ("ir.IRModule", "global_var_map_"),
    ("ir.EnvFunc", "func"),
}
# These compare themselves with code of their own, which looks at reflected fields only.
_OWN_EQUALITY = {
    "ir.GlobalVar",
    "ir.IRModule",
    "relax.expr.SeqExpr",
    "relax.expr.VarBinding",
    "tirx.PrimFunc",
}
# There is one instance for each name.
_NAMED = {"ir.Op": "name", "target.TargetKind": "name", "ffi.Enum": "_str_index"}


class _Metadata(ctypes.Structure):
    _fields_ = (
        ("doc", ctypes.c_void_p * 2),
        ("creator", ctypes.c_void_p),
        ("total_size", ctypes.c_int32),
        ("kind", ctypes.c_int32),
    )


class _TypeInfo(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_int32),
        ("depth", ctypes.c_int32),
        ("key", ctypes.c_void_p),
        ("key_size", ctypes.c_size_t),
        ("ancestors", ctypes.c_void_p),
        ("key_hash", ctypes.c_uint64),
        ("field_count", ctypes.c_int32),
        ("method_count", ctypes.c_int32),
        ("fields", ctypes.c_void_p),
        ("methods", ctypes.c_void_p),
        ("metadata", ctypes.POINTER(_Metadata)),
    )


@functools.cache
def _c_type_info() -> Any:
    function = ctypes.CDLL(libinfo.find_libtvm_ffi()).TVMFFIGetTypeInfo
    function.restype = ctypes.POINTER(_TypeInfo)
    return function


def _kind(info: Any) -> Kind:
    """Python's reflection lacks this one fact, so it comes from tvm-ffi's stable C interface."""
    raw = _c_type_info()(info.type_index).contents
    if (raw.index, raw.key_size) != (info.type_index, len(info.type_key.encode())):
        raise Declined("this tvm-ffi lays out its type table in an unknown way")
    return Kind(raw.metadata.contents.kind) if raw.metadata else Kind.UNSUPPORTED


def layout_of(value: object) -> Layout:
    cls: type = type(value)
    return _layout(cls)


@functools.cache
def _layout(cls: type) -> Layout:
    info = core._type_cls_to_type_info(cls)
    if info is None:
        raise Declined(f"it holds a Python {cls.__name__}, which TVM cannot compare")
    key, kind = str(info.type_key), _kind(info)
    lineage = [info]
    while lineage[0].parent_type_info:
        lineage.insert(0, lineage[0].parent_type_info)
    ancestry = frozenset(str(owner.type_key) for owner in lineage)
    fields = [
        _field(owner.type_key, field)
        for owner in lineage
        for field in owner.fields or ()
        if (owner.type_key, field.name) not in _REDUNDANT
    ]
    if kind is Kind.UNIQUE and (names := {_NAMED[k] for k in ancestry & _NAMED.keys()}):
        kind, fields = Kind.TREE, [field for field in fields if field.name in names]
    elif kind is Kind.UNSUPPORTED and ".transform." in key and key.endswith("Config") and fields:
        kind = Kind.TREE  # A pass's options, which are plain fields.
    if kind in (Kind.UNSUPPORTED, Kind.UNIQUE):
        raise Declined(f"it holds an object of type {key}, which TVM cannot compare")
    if key in _OWN_EQUALITY:
        fields.sort(key=lambda field: field.name in ("attrs", "ty"))
    elif core._lookup_type_attr(info.type_index, "__s_equal__") is not None:
        raise Declined(f"it holds an object of type {key}, which has an equality of its own")
    return Layout(key, ancestry, kind, tuple(fields))


def _field(owner: str, field: Any) -> Field:
    role = field.c_structural_eq
    is_label = role == "ignore" and (field.name == "span" or (owner, field.name) in _LABELS)
    return Field(field.name, field.getter, _REGIONS.get(role, Region.USE), is_label)
