// Compile seconds saved by the store's eviction policy and by LRU, on the same made-up trace.
// The policy's arithmetic is the store's own; the store around it is a set in memory.
#include <cmath>
#include <cstdio>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "cache/local/eviction_policy.h"

namespace {

struct Executable {
  std::uint64_t bytes = 0;
  std::uint64_t compile_ms = 0;
};

struct Trace {
  std::vector<Executable> executables;
  std::vector<std::size_t> requests;
};

// Sizes are log-normal around 200 KiB, up to 2 GiB. Compile time grows with size, give or take a
// factor of three, from 20 ms to an hour. Programs arrive all the time, their popularity has a
// heavy tail, and each is forgotten after a while, as code changes.
Trace MakeTrace(double median_life) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform;
  std::exponential_distribution<double> exponential;
  Trace trace;
  std::multimap<double, std::size_t> timed;
  for (std::size_t id = 0; id < 100'000; ++id) {
    const double bytes = std::clamp(200e3 * std::exp(2.2 * normal(random)), 4e3, 2e9);
    const double ms = 1000 * std::pow(bytes / 200e3, 0.6) * std::exp(1.1 * normal(random));
    trace.executables.push_back({static_cast<std::uint64_t>(bytes),
                                 static_cast<std::uint64_t>(std::clamp(ms, 20.0, 3.6e6))});
    const double born = uniform(random);
    const double life = median_life * std::exp(1.2 * normal(random));
    const double uses = std::min(std::pow(1 - uniform(random), -1.1), 2000.0);
    timed.emplace(born, id);
    for (int use = 1; use < static_cast<int>(uses); ++use) {
      const double at = born + (life * exponential(random));
      if (at < 1) timed.emplace(at, id);
    }
  }
  for (const auto& [at, id] : timed) trace.requests.push_back(id);
  return trace;
}

double SavedSeconds(const Trace& trace, std::uint64_t cap, bool lru) {
  struct Kept {
    bool present = false;
    double priority = 0;
    std::uint64_t hits = 0;
  };
  std::vector<Kept> kept(trace.executables.size());
  std::set<std::pair<double, std::size_t>> order;
  isocache::cache::Aging aging;
  std::uint64_t used = 0;
  std::uint64_t saved_ms = 0;
  double clock = 0;
  for (const std::size_t id : trace.requests) {
    const Executable& executable = trace.executables[id];
    Kept& entry = kept[id];
    if (entry.present) {
      saved_ms += executable.compile_ms;
      ++entry.hits;
      order.erase({entry.priority, id});
    } else {
      if (executable.bytes > cap) continue;
      for (used += executable.bytes; used > cap; order.erase(order.begin())) {
        const auto [priority, victim] = *order.begin();
        aging.Evicted(priority);
        used -= trace.executables[victim].bytes;
        kept[victim] = {};
      }
      entry.present = true;
    }
    const double value = isocache::cache::ValuePerByte(executable.compile_ms, executable.bytes);
    entry.priority = lru ? ++clock : aging.Priority(value, entry.hits);
    order.emplace(entry.priority, id);
  }
  return static_cast<double>(saved_ms) / 1000;
}

}  // namespace

int main() {
  for (const double life : {0.003, 0.03, 0.3}) {
    const Trace trace = MakeTrace(life);
    std::uint64_t total = 0;
    for (const Executable& executable : trace.executables) total += executable.bytes;
    const double most = SavedSeconds(trace, total, true);
    std::printf(
        "%zu requests for %ju GiB of executables, each in use for about %.1f%% of the trace\n",
        trace.requests.size(), total >> 30, 100 * life);
    for (const std::uint64_t gib : {1, 3, 10, 30}) {
      const double lru = SavedSeconds(trace, gib << 30, true);
      const double ours = SavedSeconds(trace, gib << 30, false);
      std::printf("  cap %2ju GiB: of what no cap saves, LRU %5.1f%%, the store %5.1f%%: x%.3f\n",
                  gib, 100 * lru / most, 100 * ours / most, ours / lru);
    }
  }
}
