#include "normalize/graph/terms.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <unordered_set>

namespace isocache::normalize {
namespace {

// Differs from run to run, so that no input can be made to collide in the table. Ids do not.
const std::uint64_t kTableSeed = std::chrono::steady_clock::now().time_since_epoch().count();

[[gnu::flatten]] std::uint32_t HashTerm(TermKind kind, std::string_view text,
                                        std::span<const TermId> children) {
  std::uint64_t hash =
      XXH3_64bits_withSeed(text.data(), text.size(), kTableSeed + static_cast<unsigned>(kind));
  if (!children.empty()) hash = XXH3_64bits_withSeed(children.data(), children.size_bytes(), hash);
  return static_cast<std::uint32_t>(hash);
}

}  // namespace

Terms::Terms() : terms_(1), slots_(256) {}

inline std::size_t Terms::Probe(std::uint32_t hash, TermKind kind, std::string_view text,
                                std::span<const TermId> children) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot slot = slots_[at];
    if (slot.id == kNoTerm) return at;
    if (slot.hash == hash && this->kind(slot.id) == kind && this->text(slot.id) == text &&
        std::ranges::equal(this->children(slot.id), children)) {
      return at;
    }
  }
}

TermId Terms::Intern(TermKind kind, std::string_view text, std::span<const TermId> children,
                     bool copy) {
  const std::uint32_t hash = HashTerm(kind, text, children);
  Slot& slot = slots_[Probe(hash, kind, text, children)];
  if (slot.id != kNoTerm) return slot.id;

  Term term{.text_size = static_cast<std::uint32_t>(text.size()),
            .child_count = static_cast<std::uint32_t>(children.size()),
            .kind = kind};
  if (!text.empty()) term.text = (copy ? Copy(text) : text).data();
  if (!children.empty()) {
    auto* kept = static_cast<TermId*>(arena_.allocate(children.size_bytes(), alignof(TermId)));
    std::ranges::copy(children, kept);
    term.children = kept;
    for (const TermId child : children) term.depth = std::max(term.depth, depth(child) + 1);
  }
  const TermId id = size();
  slot = {hash, id};
  terms_.push_back(term);
  if (terms_.size() * 2 > slots_.size()) Grow();
  return id;
}

void Terms::Grow() {
  std::vector<Slot> grown(slots_.size() * 2);
  const std::size_t mask = grown.size() - 1;
  for (const Slot slot : slots_) {
    if (slot.id == kNoTerm) continue;
    std::size_t at = slot.hash & mask;
    while (grown[at].id != kNoTerm) at = (at + 1) & mask;
    grown[at] = slot;
  }
  slots_ = std::move(grown);
}

std::string_view Terms::Copy(std::string_view text) {
  char* kept = Allocate(text.size());
  std::ranges::copy(text, kept);
  return {kept, text.size()};
}

TermId Terms::AddDictionary(std::span<Entry> entries) {
  std::ranges::sort(entries, {}, [this](const Entry& entry) { return text(entry.key); });
  scratch_.clear();
  for (const auto [key, value] : entries) {
    scratch_.push_back(key);
    scratch_.push_back(value);
  }
  return AddView(TermKind::kDictionary, {}, scratch_);
}

std::size_t Terms::FindRepeatedKey(std::span<const Entry> entries) {
  if (entries.size() <= 32) {
    for (std::size_t i = 1; i < entries.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        if (entries[i].key == entries[j].key) return i;
      }
    }
    return entries.size();
  }
  std::unordered_set<TermId> seen;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!seen.insert(entries[i].key).second) return i;
  }
  return entries.size();
}

TermId Terms::Find(TermKind kind, std::string_view text) const {
  return slots_[Probe(HashTerm(kind, text, {}), kind, text, {})].id;
}

TermId Terms::Lookup(TermId dictionary, std::string_view key) const {
  if (kind(dictionary) != TermKind::kDictionary) return kNoTerm;
  const auto items = children(dictionary);
  std::size_t low = 0;
  std::size_t high = items.size() / 2;
  while (low < high) {
    const std::size_t middle = (low + high) / 2;
    const int order = text(items[2 * middle]).compare(key);
    if (order == 0) return items[2 * middle + 1];
    if (order < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return kNoTerm;
}

void Terms::Relabel(TermId id, std::string_view position) {
  terms_[id] = {.text = Copy(position).data(),
                .text_size = static_cast<std::uint32_t>(position.size()),
                .kind = TermKind::kPosition};
}

}  // namespace isocache::normalize
