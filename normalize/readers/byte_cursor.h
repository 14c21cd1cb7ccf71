// The one bounds-checked cursor under the bytecode reader.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "normalize/normalize.h"

namespace isocache::normalize {

// Reads part of a file. Running off its end is a Refusal.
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
  [[gnu::always_inline]] std::size_t Count() {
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

}  // namespace isocache::normalize
