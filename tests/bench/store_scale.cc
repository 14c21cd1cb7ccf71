// What puts, gets and start-up cost in a full store, with few entries and with many.
// Usage: store_scale FOLDER [FEW MANY]. Filling takes minutes, so the stores stay in FOLDER for the
// next run. A million entries take 4 GB.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <thread>

#include "tests/cache/store_support.h"

namespace {

using namespace isocache::cache;
using namespace isocache::cache::testing;

constexpr std::size_t kExecutableBytes = 1024;
constexpr int kRounds = 10;
constexpr int kPerRound = 1500;

double Seconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9);
}

std::string ProgramText(std::uint64_t number) { return std::to_string(number) + " program"; }

struct Cost {
  std::vector<double> seconds;
  double cpu_seconds = 0;  // of the whole process, so with compactions

  void Measure(const std::function<void()>& operation) {
    const double cpu = Seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < kPerRound; ++i) {
      const double start = Seconds(CLOCK_MONOTONIC);
      operation();
      seconds.push_back(Seconds(CLOCK_MONOTONIC) - start);
    }
    // Background work that is still running belongs to this round, not to the next.
    for (double last = 0; Seconds(CLOCK_PROCESS_CPUTIME_ID) - last > 0.002;) {
      last = Seconds(CLOCK_PROCESS_CPUTIME_ID);
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    cpu_seconds += Seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
  }
  double MedianMicros() {
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 2] * 1e6;
  }
  double CpuMicros() const { return cpu_seconds / static_cast<double>(seconds.size()) * 1e6; }
};

// Every entry has a program and a spelling of its own.
struct FullStore : TestStore {
  FullStore(const std::filesystem::path& folder, std::uint64_t entries) {
    Open();
    for (int i = 0; i < 100; ++i) PutNext();
    // With the allowance for RocksDB's files, this is a little more than that many entries need.
    options.max_bytes = store->Stats().namespaces["ns"].bytes * entries / 100 * 152 / 100;
    options.dir = folder / std::to_string(entries);
    Open();
    std::array<std::jthread, 8> fillers;  // so that they share syncs
    for (std::jthread& filler : fillers) {
      filler = std::jthread([this] {
        while (store->Stats().evictions["size"] < 1000) {
          for (int i = 0; i < 50; ++i) PutNext();
        }
      });
    }
  }

  void PutNext() {
    const std::uint64_t number = next++;
    Put(*store, ProgramText(number), RandomBytes(number, kExecutableBytes),
        {.compile_ms = 500 + (number * 7919 % 1000)});
  }

  // As the daemon does it: the spelling, then the entry.
  void Lookup(const std::pair<SpellingKey, EntryKey>& wanted, bool hot) {
    const auto id =
        hot ? store->FindSpellingIfHot(wanted.first) : store->FindSpelling(wanted.first);
    const auto hit = hot ? store->GetIfHot(wanted.second) : store->Get(wanted.second);
    if (!id || !hit) throw std::runtime_error("a stored entry was not found");
  }

  // Uniformly from the whole store, which is the worst case for its caches.
  void SampleKeys() {
    std::vector<std::pair<Digest, Digest>> all;
    store->List({.ns = "ns"}, [&](const ListedEntry& listed) {
      all.emplace_back(listed.entry.spelling, listed.entry.key.program);
    });
    std::mt19937_64 random(1);
    for (int i = 0; i < kRounds * kPerRound; ++i) {
      const auto& [spelling, program] = all[random() % all.size()];
      sample.push_back({{"ns", "structural", spelling}, {"ns", program, Sha256::Of("cpu")}});
    }
  }

  std::atomic<std::uint64_t> next = std::time(nullptr) * 1'000'000;  // past any earlier run's
  std::vector<std::pair<SpellingKey, EntryKey>> sample;
  std::size_t cursor = 0;
};

// The two stores take turns, so that noise falls on both.
void Compare(const char* name, FullStore& few, FullStore& many,
             const std::function<void(FullStore&)>& operation) {
  Cost with_few;
  Cost with_many;
  for (int round = 0; round < kRounds; ++round) {
    with_few.Measure([&] { operation(few); });
    with_many.Measure([&] { operation(many); });
  }
  std::printf("%-20s median %7.2f us, %7.2f us: x%.2f   mean CPU %7.2f us, %7.2f us: x%.2f\n", name,
              with_few.MedianMicros(), with_many.MedianMicros(),
              with_many.MedianMicros() / with_few.MedianMicros(), with_few.CpuMicros(),
              with_many.CpuMicros(), with_many.CpuMicros() / with_few.CpuMicros());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 4) {
    std::fputs("usage: store_scale FOLDER [FEW MANY]\n", stderr);
    return 2;
  }
  FullStore few(argv[1], argc > 2 ? std::stoull(argv[2]) : 10'000);
  FullStore many(argv[1], argc > 2 ? std::stoull(argv[3]) : 1'000'000);
  Compare("put, evicting", few, many, [](FullStore& full) { full.PutNext(); });

  for (FullStore* full : {&few, &many}) {
    StoreStats stats = full->store->Stats();
    const double used = static_cast<double>(DiskUsage(full->options.dir));
    full->Close();
    full->options.memory_bytes = 0;
    const double start = Seconds(CLOCK_MONOTONIC);
    full->Open();
    std::printf("%ju entries: cap %ju MiB, %.0f%% used, RocksDB memory %ju MiB, start-up %.3f s\n",
                stats.namespaces["ns"].entries, full->options.max_bytes / kMiB,
                100 * used / static_cast<double>(full->options.max_bytes),
                stats.rocksdb_memory_bytes / kMiB, Seconds(CLOCK_MONOTONIC) - start);
    full->Close();
    full->options.max_bytes += full->options.max_bytes / 50;  // the sample must not be evicted
    full->Open();
    full->SampleKeys();
  }
  const auto lookups = [](bool hot) {
    return [hot](FullStore& full) {
      full.Lookup(full.sample[full.cursor++ % full.sample.size()], hot);
    };
  };
  Compare("get, not in memory", few, many, lookups(false));

  for (FullStore* full : {&few, &many}) {
    full->options.memory_bytes = StoreOptions().memory_bytes;
    full->Open();
    full->sample.resize(1000);
    for (const auto& wanted : full->sample) full->Lookup(wanted, false);
  }
  Compare("get, hot", few, many, lookups(true));
}
