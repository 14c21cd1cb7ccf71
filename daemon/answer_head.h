// The status line and headers of an answer, written in place: a hit has twelve.
#pragma once

#include <charconv>
#include <string>

#include "client/wire/wire.h"

namespace isocache::daemon {

class AnswerHead {
 public:
  void Clear() { end_ = kStatusLineRoom; }

  // The value must be free of line ends.
  void Add(std::string_view name, std::string_view value) {
    End(Copy(value, Begin(name, value.size())));
  }
  void Add(std::string_view name, std::uint64_t value) {
    char* const out = Begin(name, kMostDigits);
    End(std::to_chars(out, out + kMostDigits, value).ptr);
  }
  void AddHex(std::string_view name, std::span<const std::uint8_t> bytes) {
    End(wire::WriteHex(bytes, Begin(name, 2 * bytes.size())));
  }
  // Users' text, which is percent-encoded.
  void AddText(std::string_view name, std::string_view text) {
    End(wire::WritePercentEncoded(text, Begin(name, 3 * text.size())));
  }

  // The whole head, which lasts until the next call.
  std::string_view Finish(int status, std::string_view reason) {
    Reserve(2);
    Copy("\r\n", &bytes_[end_]);
    reason = reason.substr(0, kStatusLineRoom - kBareStatusLine.size());
    char* const start = &bytes_[kStatusLineRoom - kBareStatusLine.size() - reason.size()];
    char* const code = Copy("HTTP/1.1 ", start);
    Copy("\r\n", Copy(reason, Copy(" ", std::to_chars(code, code + 3, status).ptr)));
    return {start, &bytes_[end_ + 2]};
  }

 private:
  static constexpr std::string_view kBareStatusLine = "HTTP/1.1 200 \r\n";
  static constexpr std::size_t kStatusLineRoom = 64;
  static constexpr std::size_t kMostDigits = 20;

  static char* Copy(std::string_view text, char* out) {
    return std::copy(text.begin(), text.end(), out);
  }
  void Reserve(std::size_t bytes) {
    if (end_ + bytes > bytes_.size()) bytes_.resize(end_ + bytes);
  }
  // Makes room for a header, writes its name, and returns where its value goes.
  char* Begin(std::string_view name, std::size_t most_value_bytes) {
    Reserve(name.size() + most_value_bytes + 4);
    return Copy(": ", Copy(name, &bytes_[end_]));
  }
  void End(char* value_end) { end_ = Copy("\r\n", value_end) - bytes_.data(); }

  std::string bytes_;
  std::size_t end_ = kStatusLineRoom;
};

}  // namespace isocache::daemon
