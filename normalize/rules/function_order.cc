// The order and the duplication of private functions.
#include <algorithm>
#include <unordered_map>

#include "normalize/output/output.h"
#include "normalize/rules/rules.h"

namespace isocache::normalize {
namespace {

class FunctionOrder {
 public:
  explicit FunctionOrder(Graph& graph) : graph_(graph) {}

  void Run(const std::vector<NodeId>& fixed, const std::vector<NodeId>& movable) {
    for (const NodeId id : fixed) functions_[id] = {.twin = id, .state = State::kDone};
    for (const NodeId id : movable) functions_[id] = {.twin = id};
    for (const NodeId id : fixed) {
      for (const NodeId callee : CalleesOf(id)) MergeTwins(callee);
    }
    for (const NodeId id : movable) MergeTwins(id);

    for (const NodeId id : fixed) Place(id);
    PlaceCallees();
    const std::size_t reached = graph_.units.size();
    for (const NodeId id : SortUnreached(movable)) {
      Place(id);
      PlaceCallees();
    }
    graph_.unreached_units = graph_.units.size() - reached;
    for (const NodeId id : graph_.units) {
      ForEachCallee(id, [&](std::uint32_t& callee) { callee = Twin(callee).unit; });
    }
  }

 private:
  static constexpr std::uint32_t kUnplaced = ~0U;
  enum class State : std::uint8_t { kNew, kOpen, kOpenInCycle, kDone };
  struct Function {
    NodeId twin;  // the function that stands for it
    State state = State::kNew;
    std::uint32_t unit = kUnplaced;
    std::uint64_t hash = 0;
  };

  Function& Twin(NodeId id) { return functions_[functions_[id].twin]; }

  template <typename Visit>
  void ForEachCallee(NodeId function, Visit visit) {
    for (NodeId id = function; id < graph_.nodes[function].end; ++id) {
      const References run = graph_.nodes[id].callees;
      for (std::uint32_t i = 0; i < run.count; ++i) visit(graph_.references[run.first + i]);
    }
  }

  std::vector<NodeId> CalleesOf(NodeId function) {
    std::vector<NodeId> callees;
    ForEachCallee(function, [&](NodeId callee) { callees.push_back(callee); });
    return callees;
  }

  // Callees first, with a stack of its own, since a chain of calls may be of any length.
  void MergeTwins(NodeId root) {
    struct Step {
      NodeId function;
      bool leaving;
    };
    for (std::vector<Step> steps{{root, false}}; !steps.empty();) {
      const auto [id, leaving] = steps.back();
      steps.pop_back();
      Function& function = functions_[id];
      if (leaving) {
        // Some caller has already been compared by this function's own id.
        if (function.state != State::kOpenInCycle) function.twin = FindTwin(id);
        function.state = State::kDone;
        finished_.push_back(id);
      } else if (function.state == State::kOpen) {
        function.state = State::kOpenInCycle;
      } else if (function.state == State::kNew) {
        function.state = State::kOpen;
        steps.push_back({id, true});
        const std::vector<NodeId> callees = CalleesOf(id);
        for (auto callee = callees.rbegin(); callee != callees.rend(); ++callee) {
          steps.push_back({*callee, false});
        }
      }
    }
  }

  NodeId FindTwin(NodeId id) {
    std::string body = DescribeUnit(
        graph_, id, [](TermId term) { return term; },
        [&](NodeId callee) { return functions_[callee].twin; });
    return bodies_.try_emplace(std::move(body), id).first->second;
  }

  void Place(NodeId id) {
    Function& twin = Twin(id);
    if (twin.unit != kUnplaced) return;
    twin.unit = graph_.units.size();
    graph_.units.push_back(twin.twin);
  }

  void PlaceCallees() {
    for (; followed_ < graph_.units.size(); ++followed_) {
      ForEachCallee(graph_.units[followed_], [&](NodeId callee) { Place(callee); });
    }
  }

  // Functions that nothing calls still count. A hash only orders them: a collision costs a miss.
  std::vector<NodeId> SortUnreached(std::vector<NodeId> functions) {
    std::erase_if(functions, [&](NodeId id) { return Twin(id).unit != kUnplaced; });
    if (functions.size() < 2) return functions;
    const std::vector<std::uint64_t> hashes = HashTerms(graph_.terms);
    for (const NodeId id : graph_.units) functions_[id].hash = functions_[id].unit + 1;
    for (const NodeId id : finished_) {
      if (Twin(id).unit != kUnplaced) continue;
      functions_[id].hash = HashBytes(DescribeUnit(
          graph_, id, [&](TermId term) { return hashes[term]; },
          [&](NodeId callee) { return Twin(callee).hash; }));
    }
    std::ranges::stable_sort(functions, {}, [&](NodeId id) { return Twin(id).hash; });
    return functions;
  }

  Graph& graph_;
  std::unordered_map<NodeId, Function> functions_;
  std::unordered_map<std::string, NodeId> bodies_;
  std::vector<NodeId> finished_;  // callees first
  std::size_t followed_ = 0;
};

}  // namespace

void OrderFunctions(Graph& graph, const std::vector<NodeId>& fixed,
                    const std::vector<NodeId>& movable) {
  FunctionOrder(graph).Run(fixed, movable);
}

}  // namespace isocache::normalize
