// Moves one entry between the local store and the shared objects.
#pragma once

#include "cache/shared/tombstones.h"

namespace isocache::cache::shared {

// Thread-safe. Calls throw Unavailable and Error.
class Transfer {
 public:
  Transfer(Store& store, ObjectStore& objects, Tombstones& tombstones, std::uint32_t key_scheme,
           Normalizer normalizer);

  // True if the entry is now in the store. One that is damaged, buried or partly expired is absent.
  bool Fetch(const EntryKey& key);
  // Writes the body, the program and then the manifest, over whatever is there, which heals damage
  // and restarts expiry. Takes the key off the store's queue. False if there was nothing to write.
  bool Publish(const EntryKey& key, const std::function<void()>& on_progress);

 private:
  bool FetchParts(const Manifest& manifest);
  bool FetchProgram(const Manifest& manifest);
  bool PublishParts(Hit& hit, const std::function<void()>& on_progress);
  bool RecentlyRejected(const Digest& manifest);

  Store& store_;
  ObjectStore& objects_;
  Tombstones& tombstones_;
  const std::uint32_t key_scheme_;
  const Normalizer normalizer_;
  std::mutex mutex_;
  // By the manifest's digest, so that waiters do not download a damaged body again and again.
  std::map<Digest, Clock::time_point> rejected_until_;
};

}  // namespace isocache::cache::shared
