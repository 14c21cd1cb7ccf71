"""Seeded random MLIR text. One seed decides the program, and another how it is spelled."""

import random

ELEMENTS = {"f32": 4, "f16": 2, "bf16": 2, "f64": 8, "i32": 4, "ui8": 1, "i64": 8, "f8E5M2": 1}
T = "tensor<4x4xf32>"
SCALAR = "tensor<f32>"


class Writer:
    def __init__(self, seed, spelling):
        self.rng = random.Random(seed)
        self.style = random.Random(spelling)
        self.names = self.style.sample(range(100_000), 5000)

    def name(self, sigil):
        return f"{sigil}{self.style.choice(['v', 'arg', 'loc_', 'a.b', '_'])}{self.names.pop()}"

    def place(self):
        here = f'"dir {self.style.random()}/a.py":{self.style.randrange(1, 900)}:2'
        forms = [here, f'"n"({here})', f'callsite("f" at {here})', f'fused["g", {here}]']
        return self.style.choice(["", *(f" loc({form})" for form in forms)])

    def gap(self):
        return self.style.choice(["\n", "\n\n  ", ' // "} %0 = \n', "\r\n", " "])

    def join(self, lines):
        return "".join(line + self.place() + self.gap() for line in lines)

    def dictionary(self, make_value):
        keys = self.rng.sample(["a", "b.c", '"d e"', "loc", "name"], self.rng.randint(1, 3))
        entries = [f"{key} = {make_value()}" for key in keys]
        self.style.shuffle(entries)
        return "{" + ", ".join(entries) + "}"

    def dense(self, count=16, shape="4x4", element=None):
        element = element or self.rng.choice(sorted(ELEMENTS))
        size = ELEMENTS[element] * self.rng.choice([1, count])
        return f'dense<"0x{self.rng.randbytes(size).hex()}"> : tensor<{shape}x{element}>', element

    def portable_attribute(self):
        rng = self.rng
        return rng.choice(
            [
                lambda: f"{rng.randrange(-99, 99)} : i{rng.choice([8, 32, 64])}",
                lambda: f"0x{rng.getrandbits(32):X} : f32",
                lambda: f"{rng.uniform(-9, 9):e} : {rng.choice(['f16', 'bf16', 'f64'])}",
                lambda: rng.choice(["true", "false", '""', r'"\22 // \00\FF"', '"loc(unknown)"']),
                lambda: self.dense(300, "300")[0],
                lambda: f"dense<{[rng.randrange(2) for _ in range(9)]}> : tensor<9xi1>",
            ]
        )()


class StablehloWriter(Writer):
    """Valid StableHLO, so that it converts to a portable artifact and to HLO."""

    def operation(self, values, depth):
        rng = self.rng
        a, b, out, first = rng.choice(values), rng.choice(values), self.name("%"), self.name("%")
        kind = rng.choice(["binary", "unary", "constant", "select", "slice", "dot", "custom"])
        if depth < 2 and rng.random() < 0.35:
            kind = rng.choice(["while", "case", "reduce", "call"])
        if kind == "binary":
            name = rng.choice(["add", "subtract", "multiply", "maximum"])
            return out, [f"{out} = stablehlo.{name} {a}, {b} : {T}"]
        if kind == "constant":
            value, element = self.dense()
            return out, [
                f"{first} = stablehlo.constant {value}",
                f"{out} = stablehlo.convert {first} : (tensor<4x4x{element}>) -> {T}",
            ]
        if kind == "select":
            how, mask = rng.choice(["EQ", "LT", "GE"]), "tensor<4x4xi1>"
            return out, [
                f"{first} = stablehlo.compare {how}, {a}, {b}, FLOAT : ({T}, {T}) -> {mask}",
                f"{out} = stablehlo.select {first}, {b}, {a} : {mask}, {T}",
            ]
        if kind == "slice":
            start, row = rng.randrange(4), "tensor<1x4xf32>"
            return out, [
                f"{first} = stablehlo.slice {a} [{start}:{start + 1}, 0:4] : ({T}) -> {row}",
                f"{out} = stablehlo.broadcast_in_dim {first}, dims = [1, 0] : ({row}) -> {T}",
            ]
        if kind == "dot":
            how = f"contracting_dims = [{rng.randrange(2)}] x [0], precision = [HIGH, DEFAULT]"
            return out, [f"{out} = stablehlo.dot_general {a}, {b}, {how} : ({T}, {T}) -> {T}"]
        if kind == "custom":
            config = self.dictionary(self.portable_attribute)
            call = f"@target({a}, {b}) {{api_version = 4 : i32, backend_config = {config}}}"
            return f"{out}#1", [
                f"{out}:2 = stablehlo.custom_call {call} : ({T}, {T}) -> ({T}, {T})"
            ]
        if kind == "call" and self.helpers:
            callee = self.style.choice(rng.choice(self.helpers))
            return out, [f"{out} = func.call {callee}({a}, {b}) : ({T}, {T}) -> {T}"]
        if kind == "while":
            x, y = self.name("%"), self.name("%")
            test = [f"{first} = stablehlo.constant dense<false> : tensor<i1>"]
            test = self.join([*test, f"stablehlo.return {first} : tensor<i1>"])
            body = self.block([*values, x, y], depth + 1, "stablehlo.return", 2)
            loop = f"stablehlo.while({x} = {a}, {y} = {b}) : {T}, {T} cond {{{test}}} do {{{body}}}"
            return f"{out}#{rng.randrange(2)}", [f"{out}:2 = {loop}"]
        if kind == "case":
            branches = [f"{{{self.block(values, depth + 1, 'stablehlo.return')}}}" for _ in "ab"]
            return out, [
                f"{first} = stablehlo.constant dense<{rng.randrange(2)}> : tensor<i32>",
                f'{out} = "stablehlo.case"({first}) ({", ".join(branches)}) : (tensor<i32>) -> {T}',
            ]
        if kind == "reduce":
            row = self.name("%")
            how = f"applies stablehlo.add across dimensions = [{rng.randrange(2)}]"
            types = f"({T}, {SCALAR}) -> tensor<4xf32>"
            return out, [
                f"{first} = stablehlo.constant dense<0x{rng.getrandbits(32):X}> : {SCALAR}",
                f"{row} = stablehlo.reduce({a} init: {first}) {how} : {types}",
                f"{out} = stablehlo.broadcast_in_dim {row}, dims = [0] : (tensor<4xf32>) -> {T}",
            ]
        return out, [f"{out} = stablehlo.{rng.choice(['sine', 'tanh', 'negate'])} {a} : {T}"]

    def block(self, values, depth, terminator, result_count=1):
        values, lines = list(values), []
        for _ in range(self.rng.randint(1, 6 - 2 * depth)):
            value, more = self.operation(values[-4:], depth)
            values.append(value)
            lines += more
        types = ", ".join([T] * result_count)
        return self.join([*lines, f"{terminator} {', '.join(values[-result_count:])} : {types}"])

    def function(self, head):
        x, y = self.name("%"), self.name("%")
        label = self.style.choice(["", f' {{jax.result_info = "{self.name("")}"}}'])
        arguments = f"{x}: {T}{self.place()}, {y}: {T}"
        return (
            f"func.func {head}({arguments}) -> ({T}{label}) {{{self.block([x, y], 0, 'return')}}}"
        )

    def module(self):
        self.helpers, functions = [], []
        for _ in range(self.rng.randint(1, 3)):
            text = self.function("private HEAD")
            copies = [self.name("@") for _ in range(self.style.randint(1, 2))]
            functions += [text.replace("HEAD", name) for name in copies]
            self.helpers.append(copies)
        functions.append(self.function("public @main"))
        self.style.shuffle(functions)
        return f"module {self.name('@')} {{{self.join(functions)}}}"


