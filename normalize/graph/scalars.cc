#include "normalize/graph/scalars.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <iterator>

namespace isocache::normalize {
namespace {

template <typename... Arguments>
std::string ToChars(Arguments... arguments) {
  char buffer[32];
  return {buffer, std::to_chars(buffer, std::end(buffer), arguments...).ptr};
}

std::string FormatBits(std::uint64_t bits) { return "0x" + ToChars(bits, 16); }

// The shortest digits that read back as the same value; a NaN keeps its payload.
template <typename Float>
std::string FormatFloat(Float value, std::uint64_t bits) {
  return std::isnan(value) ? FormatBits(bits) : ToChars(value);
}

float HalfToFloat(std::uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float magnitude = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                          : exponent == 0 ? std::ldexp(fraction, -24)
                                          : std::ldexp(1024 + fraction, exponent - 25);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

}  // namespace

unsigned ScalarWidth(std::string_view type) {
  if (type == "index") return 64;
  if (type == "tf32") return 19;
  for (const std::string_view prefix : {"i", "si", "ui", "f", "bf"}) {
    if (!type.starts_with(prefix)) continue;
    unsigned width = 0;
    std::from_chars(type.data() + prefix.size(), type.data() + type.size(), width);
    return width;
  }
  return 0;
}

std::string FormatScalar(std::string_view type, std::uint64_t bits) {
  const auto low = static_cast<std::uint32_t>(bits);
  if (type == "f64") return FormatFloat(std::bit_cast<double>(bits), bits);
  if (type == "f32") return FormatFloat(std::bit_cast<float>(low), bits);
  if (type == "bf16") return FormatFloat(std::bit_cast<float>(low << 16), bits);
  if (type == "f16") return FormatFloat(HalfToFloat(bits), bits);
  if (type.starts_with("ui") || type == "i1") return ToChars(bits);
  const unsigned width = ScalarWidth(type);
  if ((type.starts_with('i') || type.starts_with("si")) && width >= 1 && width <= 64) {
    return ToChars(static_cast<std::int64_t>(bits << (64 - width)) >> (64 - width));
  }
  return FormatBits(bits);
}

}  // namespace isocache::normalize
