// Functions that nothing calls are in an order of their content, so a change moves them.
#pragma once

#include <optional>

#include "normalize/output/term_diff.h"

namespace isocache::normalize {

// Indices into each graph's units. One is missing where a function was added or removed.
struct UnitPair {
  std::optional<std::size_t> a;
  std::optional<std::size_t> b;
};

// An unreached function that the other side lacks, with what it is likely to have been there.
std::optional<UnitPair> PairUnreached(const Side& a, const Side& b);

}  // namespace isocache::normalize
