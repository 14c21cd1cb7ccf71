#include "cache/local/index.h"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/listener.h>
#include <rocksdb/table.h>

#include "cache/local/guarded_env.h"

namespace isocache::cache {
namespace {

constexpr std::size_t kBlockCacheBytes = std::size_t{8} << 20;
constexpr std::size_t kRowsPerScan = 256;

// RocksDB's own log would grow inside the cap. Its errors reach the operator as statuses.
class NoLog : public rocksdb::Logger {
 public:
  NoLog() : Logger(rocksdb::InfoLogLevel::NUM_INFO_LOG_LEVELS) {}
  void Logv(const char*, va_list) override {}
  void Logv(rocksdb::InfoLogLevel, const char*, va_list) override {}
};

rocksdb::Options OptionsFor(std::uint64_t unit) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.info_log = std::make_shared<NoLog>();
  options.db_host_id.clear();
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.max_bgerror_resume_count = 0;
  options.max_open_files = 512;
  options.table_cache_numshardbits = 2;
  options.max_file_opening_threads = 1;
  options.skip_stats_update_on_db_open = true;

  // These bound the bytes that RocksDB needs beyond its live rows, which Capacity allows for.
  options.allow_fallocate = false;
  options.max_manifest_file_size = unit / 2;
  options.write_buffer_size = unit;
  options.arena_block_size = unit / 16;
  options.level0_file_num_compaction_trigger = 2;
  options.level0_slowdown_writes_trigger = 6;
  options.level0_stop_writes_trigger = 6;
  options.target_file_size_base = std::min<std::uint64_t>(2 * unit, 16 << 20);
  options.max_bytes_for_level_base = 4 * unit;
  options.max_compaction_bytes = 10 * unit;
  options.level_compaction_dynamic_level_bytes = true;
  options.compression = rocksdb::kNoCompression;  // bodies come compressed

  options.memtable_whole_key_filtering = true;
  options.memtable_prefix_bloom_size_ratio = 0.02;
  // The last level gets no filter: it would take most of the memory, to spare a miss one read.
  options.optimize_filters_for_hits = true;
  // Each open table keeps its own index and filter in memory, so max_open_files bounds them, and a
  // look-up reads one block.
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(kBlockCacheBytes, 2);
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.block_size = 4 << 10;
  table.index_block_restart_interval = 8;
  table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
  table.checksum = rocksdb::kXXH3;
  table.format_version = 5;  // pinned, so that a store can go back to an older RocksDB
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

// Neither goes away by trying again.
bool IsDamage(const rocksdb::Status& status) {
  return status.IsCorruption() || status.IsPathNotFound();
}

// The first key after all that have this prefix. Prefixes start with a letter, so there is one.
std::string EndOf(std::string_view prefix) {
  std::string end(prefix);
  while (end.back() == '\xff') end.pop_back();
  end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  return end;
}

}  // namespace

// RocksDB recovers from only some errors by itself. Reopening handles all, so it is the one way.
class Index::Listener : public rocksdb::EventListener {
 public:
  explicit Listener(Index& index) : index_(index) {}
  void OnBackgroundError(rocksdb::BackgroundErrorReason, rocksdb::Status* status) override {
    index_.Fail(*status);
  }
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason, rocksdb::Status,
                            bool* auto_recovery) override {
    *auto_recovery = false;
  }

 private:
  Index& index_;
};

Index::Index(Folder& folder, std::uint64_t unit, std::function<void(std::string_view)> warn)
    : folder_(folder),
      warn_(std::move(warn)),
      env_(NewGuardedEnv(*folder.file_system().env(),
                         [this](const rocksdb::Status& status) { Fail(status); })),
      options_(std::make_unique<rocksdb::Options>(OptionsFor(unit))) {
  options_->env = env_.get();
  options_->listeners.push_back(std::make_shared<Listener>(*this));
  Open();
  if (!db_) RequireWritable();
  if (!writable_) warn_(std::string("serving hits only, for now: ") + failure_.what());
}

Index::~Index() = default;

