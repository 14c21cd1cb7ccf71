// The container of MLIR bytecode, versions 0 to 6: its sections and the tables in them.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "normalize/graph/graph.h"

namespace isocache::normalize {

// The one bounds-checked cursor over part of a file. Running off its end is a Refusal.
class ByteCursor {
 public:
  ByteCursor(std::string_view file, std::string_view part) : file_(file.data()), rest_(part) {}

  bool AtEnd() const { return rest_.empty(); }
  std::size_t offset() const { return rest_.data() - file_; }
  std::string_view rest() const { return rest_; }

  [[gnu::always_inline]] std::string_view Bytes(std::uint64_t count) {
    if (count > rest_.size()) FailTruncated(count);
    const std::string_view bytes(rest_.data(), count);
    rest_.remove_prefix(count);
    return bytes;
  }
  [[gnu::always_inline]] std::uint8_t Byte() { return Bytes(1)[0]; }
  [[gnu::always_inline]] std::uint64_t Number() {
    const std::uint8_t first = Byte();
    if ((first & 1) != 0) return first >> 1;
    return (first & 2) != 0 ? Byte() << 6 | first >> 2 : LongNumber(first);
  }
  std::int64_t Signed() {
    const std::uint64_t zigzag = Number();
    return static_cast<std::int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1)));
  }
  struct Flagged {
    std::uint64_t number;
    bool flag;
  };
  Flagged NumberAndFlag() {
    const std::uint64_t both = Number();
    return {both >> 1, (both & 1) != 0};
  }
  // A count of things that take a byte or more each, so that it is safe to allocate for.
  std::size_t Count() {
    const std::uint64_t count = Number();
    if (count > rest_.size()) FailTruncated(count);
    return count;
  }
  std::string_view Blob() { return Bytes(Number()); }
  std::size_t CheckIndex(std::uint64_t index, std::size_t size, const char* table) const {
    if (index >= size) FailIndex(index, size, table);
    return index;
  }
  void Align(std::uint64_t alignment);

  struct Section {
    unsigned id;
    std::string_view payload;
  };
  Section ReadSection();
  void ExpectEnd(const char* what) const;

  [[noreturn]] void Fail(const std::string& cause,
                         Refusal::Kind kind = Refusal::Kind::kMalformed) const;

 private:
  std::uint64_t LongNumber(std::uint8_t first);
  [[noreturn]] void FailTruncated(std::uint64_t wanted) const;
  [[noreturn]] void FailIndex(std::uint64_t index, std::size_t size, const char* table) const;

  const char* file_;
  std::string_view rest_;
};

class BytecodeFile {
 public:
  // Adds the file's resources and dialect versions to the graph, as its data.
  explicit BytecodeFile(Graph& graph);

  ByteCursor Cursor(std::string_view part) const { return {graph_.source, part}; }

  // These record that the string was reached.
  std::string_view String(const ByteCursor& in, std::uint64_t index);
  TermId StringTerm(const ByteCursor& in, std::uint64_t index);
  bool AllStringsReached() const;

  struct OperationName {
    TermId name;
    std::string_view dialect;
    bool registered;
  };
  struct Entry {
    std::string_view bytes;
    std::uint32_t dialect;
    bool custom;  // in its dialect's encoding, and not as text
  };

  std::uint64_t version = 0;
  std::string_view producer;
  std::vector<std::string_view> dialects;
  std::vector<OperationName> operation_names;
  std::vector<Entry> entries;  // attributes, then types
  std::size_t attribute_count = 0;
  std::vector<std::string_view> properties;
  std::vector<TermId> resource_keys;  // by handle
  std::string_view operations;

 private:
  struct StringEntry {
    std::string_view text;
    TermId term = kNoTerm;
    bool reached = false;
  };

  void ReadStrings(ByteCursor in);
  void ReadDialects(ByteCursor in);
  void ReadEntries(ByteCursor offsets, ByteCursor data);
  void ReadResources(ByteCursor index, ByteCursor data);
  void ReadResourceGroup(TermId owner, bool has_handles, ByteCursor& index, ByteCursor& data);

  Graph& graph_;
  std::vector<StringEntry> strings_;
  std::vector<TermId> data_;
};

}  // namespace isocache::normalize
