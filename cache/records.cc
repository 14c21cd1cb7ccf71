#include "cache/records.h"

#include <algorithm>

namespace isocache::cache {

bool Filter::Matches(const Entry& entry) const {
  const auto has_field = [&](const auto& wanted) {
    const auto found = entry.target.find(wanted.first);
    return found != entry.target.end() && found->second == wanted.second;
  };
  return entry.key.ns == ns && (!fingerprint || entry.fingerprint == *fingerprint) &&
         (!writer || entry.writer == *writer) &&
         (!created_before_ms || entry.created_ms < *created_before_ms) &&
         std::ranges::all_of(target, has_field);
}

}  // namespace isocache::cache
