// Much of what MLIR's text can hold.
!row = tensor<4xf32>
#map = affine_map<(d0)[s0] -> (d0 + s0)>
#set = affine_set<(d0) : (d0 - 1 >= 0, d0 <= 8)>
#here = loc("features.py":3:1)
module @features attributes {note = #here, "quoted key" = "a\22b\n", table = [#map, #set, unit]} {
  func.func private @external(!row) -> !row
  func.func @main(%x: !row {jax.arg_info = "x"} loc(#here), %n: index, %flag: i1) -> !row {
    %w = stablehlo.constant dense_resource<weights> : !row
    %h = stablehlo.constant dense<"0x0000803F0000004000004040000080BF"> : !row
    %c = stablehlo.constant dense<[(1.0e-3, -2.0), (0x7FC00000, 4.0)]> : tensor<2xcomplex<f32>>
    %pair:2 = "test.split"(%x) <{kind = #test.kind<http://a>}> {id = distinct[0]<>} : (!row) -> (!row, !row)
    %sum = scf.for %i = %n to %n step %n iter_args(%total = %pair#1) -> (!row) {
      %next = func.call @even(%total) : (!row) -> !row
      scf.yield %next : !row
    } loc(fused["a", callsite(#here at #later)])
    cf.cond_br %flag, ^left(%sum : !row), ^right
  ^left(%v: !row):
    %r = stablehlo.custom_call @target(%v) {called_computations = [@odd]} : (!row) -> !row
    return %r : !row
  ^right:
    cf.br ^left(%w : !row)
  }
  func.func private @even(%a: !row) -> !row {
    %b = call @odd(%a) : (!row) -> !row
    return %b : !row
  }
  func.func private @odd(%a: !row) -> !row {
    %b = call @even(%a) : (!row) -> !row
    %c = stablehlo.composite "my.op" %b {decomposition = @external} : (!row) -> !row
    return %c : !row
  }
  func.func private @unused() { return }
  func.func private @also_unused(%a: i32) { return }
}
#later = loc(unknown)
{-#
  dialect_resources: { builtin: { weights: "0x040000000000803F0000004000004040000080BF" } }
#-}