void Index::Open() {
  const std::string path = folder_.IndexPath();
  // The handle is a raw pointer or a unique_ptr, by the version of RocksDB.
#if ROCKSDB_MAJOR >= 10
  std::unique_ptr<rocksdb::DB> db;
#else
  rocksdb::DB* db = nullptr;
#endif
  rocksdb::Status status;
  // An error in the background may come before Open has returned.
  const auto open = [&] {
    const std::uint64_t failures = failures_;
    status = rocksdb::DB::Open(*options_, path, &db);
    const std::scoped_lock lock(mutex_);
    writable_ = status.ok() && failures == failures_;
  };
  if (!damaged_) open();
  if (damaged_ || IsDamage(status)) {
    warn_("the index is damaged, so the store starts again empty: " +
          (status.ok() ? failure_.what() : status.ToString()));
    db_ = std::unique_ptr<rocksdb::DB>(std::exchange(db, nullptr));
    db_.reset();
    std::error_code ignored;  // opening names the cause
    std::filesystem::remove_all(path, ignored);
    // The new index will not count these, so they must go before it takes any upload.
    folder_.ForEachUnclaimedBody(
        [&](FileId id) { folder_.file_system().TryRemove(folder_.BodyPath(id)); });
    ++resets_;
    damaged_ = false;
    open();
  }
  if (!status.ok()) {
    Fail(status);
    rocksdb::DB::OpenForReadOnly(*options_, path, &db).PermitUncheckedError();
  }
  db_ = std::unique_ptr<rocksdb::DB>(std::exchange(db, nullptr));
}

void Index::Reopen() {
  cancel_compaction_ = true;
  const std::scoped_lock turnstile(turnstile_);
  const std::scoped_lock exclusive(open_mutex_);
  cancel_compaction_ = false;
  db_.reset();
  {
    const std::scoped_lock lock(mutex_);
    ++last_.opening;
    synced_ = last_.write;  // opening writes the log into a table, and syncs that
  }
  Open();
  if (writable_) warn_("the store accepts writes again");
}

std::shared_lock<std::shared_mutex> Index::Use() {
  const std::scoped_lock turnstile(turnstile_);
  std::shared_lock use(open_mutex_);
  if (!db_) RequireWritable();
  return use;
}

void Index::Fail(const rocksdb::Status& status) {
  try {
    ThrowIfFailed(status, IsDamage(status) ? "read the index" : "write to the index");
  } catch (const Error& error) {
    std::unique_lock lock(mutex_);
    ++failures_;
    failure_ = error;
    if (IsDamage(status)) damaged_ = true;
    if (!writable_.exchange(false)) return;
    lock.unlock();
    warn_(std::string("serving hits only, for now: ") + error.what());
  }
}

void Index::RequireWritable() {
  if (writable_) return;
  const std::scoped_lock lock(mutex_);
  throw Error(failure_);
}

void Index::CheckRead(const rocksdb::Status& status) {
  if (IsDamage(status)) {
    Fail(status);
    throw Damaged("cannot read the index: " + status.ToString());
  }
  ThrowIfFailed(status, "read the index");
}

std::optional<std::string> Index::Get(std::string_view key) {
  const auto use = Use();
  // Most keys are digests, so a block's other rows are unrelated, and the hot tier keeps what is
  // asked for again. In a large store, caching the block costs more than it saves.
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  std::string value;
  const rocksdb::Status status = db_->Get(options, {key.data(), key.size()}, &value);
  if (status.IsNotFound()) return std::nullopt;
  CheckRead(status);
  return value;
}

std::vector<Index::Row> Index::Read(std::string_view prefix, std::size_t limit,
                                    std::string_view from, bool backwards) {
  // Without bounds, an iterator would step through the deleted rows of its neighbours.
  const std::string end = EndOf(prefix);
  const std::string_view start = std::max(prefix, from);
  std::vector<Row> rows;
  if (limit == 0 || start >= end) return rows;
  const rocksdb::Slice lower(start.data(), start.size());
  const rocksdb::Slice upper(end);
  rocksdb::ReadOptions options;
  options.iterate_lower_bound = &lower;
  options.iterate_upper_bound = &upper;

  const auto use = Use();
  const std::unique_ptr<rocksdb::Iterator> it(db_->NewIterator(options));
  for (backwards ? it->SeekToLast() : it->Seek(lower); it->Valid();
       backwards ? it->Prev() : it->Next()) {
    rows.push_back({it->key().ToString(), it->value().ToString()});
    if (rows.size() == limit) break;
  }
  CheckRead(it->status());
  return rows;
}

