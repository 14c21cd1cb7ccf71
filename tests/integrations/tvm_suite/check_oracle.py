"""The daemon's verdict on two modules, against `structural_equal`."""

import json
import math
import os
import random
import struct
import sys
import urllib.request

import modules
import numpy as np
import pytest
import tvm
import tvm_ffi
from tvm_ffi import structural_equal

from isocache.tvm._program import Program
from isocache.tvm._reflection import Declined

MUTATIONS = int(os.environ.get("MUTATIONS", 100))
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fingerprint(value):
    url = f"{os.environ['ISOCACHE_URL']}/v1/default/programs/structural"
    with DIRECT.open(url, Program(value).text().encode()) as reply:
        return json.load(reply)["fingerprint"]


def fields(value):
    info = type(value).__tvm_ffi_type_info__
    while info:
        yield from info.fields or ()
        info = info.parent_type_info


def objects(value, found=None):
    """All that can be reached, children first. Knows nothing of what the adapter ignores."""
    found = {} if found is None else found
    if isinstance(value, tvm_ffi.Object) and value.__chandle__() not in found:
        if isinstance(value, tvm_ffi.Map):
            children = [part for pair in value.items() for part in pair]
        elif isinstance(value, tvm_ffi.Array):
            children = list(value)
        else:
            children = [field.getter(value) for field in fields(value)]
        for child in children:
            objects(child, found)
        found[value.__chandle__()] = value
    return found


def own_objects(module, twin):
    """Those that may be changed in place: not operators and the like, which all modules share."""
    shared = objects(twin)
    return [value for address, value in objects(module).items() if address not in shared]


def changed(value, earlier, rng):
    """Another value for a field. Objects come from `earlier`, so that no cycle arises."""
    if isinstance(value, tvm_ffi.dtype):
        return tvm_ffi.dtype("int8")
    if isinstance(value, bool):
        return not value
    if isinstance(value, (int, str)):
        return value + (1 if isinstance(value, int) else "_")
    if isinstance(value, float):
        return rng.choice([math.nextafter(value, math.inf), -value])
    if isinstance(value, tvm_ffi.Tensor):
        return tvm.runtime.tensor(np.nextafter(value.numpy(), np.float32(np.inf))[...])
    if isinstance(value, tvm_ffi.Array) and len(value):
        items = list(value)
        at = rng.randrange(len(items))
        other = changed(items[at], earlier, rng)
        other = items[0] if other is None else other
        return rng.choice([items[::-1], items[:-1], [*items[:at], other, *items[at + 1 :]]])
    if isinstance(value, tvm_ffi.Map) and len(value):
        return dict(rng.sample(list(value.items()), len(value) - rng.randrange(2)))
    peers = [peer for peer in earlier if type(peer) is type(value)]
    return rng.choice(peers) if peers else None


@pytest.mark.parametrize("build", modules.ALL)
def test_a_mutant_is_never_equal_where_tvm_says_different(build):
    original, mutant = build(), build()
    expected = fingerprint(original)
    assert structural_equal(original, mutant) and fingerprint(mutant) == expected
    own = own_objects(mutant, original)
    places = [(at, field) for at, value in enumerate(own) for field in fields(value)]
    # The oracle looks functions up in this index, and crashes if it is wrong.
    places = [place for place in places if place[1].name != "global_var_map_"]
    rng = random.Random(build.__name__)
    verdicts = []
    while len(verdicts) < MUTATIONS:
        at, field = rng.choice(places)
        before = field.getter(own[at])
        if (after := changed(before, own[:at], rng)) is None:
            continue
        try:
            field.setter(own[at], after)
        except TypeError:  # The field does not take that type.
            continue
        try:
            ours = fingerprint(mutant) == expected
        except Declined:
            ours = False
        theirs = oracle(original, mutant)
        assert theirs or not ours, f"{type(own[at]).__name__}.{field.name}: {before} to {after}"
        field.setter(own[at], before)
        verdicts.append((ours, theirs))
    print(build.__name__, {pair: verdicts.count(pair) for pair in sorted(set(verdicts))})
    assert verdicts.count((False, False)) > MUTATIONS / 5
    assert verdicts.count((True, True)) > MUTATIONS / 10
    assert fingerprint(mutant) == expected


def oracle(original, mutant):
    try:
        return structural_equal(original, mutant)
    except (RuntimeError, ValueError):  # A module whose index lacks one of its functions.
        return False


