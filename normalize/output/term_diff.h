// The first difference between two terms, each of its own graph.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "normalize/graph/graph.h"

namespace isocache::normalize {

struct Side {
  explicit Side(const Graph& graph);

  const Graph& graph;
  const Terms& terms;
  std::vector<std::uint64_t> hashes;  // by term
};

struct TermDifference {
  std::string path;  // such as "layers[2].width"
  std::string part;  // the end of the path, where that is "element 3" or "byte 12"
  std::string a;
  std::string b;
  // Set where the difference lies inside an embedded kernel.
  const Graph* kernel_a = nullptr;
  const Graph* kernel_b = nullptr;
};

// The terms must differ.
TermDifference CompareTerms(const Side& a, TermId in_a, const Side& b, TermId in_b);

}  // namespace isocache::normalize
