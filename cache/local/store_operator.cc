// Looking through the store: to explain misses, and to list, purge and check.
#include "cache/local/local_store.h"

namespace isocache::cache {
namespace {

constexpr std::size_t kPurgedPerTransaction = 128;
// A program with more targets than this gives the newest of those that come first.
constexpr std::size_t kMostTargetsSorted = 256;

}  // namespace

std::vector<Entry> LocalStore::EntriesOf(const std::string& ns, const Digest& program,
                                         std::size_t limit) {
  std::vector<EntryRow> rows;
  for (const Index::Row& stored :
       catalog_.index().Scan(keys::Entries(ns, program), std::max(limit, kMostTargetsSorted))) {
    auto row = DecodeRow<EntryRow>(stored.value);
    if (!IsExpired(row.stored_ms)) rows.push_back(std::move(row));
  }
  std::ranges::sort(rows, std::greater(), &EntryRow::serial);
  std::vector<Entry> entries;
  for (EntryRow& row : rows) {
    if (entries.size() < limit) entries.push_back(std::move(row.entry));
  }
  return entries;
}

std::optional<Eviction> LocalStore::FindEviction(const EntryKey& key) {
  if (auto record = catalog_.Read<EvictionRow>(keys::Eviction(key))) return record->eviction;
  // An entry that has expired is gone for its readers before it is removed.
  const auto row = options_.max_age ? catalog_.Read<EntryRow>(keys::Entry(key)) : std::nullopt;
  if (!row || !IsExpired(row->stored_ms)) return std::nullopt;
  return Eviction{row->stored_ms + (options_.max_age->count() * 1000), "age"};
}

void LocalStore::TryCountHits() {
  try {
    catalog_.CountHits();
  } catch (const Error& error) {
    options_.warn(std::string("recent hits are not counted: ") + error.what());
  }
}

std::vector<ListedEntry> LocalStore::MostValuable(const std::string& ns, std::size_t limit) {
  TryCountHits();
  // Queued entries are ranked apart from the others, so the top of each group is read.
  std::vector<Index::Row> ranks;
  for (const char queued : {'\0', '\1'}) {
    for (Index::Row& row :
         catalog_.index().ScanBackwards(keys::NamespaceRanks(ns) + queued, limit)) {
      row.key.erase(0, keys::NamespaceRanks(ns).size() + 1);
      ranks.push_back(std::move(row));
    }
  }
  std::ranges::sort(ranks, std::greater(), &Index::Row::key);
  std::vector<ListedEntry> listed;
  for (const Index::Row& rank : ranks) {
    if (listed.size() == limit) break;
    const auto usage = catalog_.Read<UsageRow>(keys::Usage(keys::LastNumber(rank.key)));
    if (auto row = usage ? ReadEntry(usage->key) : std::nullopt) {
      listed.push_back({std::move(row->entry), usage->hits, usage->stored_bytes});
    }
  }
  return listed;
}

void LocalStore::ForEachCandidate(const Filter& filter,
                                  const std::function<void(const EntryRow&)>& each) {
  Index& index = catalog_.index();
  const auto decode = [&](const Index::Row& row) { each(DecodeRow<EntryRow>(row.value)); };
  // Entries with keys of their own have no program, and a fingerprint of zeros.
  if (!filter.fingerprint || *filter.fingerprint == Fingerprint{}) {
    index.ForEach(keys::Entries(filter.ns), decode);
    return;
  }
  index.ForEach(keys::Fingerprints(filter.ns, *filter.fingerprint), [&](const Index::Row& row) {
    index.ForEach(keys::Entries(filter.ns, keys::LastDigest(row.key)), decode);
  });
}

void LocalStore::List(const Filter& filter, const std::function<void(const ListedEntry&)>& each) {
  TryCountHits();
  ForEachCandidate(filter, [&](const EntryRow& row) {
    if (!filter.Matches(row.entry) || IsExpired(row.stored_ms)) return;
    const auto usage = catalog_.Read<UsageRow>(keys::Usage(row.serial));
    if (usage) each({row.entry, usage->hits, usage->stored_bytes});
  });
}

Progress LocalStore::Purge(const Filter& filter, const OnProgress& progress) {
  Progress tally;
  std::vector<EntryKey> matched;
  const auto remove_matched = [&](Durability durability) {
    catalog_.Change(durability, [&](Transaction& transaction) {
      for (const EntryKey& key : std::exchange(matched, {})) {
        const auto row = transaction.Read<EntryRow>(keys::Entry(key));
        if (!row || !filter.Matches(row->entry)) continue;
        transaction.RemoveEntry(*row, "purged");
        ++tally.changed;
        tally.bytes += row->entry.size;
      }
    });
  };
  ForEachCandidate(filter, [&](const EntryRow& row) {
    ++tally.seen;
    if (filter.Matches(row.entry)) matched.push_back(row.entry.key);
    if (matched.size() == kPurgedPerTransaction) remove_matched(Durability::kLazy);
    if (progress) progress(tally);
  });
  remove_matched(Durability::kLazy);

  // Who purges a namespace or a program wants its text gone too, compiled or not.
  if (filter.target.empty() && !filter.writer && !filter.created_before_ms) {
    catalog_.index().ForEach(keys::WaitingPrograms(filter.ns), [&](const Index::Row& waiting) {
      const Digest id = keys::LastDigest(waiting.value);
      catalog_.Change(Durability::kLazy, [&](Transaction& transaction) {
        const auto program = transaction.Read<ProgramRow>(keys::Program(filter.ns, id));
        if (program && program->entries == 0 &&
            filter.fingerprint.value_or(program->fingerprint) == program->fingerprint) {
          transaction.RemoveProgram(filter.ns, id, "purged");
        }
      });
      if (progress) progress(tally);
    });
  }
  remove_matched(Durability::kSynced);
  return tally;
}

Progress LocalStore::Check(const std::string& ns, const OnProgress& progress) {
  Progress tally;
  const auto verify = [&](const Digest& checksum) {
    return [&tally, &progress, checksum](const OpenBody& body) {
      body.Verify(checksum, [&](std::string_view bytes) {
        tally.bytes += bytes.size();
        if (progress) progress(tally);
      });
    };
  };
  // What was evicted meanwhile cannot be read either, but is no finding.
  const auto was_damaged = [&](const EntryKey& key) {
    const auto eviction = FindEviction(key);
    return eviction ? eviction->reason == "corrupt" : !catalog_.index().writable();
  };
  catalog_.index().ForEach(keys::Programs(ns), [&](const Index::Row& row) {
    const auto program = DecodeRow<ProgramRow>(row.value);
    const std::uint64_t corruptions = catalog_.corruptions();
    if ((!WithProgramBody(ns, program, program.id, verify(program.id)) ||
         !WithProgramBody(ns, program, program.original, verify(program.original))) &&
        catalog_.corruptions() > corruptions) {
      tally.seen += program.entries;
      tally.changed += program.entries;
    }
  });
  ForEachCandidate({.ns = ns}, [&](const EntryRow& row) {
    ++tally.seen;
    if (!WithExecutable(row, verify(row.entry.checksum)) && was_damaged(row.entry.key)) {
      ++tally.changed;
    }
    if (progress) progress(tally);
  });
  // Fails if the damage could not be removed.
  if (tally.changed > 0) catalog_.Change(Durability::kSynced, [](Transaction&) {});
  return tally;
}

}  // namespace isocache::cache
