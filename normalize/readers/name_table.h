#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "normalize/readers/text_cursor.h"

namespace isocache::normalize {

// Numbers the names in a text from 0, in order of first use. Those that a printer makes up,
// a prefix and a counter such as %12 or #loc12, are found without hashing.
class NameTable {
 public:
  NameTable(std::string_view prefix, std::size_t text_size)
      : prefix_(prefix), max_counter_(text_size / 8) {}

  std::uint32_t Add(std::string_view name) {
    const std::size_t counter = CounterOf(name);
    const bool counted = counter <= max_counter_;
    std::vector<std::uint32_t>& table = counted ? by_counter_ : by_term_;
    const std::size_t index = counted ? counter : others_.AddView(TermKind::kString, name);
    if (index >= table.size()) table.resize(index + index / 2 + 16);
    if (table[index] == 0) table[index] = ++size_;
    return table[index] - 1;
  }

 private:
  // Past max_counter_ for any other name, %012 included.
  std::size_t CounterOf(std::string_view name) const {
    const std::size_t none = max_counter_ + 1;
    const std::size_t first = prefix_.size();
    if (name.size() <= first || name.size() > first + 9) return none;
    if (name[first] == '0' && name.size() > first + 1) return none;
    for (std::size_t i = 0; i < first; ++i) {
      if (name[i] != prefix_[i]) return none;
    }
    std::size_t counter = 0;
    for (const char digit : name.substr(first)) {
      if (!IsDigit(digit)) return none;
      counter = counter * 10 + (digit - '0');
    }
    return counter;
  }

  std::string_view prefix_;
  std::size_t max_counter_;
  Terms others_;
  // Each holds a name's number plus one.
  std::vector<std::uint32_t> by_counter_;
  std::vector<std::uint32_t> by_term_;
  std::uint32_t size_ = 0;
};

}  // namespace isocache::normalize
