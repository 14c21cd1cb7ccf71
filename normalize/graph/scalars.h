// MLIR's integer and float types, known by their names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace isocache::normalize {

// The width in bits of a type such as "ui8", "index" or "f8E5M2"; 0 for any other type.
unsigned ScalarWidth(std::string_view type);

// A value of at most 64 bits as text. Different bits always give different text.
std::string FormatScalar(std::string_view type, std::uint64_t bits);

}  // namespace isocache::normalize
