"""Pairs of programs that are easy to take for one another. `a|b` is a in one and b in the other."""

import re

T = "tensor<2xf32>"
ID = f"(%a: {T}) -> {T} {{ return %a : {T} }}"
NEGATE = f"(%a: {T}) -> {T} {{ %n = stablehlo.negate %a : {T} return %n : {T} }}"
MESH = 'sdy.mesh @m = <["`x|y`"=2, "`y|x`"=2]>'


def main(body="", beside="", result="%x"):
    function = f"func.func @main(%x: {T}, %y: {T}) -> {T} {{\n{body}\nreturn {result} : {T}\n}}"
    return f"module {{\n{beside}\n{function}\n}}"


def holding(attribute, beside=""):
    return main(
        f"stablehlo.custom_call @t() {{has_side_effect = true, a = {attribute}}} : () -> ()", beside
    )


def swapped(reference):
    """Two helpers trade names, and `reference` goes on naming the same word."""
    helpers = f"func.func private @`f|g`{ID} func.func private @`g|f`{NEGATE}"
    calls = f"%0 = call @`f|g`(%x) : ({T}) -> {T} %1 = call @`g|f`(%0) : ({T}) -> {T}"
    return main(f"{calls}\n{reference}", helpers, "%1")


def call_with(attributes):
    return f"stablehlo.custom_call @t() {{has_side_effect = true, {attributes}}} : () -> ()"


def constrained(sharding, rest="", meshes=MESH):
    return main(f"%0 = sdy.sharding_constraint %x {sharding} {rest} : {T}", meshes, "%0")


