// From bytecode version 5, an operation's own attributes are a blob of fields without names.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "normalize/readers/bytecode_entries.h"

namespace isocache::normalize {

// Whether the tables are known to describe files with this producer string.
bool CoversProducer(std::string_view producer);

class BytecodeProperties {
 public:
  BytecodeProperties(Graph& graph, BytecodeFile& file, BytecodeEntries& entries);

  // The properties as a dictionary. `operation` indexes the file's operation names.
  TermId Get(const ByteCursor& in, std::uint64_t index, std::size_t operation);
  void CheckAllReached() const;

 private:
  struct Field {
    std::string_view name;
    std::uint64_t attribute = 0;
    std::string segments;  // in place of an attribute, if not empty
  };

  TermId Decode(std::string_view blob, const BytecodeFile::OperationName& operation);
  std::optional<std::vector<Field>> Fit(std::string_view layout, std::string_view blob) const;

  Terms& terms_;
  BytecodeFile& file_;
  BytecodeEntries& entries_;
  struct Use {
    std::size_t operation = 0;
    TermId properties = kNoTerm;
    bool reached = false;
  };
  std::vector<Use> last_uses_;                         // by blob
  std::unordered_map<std::uint64_t, TermId> decoded_;  // by blob and operation name
};

}  // namespace isocache::normalize
