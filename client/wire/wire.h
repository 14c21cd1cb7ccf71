// What the daemon and the client must spell alike. docs/protocol.md is the reference.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "isocache/target.h"

namespace isocache::wire {

using Digest = std::array<std::uint8_t, 32>;

inline constexpr std::size_t kMaxTargetBytes = 1 << 20;

class Sha256 {
 public:
  Sha256();
  Sha256(const Sha256&) = delete;
  Sha256& operator=(const Sha256&) = delete;
  ~Sha256();
  void Update(std::string_view bytes);
  Digest Finish();
  static Digest Of(std::string_view bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string ToHex(std::span<const std::uint8_t> bytes);
// `out` needs room for two characters a byte. Returns the end.
char* WriteHex(std::span<const std::uint8_t> bytes, char* out);
// False unless `hex` fills `out` exactly.
bool FromHex(std::string_view hex, std::span<std::uint8_t> out);

// Users' text travels percent-encoded in headers and queries.
std::string PercentEncode(std::string_view text);
// `out` needs room for three characters a byte. Returns the end.
char* WritePercentEncoded(std::string_view text, char* out);
std::optional<std::string> PercentDecode(std::string_view text);

// Text that is safe on a terminal or in a log: valid UTF-8 without control characters.
std::string Printable(std::string_view text);

bool IsNamespace(std::string_view name);

// One line of JSON, without the newline.
std::string TargetToJson(const Target& target);
// Throws std::invalid_argument, which names the cause.
Target TargetFromJson(std::string_view json);

// "10G" or "512MiB" in bytes, and "90s" or "30d" in milliseconds. Throw std::invalid_argument.
std::uint64_t ParseSize(std::string_view text);
std::int64_t ParseDurationMs(std::string_view text);

std::filesystem::path DefaultDataDir();
std::filesystem::path DefaultSocketPath();

}  // namespace isocache::wire
