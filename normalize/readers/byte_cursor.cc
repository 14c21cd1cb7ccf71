#include "normalize/readers/byte_cursor.h"

#include <bit>

#include "normalize/graph/messages.h"

namespace isocache::normalize {

std::uint64_t ByteCursor::LongNumber(std::uint8_t first) {
  const int extra = std::countr_zero(first);
  std::uint64_t number = 0;
  int shift = 0;
  for (const char byte : Bytes(extra)) {
    number |= std::uint64_t{static_cast<std::uint8_t>(byte)} << shift;
    shift += 8;
  }
  return extra == 8 ? number : number << (7 - extra) | first >> (extra + 1);
}

void ByteCursor::Align(std::uint64_t alignment) {
  if (!std::has_single_bit(alignment)) {
    Fail("alignment " + std::to_string(alignment) + " is not a power of two");
  }
  while (offset() % alignment != 0) {
    if (Byte() != 0xCB) Fail("expected padding");
  }
}

ByteCursor::Section ByteCursor::ReadSection() {
  const std::uint8_t id = Byte();
  const std::uint64_t size = Number();
  if ((id & 0x80) != 0) Align(Number());
  return {id & 0x7FU, Bytes(size)};
}

void ByteCursor::ExpectEnd(const char* what) const {
  if (!AtEnd()) Fail(std::to_string(rest_.size()) + " stray byte(s) after " + what);
}

void ByteCursor::Fail(const std::string& cause, Refusal::Kind kind) const {
  throw Refusal(kind, PlaceInBytes(offset()) + cause);
}

void ByteCursor::FailTruncated(std::uint64_t wanted) const {
  Fail("truncated: expected " + std::to_string(wanted) + " more byte(s), found " +
       std::to_string(rest_.size()));
}

void ByteCursor::FailIndex(std::uint64_t index, std::size_t size, const char* table) const {
  Fail(std::string("undefined ") + table + " " + std::to_string(index) + " (there are " +
       std::to_string(size) + ")");
}

}  // namespace isocache::normalize
