#include "normalize/output/unreached.h"

#include <numeric>
#include <set>

#include "normalize/output/output.h"

namespace isocache::normalize {
namespace {

// The unreached units whose content, callees aside, the other side does not have.
std::vector<std::size_t> FindUnmatched(const Side& side, const Side& other) {
  const auto content = [](const Side& of, NodeId unit) {
    return DescribeUnit(
        of.graph, unit, [&](TermId term) { return of.hashes[term]; },
        [](std::uint32_t) { return 0; });
  };
  std::set<std::string> others;
  for (const NodeId unit : other.graph.units) others.insert(content(other, unit));
  std::vector<std::size_t> unmatched;
  const auto& units = side.graph.units;
  for (std::size_t i = units.size() - side.graph.unreached_units; i < units.size(); ++i) {
    if (!others.contains(content(side, units[i]))) unmatched.push_back(i);
  }
  return unmatched;
}

// With the copies that were merged.
std::size_t CountMembers(const Graph& graph) {
  const NodeId body = graph.module == 0 ? 0 : graph.module + 2;
  std::size_t count = 0;
  for (NodeId id = body + 1; id < graph.nodes[body].end; id = graph.nodes[id].end) ++count;
  return count;
}

// How many terms the two units have alike at the same place, and then whether their names agree.
std::pair<std::size_t, bool> Resemblance(const Side& a, NodeId x, const Side& b, NodeId y) {
  const auto& xs = a.graph.nodes;
  const auto& ys = b.graph.nodes;
  std::size_t alike = 0;
  for (NodeId step = 0; x + step < xs[x].end && y + step < ys[y].end; ++step) {
    for (const auto field : {&Node::name, &Node::properties, &Node::attributes, &Node::type}) {
      const TermId term = xs[x + step].*field;
      if (term != kNoTerm && a.hashes[term] == b.hashes[ys[y + step].*field]) ++alike;
    }
  }
  return {alike, a.hashes[xs[x].label] == b.hashes[ys[y].label]};
}

std::optional<std::size_t> FindPartner(const Side& side, std::size_t unit, const Side& other,
                                       std::vector<std::size_t> candidates) {
  // If none was added, it was a copy of some other function before it changed.
  if (candidates.empty() && CountMembers(side.graph) == CountMembers(other.graph)) {
    candidates.resize(other.graph.units.size());
    std::iota(candidates.begin(), candidates.end(), 0);
  }
  std::optional<std::size_t> best;
  std::pair<std::size_t, bool> best_score;
  for (const std::size_t candidate : candidates) {
    const auto score =
        Resemblance(side, side.graph.units[unit], other, other.graph.units[candidate]);
    if (best && score <= best_score) continue;
    best = candidate;
    best_score = score;
  }
  return best;
}

}  // namespace

std::optional<UnitPair> PairUnreached(const Side& a, const Side& b) {
  if (a.graph.unreached_units + b.graph.unreached_units == 0) return std::nullopt;
  const std::vector<std::size_t> in_a = FindUnmatched(a, b);
  const std::vector<std::size_t> in_b = FindUnmatched(b, a);
  if (in_a.empty() && in_b.empty()) return std::nullopt;
  // From the side that has fewer, since those have partners.
  if (!in_a.empty() && (in_b.empty() || in_a.size() <= in_b.size())) {
    return UnitPair{in_a[0], FindPartner(a, in_a[0], b, in_b)};
  }
  return UnitPair{FindPartner(b, in_b[0], a, in_a), in_b[0]};
}

}  // namespace isocache::normalize