std::vector<Index::Row> Index::Scan(std::string_view prefix, std::size_t limit,
                                    std::string_view from) {
  return Read(prefix, limit, from, false);
}

std::vector<Index::Row> Index::ScanBackwards(std::string_view prefix, std::size_t limit) {
  return Read(prefix, limit, {}, true);
}

void Index::ForEach(std::string_view prefix, const std::function<void(const Row&)>& each) {
  for (std::string from;;) {
    const std::vector<Row> rows = Scan(prefix, kRowsPerScan, from);
    for (const Row& row : rows) each(row);
    if (rows.size() < kRowsPerScan) return;
    from = rows.back().key + '\0';
  }
}

Index::Ticket Index::Write(const Batch& batch) {
  rocksdb::WriteBatch rows;
  for (const auto& [key, value] : batch) {
    ThrowIfFailed(value ? rows.Put(key, *value) : rows.Delete(key), "write to the index");
  }
  const auto use = Use();
  RequireWritable();
  const rocksdb::Status status = db_->Write({}, &rows);
  if (!status.ok() && writable_) Fail(status);
  RequireWritable();  // a good status is not enough: see guarded_env.h
  bytes_written_ += rows.GetDataSize();
  const std::scoped_lock lock(mutex_);
  ++last_.write;
  return last_;
}

Index::Ticket Index::LastWrite() {
  const std::scoped_lock lock(mutex_);
  return last_;
}

void Index::Sync(Ticket ticket) {
  const auto use = Use();
  std::unique_lock lock(mutex_);
  if (ticket.opening != last_.opening) {
    throw Error(Error::Code::kIo, "cannot sync the index: it was reopened after an error");
  }
  // One thread syncs for all that wrote before it began. The others wait for it, or for the next.
  sync_ended_.wait(lock, [&] { return !syncing_ || synced_ >= ticket.write; });
  // A sync that follows a failed one proves nothing: the kernel may have dropped the pages.
  if (!writable_) throw Error(failure_);
  if (synced_ >= ticket.write) return;
  syncing_ = true;
  const std::uint64_t covered = last_.write;
  lock.unlock();
  const rocksdb::Status status = db_->SyncWAL();
  if (!status.ok() && writable_) Fail(status);
  lock.lock();
  syncing_ = false;
  sync_ended_.notify_all();
  if (!status.ok()) throw Error(failure_);
  synced_ = covered;
}

void Index::Compact() {
  const auto use = Use();
  if (!writable_ || cancel_compaction_) return;
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  options.canceled = &cancel_compaction_;
  // A real failure comes through the listener.
  db_->CompactRange(options, nullptr, nullptr).PermitUncheckedError();
}

bool Index::IsCompacting() {
  const auto use = Use();
  std::uint64_t running = 0;
  db_->GetIntProperty(rocksdb::DB::Properties::kNumRunningCompactions, &running);
  return running > 0;
}

void Index::AddStats(StoreStats& stats) {
  stats.rocksdb_background_errors = failures_;
  // Metrics must not wait for a reopening.
  const std::shared_lock use(open_mutex_, std::try_to_lock);
  if (!use || !db_) return;
  const auto property = [&](const std::string& name) {
    std::uint64_t value = 0;
    db_->GetIntProperty(name, &value);
    return value;
  };
  using Properties = rocksdb::DB::Properties;
  stats.rocksdb_table_bytes = property(Properties::kLiveSstFilesSize);
  stats.rocksdb_memory_bytes = property(Properties::kSizeAllMemTables) +
                               property(Properties::kBlockCacheUsage) +
                               property(Properties::kEstimateTableReadersMem);
  stats.rocksdb_pending_compaction_bytes = property(Properties::kEstimatePendingCompactionBytes);
}

}  // namespace isocache::cache
