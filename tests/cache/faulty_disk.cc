#include "tests/cache/faulty_disk.h"

#include <rocksdb/env.h>
#include <rocksdb/file_system.h>

#include <mutex>

#include "tests/cache/store_support.h"

namespace isocache::cache::testing {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;
using Operation = FaultyDisk::Operation;

struct FaultyDisk::State {
  struct File {
    std::uint64_t size = 0;
    std::uint64_t synced = 0;
  };
  // A change to a directory that is not yet synced.
  struct Link {
    std::string path;
    std::string renamed_from;
    std::optional<std::string> replaced_bytes;
  };

  IOStatus Attempt(Operation operation, const std::string& path) {
    const bool matches = fault && path.find(fault->path_has) != std::string::npos &&
                         (fault->operation == operation || fault->operation == Operation::kAny);
    if (struck ? !fault->lasting : !matches || fault->after-- > 0) return IOStatus::OK();
    struck = true;
    return fault->no_space ? IOStatus::NoSpace("injected", path)
                           : IOStatus::IOError("injected", path);
  }
  void Linked(const Link& link) {
    links[std::filesystem::path(link.path).parent_path()].push_back(link);
  }

  // Held across each operation, so that what is recorded is what the disk has.
  std::mutex mutex;
  std::mt19937_64 random;
  std::optional<Fault> fault;
  bool struck = false;
  std::map<std::string, std::shared_ptr<File>> files;
  std::map<std::string, std::vector<Link>> links;
  std::map<std::string, std::uint64_t> syncs;
  std::function<void(const std::string&)> before_sync;
  std::atomic<std::uint64_t> total = 0;
  std::atomic<std::uint64_t> taken_by_others = 0;
};

namespace {

using DiskState = FaultyDisk::State;

// Syncs are only recorded: LosePower decides what survives, and tests run faster.
class FaultyFile : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  FaultyFile(std::unique_ptr<rocksdb::FSWritableFile> real, DiskState& state,
             const std::string& path)
      : FSWritableFileOwnerWrapper(std::move(real)),
        state_(state),
        path_(path),
        file_(state.files[path]) {}

  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  IODebugContext* debug) override {
    const std::scoped_lock lock(state_.mutex);
    IOStatus status = state_.Attempt(Operation::kWrite, path_);
    const std::size_t size = status.ok() ? data.size() : state_.random() % (data.size() + 1);
    file_->size += size;
    IOStatus real = target()->Append({data.data(), size}, options, debug);
    return status.ok() ? real : status;
  }
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                  const rocksdb::DataVerificationInfo&, IODebugContext* debug) override {
    return Append(data, options, debug);
  }
  IOStatus Sync(const IOOptions&, IODebugContext*) override {
    std::unique_lock lock(state_.mutex);
    const std::uint64_t size = file_->size;
    lock.unlock();
    if (state_.before_sync) state_.before_sync(path_);
    lock.lock();
    ++state_.syncs[path_];
    IOStatus status = state_.Attempt(Operation::kSync, path_);
    if (status.ok()) file_->synced = std::max(file_->synced, size);
    return status;
  }
  IOStatus Fsync(const IOOptions& options, IODebugContext* debug) override {
    return Sync(options, debug);
  }

 private:
  DiskState& state_;
  std::string path_;
  std::shared_ptr<DiskState::File> file_;
};

class FaultyDirectory : public rocksdb::FSDirectory {
 public:
  FaultyDirectory(DiskState& state, std::string path) : state_(state), path_(std::move(path)) {}
  IOStatus Fsync(const IOOptions&, IODebugContext*) override {
    const std::scoped_lock lock(state_.mutex);
    IOStatus status = state_.Attempt(Operation::kSyncDirectory, path_);
    if (status.ok()) state_.links.erase(path_);
    return status;
  }
  IOStatus Close(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }

 private:
  DiskState& state_;
  std::string path_;
};

