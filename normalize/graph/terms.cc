#include "normalize/graph/terms.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <chrono>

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

inline bool Terms::Is(TermId id, TermKind kind, std::string_view text,
                      std::span<const TermId> children) const {
  return this->kind(id) == kind && this->text(id) == text &&
         std::ranges::equal(this->children(id), children);
}

inline std::size_t Terms::Probe(std::uint32_t hash, TermKind kind, std::string_view text,
                                std::span<const TermId> children) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot slot = slots_[at];
    if (slot.id == kNoTerm) return at;
    if (slot.hash == hash && Is(slot.id, kind, text, children)) return at;
  }
}

TermId Terms::Intern(TermKind kind, std::string_view text, std::span<const TermId> children,
                     bool copy) {
  // Most children have one parent. Keeping it beside the child, which was just used, spares it a
  // place in the table, where each look-up of a large program misses the processor's cache.
  if (!children.empty()) {
    const TermId newest = std::ranges::max(children);
    const TermId parent = terms_[newest].first_parent;
    if (parent == kNoTerm) {
      terms_[newest].first_parent = size();
      return Append(kind, text, children, copy);
    }
    if (Is(parent, kind, text, children)) return parent;
  }
  const std::uint32_t hash = HashTerm(kind, text, children);
  Slot& slot = slots_[Probe(hash, kind, text, children)];
  if (slot.id != kNoTerm) return slot.id;
  const TermId id = Append(kind, text, children, copy);
  slot = {hash, id};
  if (++slots_used_ * 2 > slots_.size()) Grow();
  return id;
}

TermId Terms::Append(TermKind kind, std::string_view text, std::span<const TermId> children,
                     bool copy) {
  Term term{.text_size = static_cast<std::uint32_t>(text.size()),
            .child_count = static_cast<std::uint32_t>(children.size()),
            .kind = kind};
  if (!text.empty()) term.text = (copy ? Copy(text) : text).data();
  if (!children.empty()) {
    auto* kept = static_cast<TermId*>(arena_.allocate(children.size_bytes(), alignof(TermId)));
    std::copy_n(children.data(), children.size(), kept);
    term.children = kept;
    int deepest = 0;
    for (const TermId child : children) deepest = std::max(deepest, depth(child));
    term.depth = std::min(deepest + 1, UINT16_MAX);
  }
  terms_.push_back(term);
  return size() - 1;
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
  std::copy_n(text.data(), text.size(), kept);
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
  Term& term = terms_[id];
  term.text = Copy(position).data();
  term.text_size = position.size();
  term.kind = TermKind::kPosition;
}

}  // namespace isocache::normalize
