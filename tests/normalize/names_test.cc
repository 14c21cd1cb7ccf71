// The names of modules, functions, meshes and axes: when they go, and when they must stay.
#include "tests/normalize/expectations.h"

namespace isocache::normalize {
namespace {

std::string Helper(const std::string& name, const std::string& body = "x.one") {
  return "func.func private @" + name + "() {\n" + body + "\nreturn\n}\n";
}
std::string Call(const std::string& name) { return "call @" + name + "() : () -> ()\n"; }

TEST(Names, IgnoresTheOutermostModulesName) {
  const std::string named = Edit(Main(""), "module", "module @train");
  EXPECT_TRUE(Same(named, Main("")));
  EXPECT_EQ(Normalize(named, Level::kStructural).name, "train");
  EXPECT_TRUE(Differ(Main("", "module @p {}"), Main("", "module @q {}")));
  const std::string mention = Edit(Main("x.y @train::@main"), "module", "module @train");
  EXPECT_TRUE(Differ(mention, Edit(mention, "module @train", "module @fit")));
}

TEST(Names, IgnoresLabelsOnArgumentsAndResults) {
  const std::string program =
      R"(func.func @main(%a: f32 {jax.arg_info = "a"}) -> (f32 {jax.result_info = "r"}) { return %a })";
  EXPECT_TRUE(Same(program, "func.func @main(%a: f32) -> f32 { return %a }"));
  EXPECT_TRUE(Differ(program, Edit(program, "\"a\"", "\"a\", jax.buffer_donor = true")));
  const std::string generic = R"("func.func"() <{sym_name = "main", arg_attrs = [{}, {}],
      res_attrs = [{jax.result_info = "r", p}]}> ({ x.end }) : () -> ())";
  EXPECT_TRUE(Same(generic, Edit(Edit(generic, "\"r\"", "\"s\""), "arg_attrs = [{}, {}],", "")));
  EXPECT_TRUE(
      Differ(Edit(generic, "[{}, {}]", "[{p}, {}]"), Edit(generic, "[{}, {}]", "[{}, {p}]")));
}

TEST(Names, KeepsThoseLabelsAnywhereElse) {
  for (const std::string& program :
       {Main(R"(x.y {jax.arg_info = "one"})"),
        Main(R"(x.y {arg_attrs = [{jax.arg_info = "one"}]})"),
        std::string(R"(func.func @main(%a: f32 {p = {jax.arg_info = "one"}}) { return })")}) {
    EXPECT_TRUE(Differ(program, Edit(program, "one", "two"))) << program;
  }
}

TEST(Names, IgnoresTheNamesOrderAndDuplicationOfPrivateFunctions) {
  const std::string program = Main(Call("p") + Call("q"), Helper("p") + Helper("q", "x.two"));
  EXPECT_TRUE(
      Same(program, Main(Call("q") + Call("\"<r>\""), Helper("\"<r>\"", "x.two") + Helper("q"))));
  EXPECT_TRUE(Differ(program, Main(Call("q") + Call("p"), Helper("p") + Helper("q", "x.two"))));

  const std::string shared = Main(Call("p") + Call("p"), Helper("p", Call("r")) + Helper("r"));
  const std::string copied = Main(Call("p") + Call("q"), Helper("p", Call("r")) + Helper("r") +
                                                             Helper("q", Call("s")) + Helper("s"));
  EXPECT_TRUE(Same(shared, copied));
  EXPECT_TRUE(Differ(shared, Edit(copied, "@s() {\nx.one", "@s() {\nx.two")));
}

TEST(Names, FollowsCalledComputationsAndDecompositions) {
  for (const char* use : {"stablehlo.custom_call @t() {called_computations = [@p]} : () -> ()",
                          R"(stablehlo.composite "a.b" {decomposition = @p} : () -> ())",
                          R"("func.call"() <{callee = @p}> : () -> ())"}) {
    const std::string program = Main(use, Helper("p") + Helper("q", "x.two"));
    EXPECT_TRUE(Same(program, Edit(program, "@p", "@r"))) << use;
    EXPECT_TRUE(Differ(program, Main(Edit(use, "@p", "@q"), Helper("p") + Helper("q", "x.two"))));
  }
}