@pytest.mark.parametrize("build", modules.ALL)
def test_agrees_on_new_names_spans_and_map_order(build):
    original, twin = build(), build()
    before = Program(twin, labels=True).text()
    rng = random.Random(1)
    for value in own_objects(twin, original):
        for field in fields(value):
            content = field.getter(value)
            if field.name == "span":
                line = rng.randrange(1000)
                field.setter(value, tvm.ir.Span(tvm.ir.SourceName("moved.py"), line, line, 1, 2))
            elif field.name.startswith("name") and isinstance(value, tvm.ir.Var | tvm.s_tir.SBlock):
                field.setter(value, f"v{rng.randrange(3)}")
            elif isinstance(content, tvm_ffi.Map):
                field.setter(value, dict(reversed(list(content.items()))))
    assert Program(twin, labels=True).text() != before
    assert structural_equal(original, twin)
    assert fingerprint(original) == fingerprint(twin)


def number(bits):
    return tvm.tirx.FloatImm("float64", struct.unpack(">d", bytes.fromhex(bits))[0])


def attrs(value):
    return tvm.ir.make_node("ir.DictAttrs", key=value)


def late_difference(last):
    values = np.zeros(1 << 20, "float32")
    values[-1] = last
    return modules.add_constant(values)


def bounded(rows, columns):
    bound = '{"tir_var_upper_bound": {"n": 4}}'
    return modules.subtract(attrs=bound, rows=f'"{rows}"', columns=f'"{columns}"')


VARIANTS = {
    "function names": lambda: [modules.scale(symbol=name) for name in "fg"],
    "wiring": lambda: [modules.subtract(body=f"R.subtract({a}, {b})") for a in "xy" for b in "xy"],
    "zeros": lambda: [number("0" * 16), number("8" + "0" * 15)],
    "NaNs": lambda: [number("7ff8000000000000"), number("7ff8000000000001")],
    "constants": lambda: [late_difference(last) for last in (0.0, -0.0, 1e-45)],
    "tensor types": lambda: [
        tvm.runtime.tensor(np.zeros(shape, dtype))
        for shape, dtype in [((4,), "int32"), ((4,), "float32"), ((2, 2), "int32")]
    ],
    "kinds of value": lambda: [
        attrs(value)
        for value in (1, True, 1.0, "1", b"1", [1], None, "int8", tvm_ffi.dtype("int8"))
    ],
    # structural_equal calls these equal, but memory would be planned for the wrong axis.
    "names that an attribute uses": lambda: [bounded("n", "m"), bounded("m", "n")],
}


@pytest.mark.parametrize("what", VARIANTS)
def test_tells_apart(what):
    first, again = ([fingerprint(value) for value in VARIANTS[what]()] for _ in range(2))
    assert first == again
    assert len(set(first)) == len(first)


def test_names_that_no_attribute_uses_are_still_ignored():
    assert fingerprint(bounded("n", "m")) == fingerprint(bounded("n", "k"))


def with_variable(expression):
    x = tvm.tirx.Var("x", "int32")
    # Not a PrimFunc, whose constructor walks the whole expression as a tree.
    return tvm.tirx.Let(x, tvm.tirx.IntImm("int32", 0), expression(x))


def doubled(x, times, shared=True):
    if times == 0:
        return x
    half = doubled(x, times - 1, shared)
    return tvm.tirx.Add(half, half if shared else doubled(x, times - 1, shared))


def test_shared_structure_is_written_once():
    assert len(Program(with_variable(lambda x: doubled(x, 200))).text()) < 20_000
    shared, tree = (with_variable(lambda x, s=s: doubled(x, 6, s)) for s in (True, False))
    assert structural_equal(shared, tree) and fingerprint(shared) == fingerprint(tree)


def test_depth_is_not_limited_by_pythons_stack():
    def chain(first):
        def expression(x):
            total = tvm.tirx.IntImm("int32", first)
            for _ in range(10 * sys.getrecursionlimit()):
                total = tvm.tirx.Add(total, x)
            return total

        return fingerprint(with_variable(expression))

    assert chain(1) == chain(1) != chain(2)


def cycle():
    items = tvm_ffi.List([])
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: with_variable(lambda x: x + tvm.tirx.Var("y", "int32")), "variable y without"),
        (lambda: attrs(object()), "Python object"),
        (lambda: attrs(tvm_ffi.convert(lambda: 1)), "ffi.Function"),
        (lambda: attrs([tvm.compile(modules.scale(), "llvm").mod]), "ffi.Module"),
        (lambda: attrs({tvm.tirx.IntImm("int32", 1): 2}), "counts by its address"),
        (lambda: attrs(tvm.ir.StringImm("kernels.bc")), "a file that LLVM may read"),
        (cycle, "contains itself"),
    ],
)
def test_declines(build, reason):
    value = build()
    with pytest.raises(Declined, match=reason):
        Program(value)
