// Failing writes and power cuts. ISOCACHE_FAULT_ROUNDS makes the random runs longer.
#include <gtest/gtest.h>

#include <latch>
#include <set>
#include <thread>

#include "tests/cache/faulty_disk.h"
#include "tests/cache/store_support.h"

namespace isocache::cache::testing {
namespace {

using Operation = FaultyDisk::Operation;

// One client with programs of its own, who remembers what each may rightly hold.
class FaultClient {
 public:
  FaultClient(TestStore& test, int number, std::uint64_t seed)
      : test_(test), number_(number), random_(seed * 10 + number) {}

  void Work(int operations) {
    for (int i = 0; i < operations; ++i) {
      const std::string program =
          "p" + std::to_string(number_) + "." + std::to_string(random_() % 24);
      Expected& expected = expected_[program];
      const std::int64_t began_ms = ++test_.now_ms;
      const std::uint64_t choice = random_() % 10;
      if (choice < 2) {
        CodeOf([&] { Observe(program); });
        continue;
      }
      // Few enough versions that entries often share an executable.
      const Version version = choice == 2 ? kAbsent : static_cast<Version>(random_() % 60);
      expected.versions.insert(version);
      const auto failure = CodeOf([&] {
        if (version == kAbsent) {
          test_.store->Remove(KeyOf(program), std::nullopt, "purged");
        } else {
          Put(*test_.store, program, Executable(version), {.mode = PutMode::kReplace});
        }
      });
      if (!failure) expected = {{version}, began_ms};
    }
  }

  // Just after opening, all that is visible is durable.
  void CheckAll() {
    for (auto& [program, expected] : expected_) expected.versions = {Observe(program)};
  }

 private:
  using Version = int;
  static constexpr Version kAbsent = -1;
  struct Expected {
    std::set<Version> versions{kAbsent};
    std::int64_t acknowledged_ms = 0;
  };

  static std::string Executable(Version version) {
    const std::array<std::size_t, 5> sizes{10, 4000, 70 * kKiB, 150 * kKiB, 400 * kKiB};
    const std::size_t size = sizes.at(version % sizes.size());
    return std::to_string(version) + " " +
           (version % 3 == 0 ? CompressibleBytes(version, size) : RandomBytes(version, size));
  }

  Version Observe(const std::string& program) {
    const Expected& expected = expected_[program];
    if (const auto found = Fetch(*test_.store, KeyOf(program))) {
      const Version version = std::stoi(*found);
      EXPECT_TRUE(expected.versions.contains(version)) << program << " has version " << version;
      EXPECT_TRUE(found == Executable(version)) << program << " is not whole";
      return version;
    }
    const auto eviction = test_.store->FindEviction(KeyOf(program));
    const bool evicted =
        eviction && eviction->reason == "size" && eviction->at_ms >= expected.acknowledged_ms;
    EXPECT_TRUE(evicted || expected.versions.contains(kAbsent)) << program << " was lost";
    return kAbsent;
  }

  TestStore& test_;
  int number_;
  std::mt19937_64 random_;
  std::map<std::string, Expected> expected_;
};

struct StoreFaultTest : ::testing::Test, TestStore {
  StoreFaultTest() {
    options.max_bytes = 4 * kMiB;
    options.memory_bytes = 256 * kKiB;
    options.file_system = disk.file_system();
  }
  FaultyDisk disk{1};
};

struct RandomFaultTest : StoreFaultTest, ::testing::WithParamInterface<Operation> {
  RandomFaultTest() {
    for (int number = 0; number < 3; ++number) clients.emplace_back(*this, number, Seed());
  }
  static std::uint64_t Seed() { return static_cast<std::uint64_t>(GetParam()); }
  static int Rounds() {
    const char* rounds = std::getenv("ISOCACHE_FAULT_ROUNDS");
    return rounds != nullptr ? std::stoi(rounds) : 25;
  }

  // Half are aimed at RocksDB's files, which see fewer operations of most kinds.
  FaultyDisk::Fault RandomFault() {
    const bool at_index = random() % 2 == 0;
    const bool frequent = GetParam() == Operation::kAny || GetParam() == Operation::kWrite;
    return {.operation = GetParam(),
            .after = static_cast<int>(random() % (frequent ? 120 : 8)),
            .path_has = at_index && GetParam() != Operation::kRename ? "/index" : "",
            .lasting = random() % 2 == 0,
            .no_space = random() % 2 == 0};
  }
  void WorkAtOnce() {
    std::vector<std::jthread> threads;
    threads.reserve(clients.size());
    for (FaultClient& client : clients) threads.emplace_back([&client] { client.Work(15); });
  }
  void OpenAndFill() {
    Open();
    while (store->Stats().evictions["size"] == 0) WorkAtOnce();
  }
  void CheckAll() {
    for (FaultClient& client : clients) client.CheckAll();
    EXPECT_EQ(store->Stats().corruptions, 0);
  }
  void ExpectNothingLeaked() {
    store->Purge({.ns = "ns"}, {});
    store->Maintain();
    EXPECT_TRUE(store->Stats().namespaces.empty());
    EXPECT_TRUE(BodyFiles().empty());
    EXPECT_TRUE(FilesUnder(options.dir / "incoming").empty());
  }