TEST(Names, KeepsPublicExternalAndEntryNames) {
  for (const std::string& program :
       {Main("", "func.func @p() { return }"), Main(Call("p"), "func.func private @p()"),
        Helper("p"), "module {" + Helper("p") + "}", Helper("p") + Helper("q", "x.two")}) {
    EXPECT_TRUE(Differ(program, Edit(program, "@p", "@r"))) << program;
  }
  const std::string private_main = "func.func @p() { return }" + Helper("main");
  EXPECT_TRUE(Differ(private_main, Edit(private_main, "@main", "@q")));
  EXPECT_TRUE(Differ(Helper("main") + Helper("q", "x.two"), Helper("q") + Helper("main", "x.two")));
  EXPECT_TRUE(Differ(Helper("p"), Helper("p") + Helper("q")));
}

TEST(Names, KeepsANameThatSomethingElseMayReferTo) {
  for (const char* mention :
       {"stablehlo.custom_call @one() : () -> ()", "x.y @one", "x.y {callee = @one}",
        "%f = func.constant @one : () -> ()", R"(x.y {config = "{\22function\22: \22one\22}"})",
        R"(x.y {config = "\\22one\\22"})", R"(x.y {config = "path/one.impl"})", "x.y #a.b<one>",
        "x.y {table = {one = 1}}", "x.y { module { func.func @one() { return } } }",
        "stablehlo.custom_call @t() {mhlo.backend_config = {f = @one}} : () -> ()"}) {
    const auto program = [&](const std::string& first, const std::string& second) {
      return Main(Call(first) + Call(second) + mention, Helper(first) + Helper(second, "x.two"));
    };
    EXPECT_TRUE(Differ(program("one", "two"), program("two", "one"))) << mention;
    EXPECT_TRUE(Same(program("one", "two"), program("one", "three"))) << mention;
  }
}

TEST(Names, KeepsFunctionsThatNothingCalls) {
  const std::string p = Helper("p", Call("q"));
  const std::string q = Helper("q");
  const std::string r = Helper("r", "x.two");
  EXPECT_TRUE(Differ(Main(""), Main("", q)));
  EXPECT_TRUE(Differ(Main("", q), Main("", r)));
  EXPECT_TRUE(Same(Main("", p + q + r), Main("", r + Helper("s") + Edit(q + p, "@q", "@t"))));
}

TEST(Names, ReadsRecursion) {
  const std::string cycle = Helper("p", Call("q")) + Helper("q", "x.two " + Call("p"));
  const std::string program = Main(Call("p"), cycle);
  EXPECT_TRUE(Same(program, Edit(Edit(program, "@p", "@even"), "@q", "@odd")));
  EXPECT_TRUE(Differ(program, Main(Call("q"), cycle)));
  EXPECT_TRUE(Differ(program, Edit(program, "x.two call @p", "x.two call @q")));
}

TEST(Names, ReadsLongChainsOfSharedCalls) {
  constexpr int kLength = 20'000;
  std::string functions = Helper("f" + std::to_string(kLength));
  for (int i = 0; i < kLength; ++i) {
    functions += Helper("f" + std::to_string(i), Repeat(Call("f" + std::to_string(i + 1)), 2));
  }
  const std::string program = Main(Call("f0"), functions);
  EXPECT_TRUE(Same(program, Edit(program, "@f", "@g")));
  EXPECT_EQ(
      FirstDifference(program, Edit(program, "x.one", "x.two"), Level::kStructural),
      "main" + Repeat(" → call 1", 6) + " → ..." + Repeat(" → call 1", 5) + ": x.one vs x.two");
}

