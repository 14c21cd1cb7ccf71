// A disk whose writes can fail, and that can lose what was not synced. RocksDB's files included.
#pragma once

#include "cache/local/file_system.h"

namespace isocache::cache::testing {

class FaultyDisk {
 public:
  enum class Operation { kAny, kCreate, kWrite, kSync, kRename, kSyncDirectory };
  struct Fault {
    Operation operation = Operation::kAny;
    int after = 0;         // this many such operations still succeed
    std::string path_has;  // and only those on such paths count
    bool lasting = false;  // from then on every operation fails, until Heal or LosePower
    bool no_space = false;
  };

  explicit FaultyDisk(std::uint64_t seed);
  std::shared_ptr<FileSystem> file_system() const { return file_system_; }

  void Inject(const Fault& fault);
  // Whether the fault had struck.
  bool Heal();
  // With no store open: drops a random part of all that was not synced, and heals.
  void LosePower();
  // Pretends that the store is alone on a disk of this size, less what others take.
  void SetSize(std::uint64_t total, std::uint64_t taken_by_others);
  // Of files whose path has this in it.
  std::uint64_t Syncs(const std::string& path_has) const;
  // Runs before each sync of a file. Set it while no store is open.
  void BeforeSync(std::function<void(const std::string& path)> action);

  struct State;

 private:
  std::shared_ptr<State> state_;
  std::shared_ptr<FileSystem> file_system_;
};

}  // namespace isocache::cache::testing