  std::mt19937_64 random{Seed()};
  std::vector<FaultClient> clients;
};

TEST_P(RandomFaultTest, WritesResumeAndNothingAcknowledgedIsLost) {
  OpenAndFill();
  int struck = 0;
  for (int round = 0; round < Rounds() && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    disk.Inject(RandomFault());
    WorkAtOnce();
    struck += disk.Heal() ? 1 : 0;
    // A background write that failed may be reported only after the first recovery has begun.
    while (CodeOf([&] { store->Maintain(), PutKv(*store, "probe", "value"); })) {
      ASSERT_FALSE(store->Stats().writable);
    }
    CheckAll();
  }
  EXPECT_GT(struck, Rounds() / 5);
  ExpectNothingLeaked();
}

TEST_P(RandomFaultTest, PowerCutsLoseNothingAcknowledged) {
  OpenAndFill();
  for (int round = 0; round < Rounds() && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    FaultyDisk::Fault fault = RandomFault();
    fault.lasting = round % 3 != 0;  // else the power fails only after an error and more work
    disk.Inject(fault);
    WorkAtOnce();
    Close();
    disk.LosePower();
    if (round % 2 == 0) {  // and again, while it recovers
      disk.Inject({.after = static_cast<int>(random() % 30), .lasting = true});
      CodeOf([&] { Open(); });
      Close();
      disk.LosePower();
    }
    Open();
    CheckAll();
    EXPECT_EQ(store->Check("ns", {}).changed, 0);
  }
  ExpectNothingLeaked();
}

std::string OperationName(const ::testing::TestParamInfo<Operation>& info) {
  const std::array names{"Any", "Create", "Write", "Sync", "Rename", "SyncDirectory"};
  return names.at(static_cast<std::size_t>(info.param));
}

INSTANTIATE_TEST_SUITE_P(At, RandomFaultTest,
                         ::testing::Values(Operation::kAny, Operation::kCreate, Operation::kWrite,
                                           Operation::kSync, Operation::kRename,
                                           Operation::kSyncDirectory),
                         OperationName);

TEST_F(StoreFaultTest, PowerCanFailAtEveryStepOfCreatingAStore) {
  bool struck = true;
  for (int step = 0; struck; ++step) {
    SCOPED_TRACE(step);
    disk.Inject({.after = step, .lasting = true});
    const bool acknowledged = !CodeOf([&] { Put(Open(), "main", RandomBytes(1, 70 * kKiB)); });
    Close();
    struck = disk.Heal();
    disk.LosePower();
    const auto found = Fetch(Open(), KeyOf("main"));
    EXPECT_TRUE(found ? found == RandomBytes(1, 70 * kKiB) : !acknowledged);
    EXPECT_TRUE(store->Stats().writable);
    Close();
    disk.LosePower();
    std::filesystem::remove_all(options.dir);
  }
}

TEST_F(StoreFaultTest, NotesRemovalsAndImportsAreDurableOnReturn) {
  Put(Open(), "main", "code");
  std::string archive;
  store->Export({.ns = "ns"}, [&](std::string_view bytes) { archive += bytes; });
  const auto lose_power = [&] {
    Close();
    disk.LosePower();
    Open();
  };
  for (int round = 0; round < 6; ++round) {
    store->SetNote("note", std::to_string(round));
    lose_power();
    EXPECT_EQ(store->Notes("")["note"], std::to_string(round));
    store->Purge({.ns = "ns"}, {});
    lose_power();
    EXPECT_FALSE(store->Describe(KeyOf("main")));
    ImportFrom(*store, archive);
    lose_power();
    EXPECT_TRUE(store->Describe(KeyOf("main")));
  }
}

TEST_F(StoreFaultTest, AFullDiskServesHitsEvenAfterARestart) {
  Put(Open(), "main", "code");
  disk.Inject({.operation = Operation::kWrite, .lasting = true, .no_space = true});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(CodeOf([&] { PutKv(*store, "key", "value"); }), Error::Code::kNoSpace);
    EXPECT_FALSE(store->Stats().writable);
    EXPECT_EQ(Add(*store, "main#new spelling").id, KeyOf("main").program);
    EXPECT_EQ(Fetch(*store, KeyOf("main")), "code");
    EXPECT_EQ(ListAll(*store, {.ns = "ns", .fingerprint = Add(*store, "main").fingerprint}).size(),
              1);
    Open();
  }
  disk.Heal();
  store->Maintain();
  EXPECT_TRUE(PutKv(*store, "key", "value"));
  EXPECT_TRUE(store->Stats().writable);
}

TEST_F(StoreFaultTest, CommitsShareASyncAndReadsDoNotWaitForIt) {
  constexpr int kWriters = 8;
  std::latch release(1);
  std::atomic<bool> hold = false;
  disk.BeforeSync([&](const std::string& path) {
    if (hold && path.ends_with(".log")) release.wait();
  });
  Put(Open(), "main", "code");
  const std::uint64_t before = disk.Syncs(".log");
  hold = true;
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (int i = 0; i < kWriters; ++i) {
    writers.emplace_back([&, i] { PutKv(*store, std::to_string(i), "value"); });
  }
  while (store->Stats().namespaces["ns"].entries <= kWriters) std::this_thread::yield();
  EXPECT_TRUE(store->GetIfHot(KeyOf("main")));
  EXPECT_TRUE(store->Describe(KeyOf("main")));
  release.count_down();
  writers.clear();
  EXPECT_LE(disk.Syncs(".log") - before, 2);
  Close();
}

}  // namespace
}  // namespace isocache::cache::testing
