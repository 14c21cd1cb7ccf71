// Classes of characters, the same in every locale.
#pragma once

#include <array>
#include <string_view>

namespace isocache::normalize {

inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }
inline bool IsLetter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }
inline bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }
inline int HexValue(char c) {
  return IsDigit(c) ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -1;
}

inline constexpr auto kWordCharacters = [] {
  std::array<bool, 256> table{};
  for (int c = 0; c < 128; ++c) {
    table[c] = (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' ||
               c == '$' || c == '.';
  }
  return table;
}();
inline bool IsWordCharacter(char c) { return kWordCharacters[static_cast<unsigned char>(c)]; }
inline constexpr auto kNameCharacters = [] {
  auto table = kWordCharacters;
  table['-'] = true;
  return table;
}();
inline bool IsNameCharacter(char c) { return kNameCharacters[static_cast<unsigned char>(c)]; }
inline bool IsNumberCharacter(char c) { return IsNameCharacter(c) || c == '+'; }

inline bool HasDot(std::string_view word) {
  for (const char c : word) {
    if (c == '.') return true;
  }
  return false;
}

}  // namespace isocache::normalize
