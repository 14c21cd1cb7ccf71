// GreedyDual-Size-Frequency: what to evict first. Pure arithmetic, so that traces can be replayed.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace isocache::cache {

// Compile milliseconds that one use saves, for each byte kept.
inline double ValuePerByte(std::uint64_t compile_ms, std::uint64_t bytes) {
  // Tools that bring their own keys rarely say how long they took.
  constexpr std::uint64_t kUnknownMs = 1000;
  // A wild figure would pin its entry for ever.
  constexpr std::uint64_t kLongestMs = std::uint64_t{6} * 60 * 60 * 1000;
  const std::uint64_t saved = compile_ms == 0 ? kUnknownMs : std::min(compile_ms, kLongestMs);
  return static_cast<double>(saved) / static_cast<double>(std::max<std::uint64_t>(bytes, 1));
}

// The lowest priority goes first. Each eviction lifts the level from which new priorities start,
// so an entry that is no longer used sinks, however much it was once worth.
struct Aging {
  double level = 0;

  double Priority(double value_per_byte, std::uint64_t hits) const {
    // Without a limit, a busy week would outlast years of disuse.
    constexpr std::uint64_t kMostHits = 255;
    const auto uses = static_cast<double>(1 + std::min(hits, kMostHits));
    // Programs fall out of use as code changes. With the plain product, what was once popular
    // stays so long that a roomy cache does worse than LRU (see tests/bench/store_policy.cc).
    return level + (std::pow(value_per_byte, 0.75) * std::sqrt(uses));
  }
  void Evicted(double priority) { level = std::max(level, priority); }
};

}  // namespace isocache::cache
