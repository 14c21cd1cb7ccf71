// What is made from a graph once the rules have run.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "normalize/graph/graph.h"

namespace isocache::normalize {

// The canonical form at each level.
std::string WriteStructure(const Graph& graph);
std::string WriteExact(std::string_view bytes);

// One unit as the canonical form would hold it, with the caller's numbers for terms and callees.
using Numbering = std::function<std::uint64_t(std::uint32_t)>;
std::string DescribeUnit(const Graph& graph, NodeId unit, const Numbering& term,
                         const Numbering& callee);

// Hashes that are the same in every graph. They order and explain; they never decide equality.
std::uint64_t HashBytes(std::string_view bytes, std::uint64_t seed = 0);
std::vector<std::uint64_t> HashTerms(const Terms& terms);

std::vector<std::string> FindLikeness(const Graph& graph, std::string_view name);

// For two graphs whose canonical forms differ.
std::string DescribeDifference(const Graph& a, const Graph& b);
std::string DescribeByteDifference(std::string_view a, std::string_view b);

std::string WriteListing(const Graph& graph);

}  // namespace isocache::normalize