MLIR = {
    "result_of_a_group": main(
        f"%0:2 = stablehlo.optimization_barrier %x, %y : {T}, {T}", result="%0#`0|1`"
    ),
    "split_of_groups": main(
        f"`%a:2, %b|%a, %b:2` = stablehlo.optimization_barrier %x, %y, %x : {T}, {T}, {T}",
        result="%b",
    ),
    "leading_zero_in_a_name": main(
        f"%1 = stablehlo.abs %x : {T} %01 = stablehlo.abs %y : {T}", result="`%1|%01`"
    ),
    "carriage_return_ends_a_comment": main(f"// `\r| `%0 = stablehlo.abs %x : {T}"),
    "comment_in_a_string": holding('"// `a|b`"'),
    "space_in_a_string": holding('"a `| `b"'),
    "escaped_backslash": holding(r'"`\\|\`n"'),
    "nul_in_a_string": holding(r'"a\00`b|c`"'),
    "string_or_symbol": holding('`@|`"s"'),
    "unit_or_the_word": holding('`unit|"unit"`'),
    "dot_in_a_symbol": holding('`@"a::@b"|@a::@b`'),
    "hex_bits_or_a_number": holding("`0x1|1.0` : f32"),
    "sign_of_an_exponent": holding("dense<1.0e`-|+`2> : tensor<f32>"),
    "nan_payload": holding("dense<0x7FC0000`0|1`> : tensor<f32>"),
    "ninth_bit": holding("dense<[1, 1, 1, 1, 1, 1, 1, 1, `1|0`]> : tensor<9xi1>"),
    "one_bit_or_a_splat": holding("dense<`[1, 0, 0, 0, 0, 0, 0, 0]|1`> : tensor<8xi1>"),
    "place_of_a_comma": holding("dense<[`1, 23|12, 3`]> : tensor<2xi32>"),
    "end_of_a_long_literal": holding(f"dense<[{'1, ' * 999}`1|2`]> : tensor<1000xi32>"),
    "location_as_a_value": holding('loc("a.py":`1|2`:1)'),
    "location_in_a_list": holding('[loc("`a|b`")]'),
    "location_alias_as_a_value": '#loc1 = loc("`a|b`")\n' + holding("#loc1"),
    "alias_in_an_alias": "#a = `1|2` : i32\n#b = [#a]\n" + holding("#b"),
    "distinct_or_shared": holding("[distinct[0]<1>, distinct[`0|1`]<1>]"),
    "resource_data": holding("dense_resource<r> : tensor<1xi32>")
    + '{-# dialect_resources: {builtin: {r: "0x040000000`1|2`000000"}} #-}',
    "label_on_an_operation": main(call_with('jax.arg_info = "`a|b`"')),
    "label_in_a_nested_dictionary": (
        f'func.func @main(%a: {T} {{my.info = {{jax.arg_info = "`a|b`"}}}}) {{ return }}'
    ),
    "label_on_a_function": 'func.func @main() attributes {jax.result_info = "`a|b`"} { return }',
    "attribute_moves_past_a_label": (
        f'func.func @main(%a: {T} {{`my.donate|jax.arg_info = "a"`}},'
        f' %b: {T} {{`jax.arg_info = "a"|my.donate`}}) {{ return }}'
    ),
    "symbol_name_on_another_operation": main(call_with('sym_name = "`a|b`"')),
    "helper_named_in_a_string": swapped(call_with('backend_config = "run f"')),
    "helper_named_in_escaped_json": swapped(call_with(r'backend_config = "[\22\\nf\22]"')),
    "helper_named_by_a_key": swapped(call_with('mhlo.frontend_attributes = {f = "1"}')),
    "helper_named_by_a_symbol": swapped(call_with("a = [{b = @f}]")),
    "helper_as_a_called_computation": swapped(call_with("called_computations = [@f]")),
    "helper_as_a_target": swapped("stablehlo.custom_call @f() {has_side_effect = true} : () -> ()"),
    "helper_as_a_value": swapped(f"%f = func.constant @f : ({T}) -> {T}"),
    "helper_in_an_unknown_attribute": swapped(call_with("a = #x.run<f>")),
    "helper_in_an_unknown_type": swapped('%u = "x.op"() : () -> !x.handle<@f>'),
    "helper_in_a_nested_module": main(
        beside=f"func.func private @f{ID} module @inner {{"
        f" func.func private @`f|g`{ID} func.func private @`g|f`{NEGATE}"
        f" func.func @h(%a: {T}) {{ %0 = call @f(%a) : ({T}) -> {T} return }} }}"
    ),
    "external_function": main("call @`f|g`() : () -> ()", "func.func private @`f|g`()"),
    "private_entry_point": f"func.func private @`main|f`{ID} func.func private @`f|main`{NEGATE}",
    "recursion_or_not": main(
        "call @f() : () -> ()",
        "func.func private @f() { call @g() : () -> () call @g() : () -> () return }"
        "func.func private @g() { call @`f|g`() : () -> () return }",
    ),
    "inner_or_outer_value": main(
        f"%0 = stablehlo.while(%i = %x) : {T}"
        " cond { %c = stablehlo.constant dense<true> : tensor<i1>"
        " stablehlo.return %c : tensor<i1> }"
        f" do {{ stablehlo.return `%i|%x` : {T} }}",
        result="%0",
    ),
    "order_of_reducer_arguments": main(
        "%c = stablehlo.constant dense<0.0> : tensor<f32>"
        f" %0 = stablehlo.reduce(%x init: %c) across dimensions = [0] : ({T}, tensor<f32>)"
        " -> tensor<f32> reducer(`%a|%b`: tensor<f32>, `%b|%a`: tensor<f32>) {"
        " %d = stablehlo.subtract %a, %b : tensor<f32> stablehlo.return %d : tensor<f32> }"
    ),
    "order_of_blocks": (
        "func.func @main(%c: i1, %d: i1) -> i1 { cf.cond_br %c, ^a, ^b"
        " ^`a|b`: return %c : i1 ^`b|a`: return %d : i1 }"
    ),
    "empty_region_or_empty_block": main('"x.op"() ({`|^a:`}) : () -> ()'),
    "inside_or_after_a_region": main(
        '"x.op"() ({ "x.a"() : () -> () `}) : () -> () |`"x.b"() : () -> () `|}) : () -> ()`'
    ),
    "use_before_definition": (
        '"x.graph"() ({ "x.op"(%a) ({ "x.use"(`%a|%b`) : (i1) -> () }) : (i1) -> ()'
        ' %a = "x.a"() : () -> i1 %b = "x.b"() : () -> i1 }) : () -> ()'
    ),
    "axes_trade_names": constrained('<@m, [{"x"}]>'),
    "meshes_trade_names": constrained(
        '<@m, [{"x"}]>',
        meshes='sdy.mesh @`m|n` = <["x"=2, "y"=2]> sdy.mesh @`n|m` = <["y"=2, "x"=2]>',
    ),
    "order_of_axes": constrained('<@m, [{"x", "y"}]>'),
    "axis_in_a_string": holding(r'"#sdy.sharding<@m, [{\22x\22}]>"', MESH),
    "axis_in_an_unknown_attribute": holding('#x.over<"x">', MESH),
    "axis_in_an_inline_mesh": constrained('<mesh<["x"=2, "y"=2]>, [{"`x|y`"}]>'),
    "axis_name_as_an_attribute": constrained('<@m, [{"`x|y`"}]>', '{note = "`x|y`"}'),
    "axis_name_after_a_quoted_key": constrained('<@m, [{"`x|y`"}]>', '{"a b", note = "`x|y`"}'),
    "axis_name_as_a_quoted_key": constrained('<@m, [{"`x|y`"}]>', '{"`x|y`"}'),
    "axis_name_as_an_encoding": holding('dense<1> : tensor<2xi8, "x">', MESH),
    "open_or_closed_dimension": constrained('<@m, [{"`x|y`"`|, ?`}]>'),
    "priority": constrained('<@m, [{"`x|y`"}p`0|1`]>'),
    "sub_axis": constrained('<@m, [{"x":(`1|2`)2}]>', meshes='sdy.mesh @m = <["x"=4]>'),
    "device_order": main(beside='sdy.mesh @m = <["x"=2, "y"=2], device_ids=[`3, 2|2, 3`, 1, 0]>'),
}