class FaultyFiles : public rocksdb::FileSystemWrapper {
 public:
  explicit FaultyFiles(DiskState& state) : FileSystemWrapper(Default()), state_(state) {}
  const char* Name() const override { return "FaultyFiles"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext* debug) override {
    const std::scoped_lock lock(state_.mutex);
    IOStatus status = state_.Attempt(Operation::kCreate, path);
    if (status.ok()) status = target()->NewWritableFile(path, options, file, debug);
    if (!status.ok()) return status;
    state_.files[path] = std::make_shared<DiskState::File>();
    state_.Linked({path});
    *file = std::make_unique<FaultyFile>(std::move(*file), state_, path);
    return status;
  }
  IOStatus NewDirectory(const std::string& path, const IOOptions&,
                        std::unique_ptr<rocksdb::FSDirectory>* directory,
                        IODebugContext*) override {
    *directory = std::make_unique<FaultyDirectory>(state_, path);
    return IOStatus::OK();
  }
  IOStatus RenameFile(const std::string& from, const std::string& to, const IOOptions& options,
                      IODebugContext* debug) override {
    const std::scoped_lock lock(state_.mutex);
    DiskState::Link link{to, from};
    if (std::filesystem::exists(to)) link.replaced_bytes = ReadFile(to);
    IOStatus status = state_.Attempt(Operation::kRename, to);
    if (status.ok()) status = target()->RenameFile(from, to, options, debug);
    if (!status.ok()) return status;
    state_.Linked(link);
    state_.files[to] = state_.files[from];
    state_.files.erase(from);
    return status;
  }
  // A deletion is durable at once, which is the worst case.
  IOStatus DeleteFile(const std::string& path, const IOOptions& options,
                      IODebugContext* debug) override {
    const std::scoped_lock lock(state_.mutex);
    if (state_.struck && state_.fault->lasting && !state_.fault->no_space) {
      return IOStatus::IOError("injected", path);
    }
    state_.files.erase(path);
    return target()->DeleteFile(path, options, debug);
  }

 private:
  DiskState& state_;
};

class SizedFileSystem : public FileSystem {
 public:
  SizedFileSystem(std::unique_ptr<rocksdb::Env> env, std::shared_ptr<DiskState> state)
      : FileSystem(env.get()), state_(std::move(state)), env_(std::move(env)) {}
  Space SpaceAt(const std::filesystem::path& path) override {
    const std::uint64_t total = state_->total;
    if (total == 0) return FileSystem::SpaceAt(path);
    return {total, total - std::min(total, state_->taken_by_others + DiskUsage(path))};
  }

 private:
  std::shared_ptr<DiskState> state_;
  std::unique_ptr<rocksdb::Env> env_;
};

}  // namespace

FaultyDisk::FaultyDisk(std::uint64_t seed)
    : state_(std::make_shared<State>()),
      file_system_(std::make_shared<SizedFileSystem>(
          rocksdb::NewCompositeEnv(std::make_shared<FaultyFiles>(*state_)), state_)) {
  state_->random.seed(seed);
}

void FaultyDisk::Inject(const Fault& fault) {
  const std::scoped_lock lock(state_->mutex);
  state_->fault = fault;
  state_->struck = false;
}

bool FaultyDisk::Heal() {
  const std::scoped_lock lock(state_->mutex);
  state_->fault.reset();
  return std::exchange(state_->struck, false);
}

void FaultyDisk::LosePower() {
  Heal();
  std::error_code gone;
  const auto some_of = [&](std::uint64_t count) {
    return state_->random() % 2 == 0 ? 0 : state_->random() % (count + 1);
  };
  for (const auto& [path, file] : std::exchange(state_->files, {})) {
    if (!file || file->synced == file->size) continue;
    std::filesystem::resize_file(path, file->synced + some_of(file->size - file->synced), gone);
  }
  for (auto& [directory, links] : std::exchange(state_->links, {})) {
    for (const std::size_t kept = some_of(links.size()); links.size() > kept; links.pop_back()) {
      const State::Link& link = links.back();
      if (!link.renamed_from.empty()) std::filesystem::rename(link.path, link.renamed_from, gone);
      std::filesystem::remove(link.path, gone);
      if (link.replaced_bytes) WriteFile(link.path, *link.replaced_bytes);
    }
  }
}

void FaultyDisk::SetSize(std::uint64_t total, std::uint64_t taken_by_others) {
  state_->total = total;
  state_->taken_by_others = taken_by_others;
}

std::uint64_t FaultyDisk::Syncs(const std::string& path_has) const {
  const std::scoped_lock lock(state_->mutex);
  std::uint64_t total = 0;
  for (const auto& [path, count] : state_->syncs) {
    if (path.find(path_has) != std::string::npos) total += count;
  }
  return total;
}

void FaultyDisk::BeforeSync(std::function<void(const std::string& path)> action) {
  state_->before_sync = std::move(action);
}

}  // namespace isocache::cache::testing
