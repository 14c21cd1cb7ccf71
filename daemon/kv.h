// Entries under keys that a tool made itself, shared by the /kv routes and the Redis listener.
#pragma once

#include "daemon/transfer.h"

namespace isocache::daemon {

inline constexpr std::size_t kMaxKvKeyBytes = 4096;

// Throws HttpError on an empty or overlong key.
cache::EntryKey KvKey(const std::string& ns, std::string_view key);
cache::Entry KvEntry(const std::string& ns, std::string_view key, std::string writer,
                     std::uint64_t size);
// From this daemon or the shared tier. Takes no lease: such tools often miss keys that they never
// write.
Task<std::unique_ptr<Download>> FindKv(Service& service, Connection& connection,
                                       const cache::EntryKey& key);
// `door` is the value of the compiler label.
void CountKvRequest(Service& service, const std::string& ns, std::string_view door,
                    const Download* hit);

}  // namespace isocache::daemon
