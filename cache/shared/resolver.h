// Answers local misses: reads through, then takes the fleet's lease or says who has it.
#pragma once

#include <deque>
#include <thread>

#include "cache/shared/fleet_leases.h"
#include "cache/shared/transfer.h"

namespace isocache::cache::shared {

// Thread-safe.
class Resolver {
 public:
  using Outcome = SharedTier::Outcome;
  struct Parts {
    Context& context;
    Store& store;
    Transfer& transfer;
    Health& health;       // of where the objects are
    FleetLeases* leases;  // null if there are none
    bool shares_kv;       // false without a bucket
    std::function<bool()> may_read;
  };
  explicit Resolver(Parts parts);
  // Call Context::Stop first.
  ~Resolver();

  void Resolve(const EntryKey& key, bool want_lease, std::function<void(Outcome)> done);

 private:
  struct Flight {
    bool want_lease = false;
    Clock::time_point queued_at = Clock::now();
    std::vector<std::function<void(Outcome)>> callers;
  };

  void Work();
  Outcome Decide(const EntryKey& key, bool want_lease);
  Outcome AskFleet(const EntryKey& key, bool want_lease);
  bool ReadRecently(const EntryKey& key);
  Outcome WaitElsewhere(const EntryKey& key);

  const Parts parts_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<EntryKey, Flight> flights_;
  std::deque<EntryKey> queue_;
  // Keys that another daemon is compiling, and until when its lease alone is worth asking about.
  std::map<EntryKey, Clock::time_point> elsewhere_;
  std::vector<std::thread> threads_;
};

}  // namespace isocache::cache::shared