TEST(Names, LeavesFunctionsAloneIfTheyMayShareValues) {
  const std::string program = Main(Call("p"), "%g = x.one\n%h = x.two\n" + Helper("p", "x.y %g"));
  EXPECT_TRUE(Differ(program, Edit(program, "x.y %g", "x.y %h")));
}

std::string Sharded(const std::string& extra = "") {
  return Main(R"(%0 = sdy.sharding_constraint %a <@grid, [{"rows", "columns"}]> : f32
                 x.y {sdy.sharding = #sdy.sharding_per_value<[<@grid, [{"columns":(1)2, ?}]>]>}
              )" + extra,
              R"(sdy.mesh @grid = <["rows"=2, "columns"=4]>)");
}

TEST(Axes, AreKnownByPosition) {
  const std::string program = Sharded();
  EXPECT_TRUE(Same(program, Edit(Edit(program, "rows", "data"), "@grid", "@mesh")));
  EXPECT_TRUE(
      Same(program, Edit(Edit(Edit(program, "rows", "_"), "columns", "rows"), "\"_", "\"columns")));
  EXPECT_TRUE(Differ(program, Edit(program, R"({"rows", "columns"})", R"({"columns", "rows"})")));
  EXPECT_TRUE(Differ(program, Edit(program, R"("columns":)", R"("rows":)")));
  EXPECT_TRUE(
      Differ(program, Edit(program, R"("rows"=2, "columns"=4)", R"("columns"=4, "rows"=2)")));
  EXPECT_TRUE(Differ(program, Edit(program, "=4]", "=4], device_ids=[1, 0]")));
}

TEST(Axes, AreNotTheOtherStringsOfAShardyOperation) {
  for (const char* use :
       {R"(%1 = sdy.reshard %a <@grid, []> {"a b", note = "rows"} : f32)",
        R"(%1 = sdy.reshard %a <@grid, []> {"rows"} : f32)",
        R"(%1 = sdy.reshard %a <@grid, []> : tensor<2xf32, "rows">)",
        R"(sdy.manual_computation() (%c: tensor<f32, ["rows"]>) { sdy.return })"}) {
    EXPECT_TRUE(Differ(Sharded(use), Edit(Sharded(use), "rows", "data"))) << use;
  }
  const std::string reduce = Sharded(R"(%1 = sdy.all_reduce {"rows"} %a out_sharding=<@grid, []>)");
  EXPECT_TRUE(Same(reduce, Edit(reduce, "rows", "data")));
}

TEST(Axes, TellTwoMeshesApart) {
  const std::string program = Edit(Sharded(), "=4]>", R"(=4]> sdy.mesh @line = <["rows"=8]>)");
  EXPECT_TRUE(Differ(program, Edit(program, "%a <@grid", "%a <@line")));
  EXPECT_TRUE(Differ(program, Edit(program, R"("rows"=8)", R"("other"=8)")));
}

TEST(Axes, KeepANameThatSomethingElseMayReferTo) {
  for (const char* mention :
       {R"(x.y {mhlo.frontend_attributes = {s = "#sdy.sharding<@g, [{\22rows\22}]>"}})",
        R"(x.y {axis = "rows"})", R"(x.y #other.sharding<{"rows"}>)", "x.y #other.axis<rows>",
        R"(x.y {backend_config = "\12\04rowsJ"})", R"(sdy.new_operation {"rows"})",
        R"(sdy.named_computation<"rows">() () { sdy.return } : () -> ())"}) {
    const std::string swapped =
        Edit(Edit(Edit(Sharded("MENTION"), "rows", "_"), "columns", "rows"), "\"_", "\"columns");
    EXPECT_TRUE(Differ(Sharded(mention), Edit(swapped, "MENTION", mention))) << mention;
  }
  const std::string mention = R"(x.y {s = "<@grid>"})";
  EXPECT_TRUE(
      Differ(Sharded(mention), Edit(Edit(Sharded("NOTE"), "@grid", "@m"), "NOTE", mention)));
}

}  // namespace
}  // namespace isocache::normalize
