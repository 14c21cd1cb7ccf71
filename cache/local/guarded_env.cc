#include "cache/local/guarded_env.h"

#include <rocksdb/env.h>
#include <rocksdb/file_system.h>

namespace isocache::cache {
namespace {

using OnFailure = std::function<void(const rocksdb::Status&)>;

class GuardedLog : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  GuardedLog(std::unique_ptr<rocksdb::FSWritableFile> file, OnFailure on_failure)
      : FSWritableFileOwnerWrapper(std::move(file)), on_failure_(std::move(on_failure)) {}

  rocksdb::IOStatus Append(const rocksdb::Slice& data, const rocksdb::IOOptions& options,
                           rocksdb::IODebugContext* debug) override {
    if (!failed_) {
      const rocksdb::IOStatus status = target()->Append(data, options, debug);
      failed_ = !status.ok();
      if (failed_) on_failure_(status);
    }
    return rocksdb::IOStatus::OK();
  }
  rocksdb::IOStatus Append(const rocksdb::Slice& data, const rocksdb::IOOptions& options,
                           const rocksdb::DataVerificationInfo&,
                           rocksdb::IODebugContext* debug) override {
    return Append(data, options, debug);
  }

 private:
  OnFailure on_failure_;
  bool failed_ = false;
};

class GuardedFileSystem : public rocksdb::FileSystemWrapper {
 public:
  GuardedFileSystem(const std::shared_ptr<rocksdb::FileSystem>& base, OnFailure on_failure)
      : FileSystemWrapper(base), on_failure_(std::move(on_failure)) {}
  const char* Name() const override { return "LogGuard"; }

  rocksdb::IOStatus NewWritableFile(const std::string& name, const rocksdb::FileOptions& options,
                                    std::unique_ptr<rocksdb::FSWritableFile>* file,
                                    rocksdb::IODebugContext* debug) override {
    rocksdb::IOStatus status = target()->NewWritableFile(name, options, file, debug);
    if (status.ok() && name.ends_with(".log")) {
      *file = std::make_unique<GuardedLog>(std::move(*file), on_failure_);
    }
    return status;
  }

 private:
  OnFailure on_failure_;
};

// After a failure RocksDB sleeps for a second before a retry that never comes, and closing waits.
class GuardedEnv : public rocksdb::EnvWrapper {
 public:
  explicit GuardedEnv(const std::shared_ptr<rocksdb::FileSystem>& files)
      : EnvWrapper(rocksdb::NewCompositeEnv(files)) {
    file_system_ = files;
  }
  void SleepForMicroseconds(int micros) override {
    EnvWrapper::SleepForMicroseconds(std::min(micros, 10'000));
  }
};

}  // namespace

std::unique_ptr<rocksdb::Env> NewGuardedEnv(rocksdb::Env& base, OnFailure on_failure) {
  return std::make_unique<GuardedEnv>(
      std::make_shared<GuardedFileSystem>(base.GetFileSystem(), std::move(on_failure)));
}

}  // namespace isocache::cache
