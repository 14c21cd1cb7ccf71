// Attributes, types and names as one interned DAG: equal terms have equal ids.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

namespace isocache::normalize {

using TermId = std::uint32_t;
inline constexpr TermId kNoTerm = 0;

// The numbers are part of the canonical form.
enum class TermKind : std::uint8_t {
  kNone = 0,
  kSyntax = 1,      // tokens, with a kChildHole where each child goes
  kOpaque = 2,      // the same, from a grammar that is not known: any word in it may be a name
  kString = 3,      // decoded bytes
  kData = 4,        // a constant's bytes, or its hex digits
  kLiteral = 5,     // a constant's numbers, without spacing
  kDigest = 6,      // the SHA-256 of a long kLiteral
  kDense = 7,       // packed elements; the child is their tensor type
  kList = 8,        //
  kDictionary = 9,  // key, value, key, value, sorted by key
  kSymbol = 10,     // @name
  kMesh = 11,       // a name known to be a mesh's
  kAxis = 12,       // a name known to be a mesh axis's
  kPosition = 13,   // what stands for a dropped mesh or axis name
  kCallee = 14,     // stands for the operation's next callee
  kKernel = 15,     // the SHA-256 of an embedded kernel's canonical form
};

// Marks in the text of a kSyntax term. Readers refuse these bytes outside strings.
inline constexpr char kChildHole = '\1';
inline constexpr char kOperandHole = '\2';
inline constexpr char kBinderHole = '\3';  // an operand slot that also defines a region's argument
inline constexpr char kSuccessorHole = '\4';
inline constexpr char kRegionHole = '\5';

// A child's id is always below its parent's, so a loop over ids visits children first. Views
// and spans stay valid as long as the table does.
class Terms {
 public:
  Terms();

  // Add copies the text. AddView keeps the view, which must outlive the table.
  TermId Add(TermKind kind, std::string_view text, std::span<const TermId> children = {}) {
    return Intern(kind, text, children, true);
  }
  TermId AddView(TermKind kind, std::string_view text, std::span<const TermId> children = {}) {
    return Intern(kind, text, children, false);
  }
  TermId AddList(std::span<const TermId> items) { return AddView(TermKind::kList, {}, items); }

  struct Entry {
    TermId key;
    TermId value;
  };
  // Sorts the entries, whose keys must differ.
  TermId AddDictionary(std::span<Entry> entries);

  // The childless term with this text, or kNoTerm.
  TermId Find(TermKind kind, std::string_view text) const;
  // The value under this key, or kNoTerm, also when `dictionary` is something else.
  TermId Lookup(TermId dictionary, std::string_view key) const;

  // Turns a leaf into a kPosition wherever it is used.
  void Relabel(TermId id, std::string_view position);
  char* Allocate(std::size_t size) { return static_cast<char*>(arena_.allocate(size + 1, 1)); }

  TermKind kind(TermId id) const { return terms_[id].kind; }
  std::string_view text(TermId id) const { return {terms_[id].text, terms_[id].text_size}; }
  std::span<const TermId> children(TermId id) const {
    return {terms_[id].children, terms_[id].child_count};
  }
  int depth(TermId id) const { return terms_[id].depth; }
  TermId size() const { return static_cast<TermId>(terms_.size()); }

 private:
  struct Term {
    const char* text = "";
    const TermId* children = nullptr;
    std::uint32_t text_size = 0;
    std::uint32_t child_count = 0;
    TermId first_parent = kNoTerm;  // of those whose newest child it is
    std::uint16_t depth = 0;        // stops at the most that it can hold
    TermKind kind = TermKind::kNone;
  };
  struct Slot {
    std::uint32_t hash = 0;
    TermId id = kNoTerm;
  };

  TermId Intern(TermKind kind, std::string_view text, std::span<const TermId> children, bool copy);
  TermId Append(TermKind kind, std::string_view text, std::span<const TermId> children, bool copy);
  bool Is(TermId id, TermKind kind, std::string_view text, std::span<const TermId> children) const;
  std::size_t Probe(std::uint32_t hash, TermKind kind, std::string_view text,
                    std::span<const TermId> children) const;
  std::string_view Copy(std::string_view text);
  void Grow();

  std::pmr::monotonic_buffer_resource arena_;
  std::vector<Term> terms_;
  std::vector<Slot> slots_;
  std::size_t slots_used_ = 0;
  std::vector<TermId> scratch_;
};

}  // namespace isocache::normalize
