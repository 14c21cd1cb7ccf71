#include "cache/records.h"

#include <algorithm>

namespace isocache::cache {

bool Filter::Matches(const Entry& entry) const {
  const auto has_field = [&](const auto& wanted) {
    const auto found = entry.target.find(wanted.first);
    return found != entry.target.end() && found->second == wanted.second;
  };
  // With tokens, a writer is TOKEN-NAME/user@host.
  const bool by_writer =
      !writer || entry.writer == *writer || entry.writer.starts_with(*writer + '/');
  return entry.key.ns == ns && (!fingerprint || entry.fingerprint == *fingerprint) && by_writer &&
         (!created_before_ms || entry.created_ms < *created_before_ms) &&
         std::ranges::all_of(target, has_field);
}

}  // namespace isocache::cache
