#include "cache/shared/resolver.h"

namespace isocache::cache::shared {
namespace {

constexpr int kThreads = 16;
// A miss that has queued this long is not worth the network any more, which bounds the queue.
constexpr Millis kLongestQueueing{10'000};
constexpr Millis kRereadWhileWaiting{5'000};

}  // namespace

Resolver::Resolver(Parts parts) : parts_(std::move(parts)) {
  for (int i = 0; i < kThreads; ++i) threads_.emplace_back([this] { Work(); });
}

Resolver::~Resolver() {
  {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }
  for (std::thread& thread : threads_) thread.join();
}

void Resolver::Resolve(const EntryKey& key, bool want_lease, std::function<void(Outcome)> done) {
  const std::lock_guard lock(mutex_);
  const auto [flight, is_new] = flights_.try_emplace(key);
  flight->second.want_lease |= want_lease;
  flight->second.callers.push_back(std::move(done));
  if (!is_new) return;
  queue_.push_back(key);
  changed_.notify_one();
}

bool Resolver::ReadRecently(const EntryKey& key) {
  const std::lock_guard lock(mutex_);
  const auto found = elsewhere_.find(key);
  return found != elsewhere_.end() && Clock::now() < found->second;
}

Resolver::Outcome Resolver::WaitElsewhere(const EntryKey& key) {
  const std::lock_guard lock(mutex_);
  std::erase_if(elsewhere_, [now = Clock::now()](const auto& at) { return at.second < now; });
  elsewhere_[key] = Clock::now() + kRereadWhileWaiting;
  return Outcome::kElsewhere;
}

Resolver::Outcome Resolver::AskFleet(const EntryKey& key, bool want_lease) {
  FleetLeases* leases = key.space == KeySpace::kPrograms ? parts_.leases : nullptr;
  if (leases != nullptr && ReadRecently(key)) {
    try {
      if (leases->HeldElsewhere(key)) return Outcome::kElsewhere;
    } catch (const Unavailable&) {
      leases = nullptr;
    }
  }
  // Reading comes before the lease, so that daemons fetch a finished entry side by side.
  if (parts_.transfer.Fetch(key)) return Outcome::kStored;
  if (leases == nullptr) return Outcome::kAbsent;
  if (!want_lease) return leases->HeldElsewhere(key) ? WaitElsewhere(key) : Outcome::kAbsent;

  const FleetLeases::Grant grant = leases->Acquire(key);
  if (grant == FleetLeases::Grant::kElsewhere) return WaitElsewhere(key);
  if (grant == FleetLeases::Grant::kWaived) return Outcome::kAbsent;
  // The last holder may have finished between the read and the lease.
  if (!parts_.store.Describe(key) && !parts_.transfer.Fetch(key)) return Outcome::kAbsent;
  leases->Abandon(key);
  return Outcome::kStored;
}

// On any failure the worker compiles at once: a result that cannot be read is not worth a wait.
Resolver::Outcome Resolver::Decide(const EntryKey& key, bool want_lease) {
  try {
    // In this order, a compile that ends just now is seen as one or the other.
    const bool compiling = parts_.leases != nullptr && parts_.leases->Compiling(key);
    if (parts_.store.Describe(key)) return Outcome::kStored;
    if (compiling) return Outcome::kAbsent;
    if (key.space == KeySpace::kKv && !parts_.shares_kv) return Outcome::kAbsent;
    if (parts_.may_read()) return AskFleet(key, want_lease);
    parts_.health.Count("get", "skipped");
  } catch (const std::exception& error) {
    parts_.context.Warn("a miss went without the shared tier", error.what());
  }
  return Outcome::kAbsent;
}

void Resolver::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return parts_.context.stopping() || !queue_.empty(); });
    if (parts_.context.stopping()) return;
    const auto flight = flights_.find(queue_.front());
    queue_.pop_front();

    Outcome outcome = Outcome::kAbsent;
    if (Clock::now() - flight->second.queued_at > kLongestQueueing) {
      parts_.health.Count("get", "skipped");
    } else {
      bool want_lease = false;
      do {  // again, if a caller that wants the lease has joined meanwhile
        want_lease = flight->second.want_lease;
        lock.unlock();
        outcome = Decide(flight->first, want_lease);
        lock.lock();
      } while (outcome == Outcome::kAbsent && want_lease != flight->second.want_lease);
    }
    auto callers = std::move(flight->second.callers);
    flights_.erase(flight);
    lock.unlock();
    for (const auto& done : callers) done(outcome);
    callers.clear();
    lock.lock();
  }
}

}  // namespace isocache::cache::shared