def entry(body, beside="", header=""):
    parameters = "x = f32[2] parameter(0)\ny = f32[2] parameter(1)"
    return f"HloModule m{header}\n{beside}\nENTRY e {{\n{parameters}\n{body}\n}}"


def custom(attributes, beside=""):
    return entry(f'ROOT r = f32[2] custom-call(x), custom_call_target="t", {attributes}', beside)


TRADED = (
    "`f|g` { a = f32[2] parameter(0) ROOT b = f32[2] abs(a) }\n"
    "`g|f` { a = f32[2] parameter(0) ROOT b = f32[2] negate(a) }"
)

HLO = {
    "root": entry("`ROOT |`a = f32[2] abs(x)\n`|ROOT `b = f32[2] negate(x)"),
    "name_that_starts_with_root": entry("ROOT` |_`a = f32[2] abs(x) b = f32[2] abs(y)"),
    "parameter_numbers": "HloModule m ENTRY e { a = f32[] parameter(`0|1`)"
    " b = f32[] parameter(`1|0`) ROOT c = f32[] subtract(a, b) }",
    "which_is_the_entry": "HloModule m `ENTRY |`f { ROOT a = f32[] constant(1) }"
    " `|ENTRY `g { ROOT b = f32[] constant(2) }",
    "layout": entry("ROOT r = f32[2,2]{`0,1|1,0`} broadcast(x), dimensions={0}"),
    "memory_space": entry("ROOT r = f32[2]{0`|:S(1)`} copy(x)"),
    "control_dependency": entry(
        "a = f32[2] abs(x) b = f32[2] abs(y)"
        " ROOT r = f32[2] add(a, b), control-predecessors={`a|b`}"
    ),
    "operand_or_control_dependency": entry(
        'ROOT r = f32[2] custom-call(x`, y)|), control-predecessors={y}`, custom_call_target="t"'
    ),
    "aliasing": entry("ROOT r = f32[2] abs(x)", header=", input_output_alias={ {}: (`0|1`, {}) }"),
    "schedule": entry(
        "`a = f32[2] abs(x) |`b = f32[2] negate(y) `|a = f32[2] abs(x) `ROOT r = f32[2] add(a, b)",
        header=", is_scheduled=true",
    ),
    "metadata_in_a_string": custom(r'backend_config="metadata={op_name=\"`a|b`\"}"'),
    "metadata_in_json": custom('backend_config={"metadata":{"op_name":"`a|b`"}}'),
    "metadata_as_a_frontend_attribute": custom('frontend_attributes={metadata="`a|b`"}'),
    "text_after_a_brace_in_metadata": custom('metadata={op_name="\\"}"}, backend_config="`a|b`"'),
    "comment_in_json": custom('backend_config={"a":1 /*`a|b`*/}'),
    "space_in_a_frontend_attribute": custom('frontend_attributes={a={"b":`| `1}}'),
    "octal_escape": custom(r'backend_config="\`001|0001`"'),
    "literal_before_a_name": entry(
        'a = f32[2] custom-call(x), custom_call_target="t", literal=pred[] `true|false`\n'
        "ROOT b = f32[2] abs(a)"
    ),
    "sign_of_nan": entry("ROOT r = f32[] constant(`|-`nan)"),
    "payload_of_nan": entry("ROOT r = f32[] constant(nan(0x`1|2`))"),
    "comment_in_a_literal": entry("ROOT r = s32[2] constant({1, `2 /*3*/|/*2*/ 3`})"),
    "computations_trade_names": entry("ROOT r = f32[2] call(x), to_apply=f", TRADED),
    "computation_in_a_string": custom(
        'called_computations={`f, g|g, f`}, backend_config="f"', TRADED
    ),
    "inline_computation": entry(
        "ROOT r = f32[2] call(x), to_apply={ a = f32[2] parameter(0)"
        " ROOT b = f32[2] `abs|sine`(a) }"
    ),
    "execution_thread": entry(
        "ROOT r = f32[2] call(x), to_apply=f",
        'f { ROOT a = f32[2] parameter(0) }, execution_thread="`main|host`"',
    ),
    "sharding": custom("sharding={devices=[2,2]<=[2,2]T(`1,0|0,1`) last_tile_dim_replicate}"),
}


def sides(template):
    for role, side in (("original", r"\1"), ("lookalike", r"\2")):
        yield role, re.sub(r"`([^`|]*)\|([^`]*)`", side, template)
