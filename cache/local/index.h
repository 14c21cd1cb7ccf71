// RocksDB as an ordered map with atomic batches, shared syncs and a way back from any error.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>

#include "cache/local/folder.h"
#include "cache/store.h"

namespace rocksdb {
class DB;
struct Options;
}  // namespace rocksdb

namespace isocache::cache {

// Thread-safe, but Write and Reopen must be called one at a time.
class Index {
 public:
  using Batch = std::map<std::string, std::optional<std::string>>;  // no value deletes
  struct Row {
    std::string key;
    std::string value;
  };
  // Names a write, to wait for its durability.
  struct Ticket {
    std::uint64_t opening = 0;
    std::uint64_t write = 0;
  };

  // `unit` is the size of a memtable. All of RocksDB's files are sized in proportion to it.
  Index(Folder& folder, std::uint64_t unit, std::function<void(std::string_view)> warn);
  ~Index();

  std::optional<std::string> Get(std::string_view key);
  // Up to `limit` rows that have the prefix, from the key `from` if that is given.
  std::vector<Row> Scan(std::string_view prefix, std::size_t limit, std::string_view from = {});
  std::vector<Row> ScanBackwards(std::string_view prefix, std::size_t limit);
  // Holds nothing between rows, so `each` may be slow and may write.
  void ForEach(std::string_view prefix, const std::function<void(const Row&)>& each);

  // Visible on return, and durable once this ticket or a later one is synced.
  Ticket Write(const Batch& batch);
  Ticket LastWrite();
  void Sync(Ticket ticket);

  // After a failed write or sync, or once damage is seen, the index only reads until Reopen.
  bool writable() const { return writable_; }
  bool damaged() const { return damaged_; }
  void RequireWritable();
  // Falls back to reading only. A damaged index is replaced with an empty one.
  void Reopen();

  // Frees the space of deleted rows. Slow, and cut short by StopCompacting.
  void Compact();
  void StopCompacting() { cancel_compaction_ = true; }
  bool IsCompacting();

  std::uint64_t bytes_written() const { return bytes_written_; }
  std::uint64_t resets() const { return resets_; }
  void AddStats(StoreStats& stats);

 private:
  class Listener;

  std::shared_lock<std::shared_mutex> Use();
  void Open();
  void Fail(const rocksdb::Status& status);
  void CheckRead(const rocksdb::Status& status);
  std::vector<Row> Read(std::string_view prefix, std::size_t limit, std::string_view from,
                        bool backwards);

  Folder& folder_;
  const std::function<void(std::string_view)> warn_;
  std::unique_ptr<rocksdb::Env> env_;
  std::unique_ptr<rocksdb::Options> options_;
  std::atomic<bool> writable_ = false;
  std::atomic<bool> damaged_ = false;
  std::atomic<bool> cancel_compaction_ = false;
  std::atomic<std::uint64_t> bytes_written_ = 0;
  std::atomic<std::uint64_t> failures_ = 0;
  std::atomic<std::uint64_t> resets_ = 0;

  std::mutex mutex_;
  std::condition_variable sync_ended_;
  Error failure_{Error::Code::kIo, "the index is not open"};
  Ticket last_;
  std::uint64_t synced_ = 0;
  bool syncing_ = false;

  std::mutex turnstile_;  // keeps a stream of readers from starving Reopen
  std::shared_mutex open_mutex_;
  std::unique_ptr<rocksdb::DB> db_;
};

}  // namespace isocache::cache
