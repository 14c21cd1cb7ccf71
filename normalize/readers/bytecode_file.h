// The container of MLIR bytecode, versions 0 to 6: its sections and the tables in them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "normalize/graph/graph.h"
#include "normalize/readers/byte_cursor.h"

namespace isocache::normalize {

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