class UnknownDialectWriter(Writer):
    """Unregistered operations with every kind of builtin attribute, blocks and forward uses."""

    def type(self):
        element = self.rng.choice(["i1", "si8", "ui64", "i100", "f4E2M1FN", "f80", "tf32", "index"])
        forms = ["{}", "tensor<?x3x{}>", "tensor<*x{}>", 'tensor<2x{}, "e">', "vector<2x[4]x{}>"]
        forms += ["memref<2x{}, strided<[2], offset: 1>, 3>", "memref<*x{}, 1>", "memref<5x{}>"]
        forms += ["tuple<{}, none>", "complex<f16>", "!x.y<1, {}>", "tuple<(i8) -> {}>"]
        return self.rng.choice(forms).format(element)

    def attribute(self):
        rng, n = self.rng, self.rng.randrange(1, 100)
        return rng.choice(
            [
                self.portable_attribute,
                self.type,
                lambda: self.dictionary(self.attribute),
                lambda: f"[{self.attribute()}, {self.attribute()}]",
                lambda: rng.choice(["unit", "@a::@b", '@"c d"', '"s" : i8', f"#x.y<{n} z>"]),
                lambda: rng.choice([f'loc("a.py":{n}:2)', f'loc(fused<{n}>["a", "b":1:2 to 3:4])']),
                lambda: rng.choice([f"array<i16: {n}, -1>", "array<i1: true>", "array<f64>"]),
                lambda: rng.choice([f"{rng.getrandbits(99)} : i100", f"{n}.5 : f80", "1.0 : tf32"]),
                lambda: f"affine_map<(i)[s] -> (i * {n} + s, i mod 4)>",
                lambda: f"affine_set<(i) : (i - {n} >= 0, i == 0)>",
                lambda: f"sparse<[[0, 1]], [{n}]> : tensor<2x2xi32>",
                lambda: f'dense<["a", "{n}"]> : tensor<2x!x.string>',
                lambda: f"[dense<({n}.0, -0.0)> : tensor<2xcomplex<f32>>]",
                lambda: f"distinct[{n % 3}]<1 : i8>",
            ]
        )()

    def region(self, outer, depth):
        rng, lines = self.rng, []
        labels = [self.name("^") for _ in range(rng.choice([1, 1, 3]))]
        for label in labels:
            own = [(self.name("%"), self.type()) for _ in range(rng.randint(2, 4))]
            # Only a region of one block may use a value before its definition.
            lines.append(f"{label}({own[0][0]}: {own[0][1]}{self.place()}):")
            for index, (name, kind) in enumerate(own[1:], 1):
                visible = outer + own[: len(own) if len(labels) == 1 else index]
                used = rng.choices(visible, k=rng.randrange(3))
                nested = depth < 2 and rng.random() < 0.3
                regions = f"({self.region(outer + own[:index], depth + 1)})" if nested else ""
                names, types = (", ".join(pair[part] for pair in used) for part in (0, 1))
                rest = f"{regions} {self.dictionary(self.attribute)} : ({types}) -> {kind}"
                lines.append(self.join([f'{name} = "x.op{rng.randrange(3)}"({names}) {rest}']))
            targets = f"[{', '.join(rng.choices(labels[1:], k=2))}]" if labels[1:] else ""
            lines.append(self.join([f'"x.end"({own[-1][0]}){targets} : ({own[-1][1]}) -> ()']))
        return "{" + " ".join(lines) + "}"

    def module(self):
        body = self.join([f'"x.graph"() ({self.region([], 0)}) : () -> ()', "return"])
        return f"module {self.name('@')} {{ func.func @main() {{ {body} }} }}"
