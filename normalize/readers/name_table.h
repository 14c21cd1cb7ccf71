#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "normalize/graph/characters.h"
#include "normalize/graph/terms.h"

namespace isocache::normalize {

// Numbers the names in a text from 0, in order of first use. Those that a printer makes up,
// a stem and a counter such as %12 or #loc12, are found without hashing.
class NameTable {
 public:
  explicit NameTable(std::size_t text_size) : max_counter_(text_size / 32) {}

  [[gnu::flatten]] std::uint32_t Add(std::string_view name) {
    const auto [stem, counter] = Split(name);
    const bool counted = counter <= max_counter_;
    const std::size_t index = counted ? counter : Hashed(name);
    std::vector<std::uint32_t>& table = counted ? by_counter_[stem] : by_term_;
    if (index >= table.size()) Extend(table, index);
    if (table[index] == 0) table[index] = ++size_;
    return table[index] - 1;
  }

 private:
  static constexpr std::string_view kStems[] = {"%", "#loc", "%cst_", "%arg", "%c_"};
  static constexpr std::size_t kNoCounter = SIZE_MAX;

  static std::pair<std::size_t, std::size_t> Split(std::string_view name) {
#pragma GCC unroll 5
    for (std::size_t stem = 0; stem < std::size(kStems); ++stem) {
      const std::size_t size = kStems[stem].size();
      if (name.size() > size && IsDigit(name[size]) && name.starts_with(kStems[stem])) {
        return {stem, Counter(name.substr(size))};
      }
    }
    return {0, kNoCounter};
  }
  static std::size_t Counter(std::string_view digits) {
    if (digits.size() > 9 || (digits[0] == '0' && digits.size() > 1)) return kNoCounter;  // %012
    std::size_t counter = 0;
    for (const char digit : digits) {
      if (!IsDigit(digit)) return kNoCounter;
      counter = counter * 10 + (digit - '0');
    }
    return counter;
  }
  [[gnu::noinline]] TermId Hashed(std::string_view name) {
    return others_.AddView(TermKind::kString, name);
  }
  [[gnu::noinline]] static void Extend(std::vector<std::uint32_t>& table, std::size_t index) {
    table.resize(index + index / 2 + 16);
  }

  std::size_t max_counter_;
  Terms others_;
  // Each holds a name's number plus one.
  std::array<std::vector<std::uint32_t>, std::size(kStems)> by_counter_;
  std::vector<std::uint32_t> by_term_;
  std::uint32_t size_ = 0;
};

}  // namespace isocache::normalize
