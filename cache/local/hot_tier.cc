#include "cache/local/hot_tier.h"

namespace isocache::cache {
namespace {

constexpr std::size_t kMostFiles = 256;
constexpr std::uint64_t kBytesPerSpelling = 320;

// With the nodes, control blocks and allocator headers around it.
std::uint64_t MemoryOf(const HotEntry& hot) {
  const Entry& entry = *hot.entry;
  std::uint64_t bytes = 768 + entry.name.size() + entry.writer.size();
  for (const auto& [name, value] : entry.target) bytes += 128 + name.size() + value.size();
  return bytes + (hot.body.bytes ? hot.body.bytes->capacity() : 0);
}

}  // namespace

std::size_t HotTier::SpellingHash::operator()(const SpellingKey& key) const {
  std::size_t word = 0;
  std::memcpy(&word, key.spelling.data(), sizeof word);
  return word ^ std::hash<std::string>{}(key.ns);
}

bool HotTier::SpellingEqual::operator()(const SpellingKey& a, const SpellingKey& b) const {
  return a.spelling == b.spelling && a.ns == b.ns && a.level == b.level;
}

HotTier::HotTier(std::uint64_t memory_bytes)
    : largest_body_(memory_bytes / 4),
      most_bytes_(memory_bytes - (memory_bytes / 8)),
      most_spellings_(memory_bytes / 8 / kBytesPerSpelling) {}

std::optional<HotEntry> HotTier::Find(const EntryKey& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = entry_at_.find(key);
  if (found == entry_at_.end()) return std::nullopt;
  const auto entry = found->second;
  ListOf(*entry).splice(ListOf(*entry).begin(), ListOf(*entry), entry);
  ++hits_[entry->serial];
  return *entry;
}

HotTier::Version HotTier::VersionOf(const EntryKey& key) {
  const std::scoped_lock lock(mutex_);
  return Slot(EntryKeyHash{}(key));
}

void HotTier::Unlink(Entries::iterator entry, Entries& to_free) {
  bytes_ -= MemoryOf(*entry);
  entry_at_.erase(entry->entry->key);
  to_free.splice(to_free.end(), ListOf(*entry), entry);
}

void HotTier::Insert(HotEntry entry, Version version) {
  const std::uint64_t bytes = MemoryOf(entry);
  if (bytes > most_bytes_) return;
  Entries to_free;
  const std::scoped_lock lock(mutex_);
  const EntryKey& key = entry.entry->key;
  if (Slot(EntryKeyHash{}(key)) != version) return;
  if (const auto old = entry_at_.find(key); old != entry_at_.end()) Unlink(old->second, to_free);
  if (entry.body.file && files_.size() >= kMostFiles) Unlink(std::prev(files_.end()), to_free);
  while (bytes_ + bytes > most_bytes_) {
    Unlink(std::prev(in_memory_.empty() ? files_.end() : in_memory_.end()), to_free);
  }
  Entries& list = ListOf(entry);
  list.push_front(std::move(entry));
  entry_at_.emplace(key, list.begin());
  bytes_ += bytes;
}

void HotTier::Erase(const EntryKey& key) {
  Entries to_free;
  const std::scoped_lock lock(mutex_);
  ++Slot(EntryKeyHash{}(key));
  if (const auto old = entry_at_.find(key); old != entry_at_.end()) Unlink(old->second, to_free);
}

std::optional<Digest> HotTier::Find(const SpellingKey& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = spelling_at_.find(key);
  if (found == spelling_at_.end()) return std::nullopt;
  spellings_.splice(spellings_.begin(), spellings_, found->second);
  return found->second->second;
}

HotTier::Version HotTier::VersionOf(const SpellingKey& key) {
  const std::scoped_lock lock(mutex_);
  return Slot(SpellingHash{}(key));
}

void HotTier::Insert(const SpellingKey& key, const Digest& program, Version version) {
  const std::scoped_lock lock(mutex_);
  if (Slot(SpellingHash{}(key)) != version || spelling_at_.contains(key)) return;
  spellings_.emplace_front(key, program);
  spelling_at_.emplace(key, spellings_.begin());
  if (spellings_.size() > most_spellings_) {
    spelling_at_.erase(spellings_.back().first);
    spellings_.pop_back();
  }
}

void HotTier::Erase(const SpellingKey& key) {
  const std::scoped_lock lock(mutex_);
  ++Slot(SpellingHash{}(key));
  if (const auto node = spelling_at_.extract(key)) spellings_.erase(node.mapped());
}

void HotTier::EraseFilesWith(const Digest& checksum) {
  Entries to_free;
  const std::scoped_lock lock(mutex_);
  for (auto next = files_.begin(); next != files_.end();) {
    const auto entry = next++;
    if (entry->entry->checksum == checksum) Unlink(entry, to_free);
  }
}

void HotTier::Clear() {
  Entries to_free;
  const std::scoped_lock lock(mutex_);
  for (Version& version : versions_) ++version;
  to_free.splice(to_free.end(), in_memory_);
  to_free.splice(to_free.end(), files_);
  bytes_ = 0;
  entry_at_.clear();
  spellings_.clear();
  spelling_at_.clear();
  hits_.clear();
}

void HotTier::CountHit(Serial serial) {
  const std::scoped_lock lock(mutex_);
  ++hits_[serial];
}

std::size_t HotTier::UncountedEntries() {
  const std::scoped_lock lock(mutex_);
  return hits_.size();
}

HotTier::Hits HotTier::TakeHits() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(hits_, {});
}

}  // namespace isocache::cache
