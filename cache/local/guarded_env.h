// Keeps RocksDB from seeing that a write to its log has failed.
//
// Debian builds RocksDB with assertions, and one of them aborts the process if a thread syncs the
// log just after another's write to it has failed, as happens on a full disk.
#pragma once

#include <functional>
#include <memory>

#include "cache/local/file_system.h"

namespace isocache::cache {

// The failure goes to `on_failure` instead, before the write returns. That log takes no more.
std::unique_ptr<rocksdb::Env> NewGuardedEnv(rocksdb::Env& base,
                                            std::function<void(const rocksdb::Status&)> on_failure);

}  // namespace isocache::cache
