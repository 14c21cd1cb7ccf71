// How dialects encode their attributes and types in bytecode.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace isocache::normalize {

struct Encoding {
  enum class Shape : std::uint8_t {
    kFormat,  // as `format` says
    kEnum,    // a number that picks one of the words in `format`, which follow its name
    kList,
    kDictionary,
    kString,
    kSymbol,
    kNumber,
    kDense,
    kDenseArray,
    kDenseStrings,
    kResource,
    kDistinct,
    kIntegerType,
  };

  unsigned code;
  // The entry's text, in which each '$' reads a field. "$*" before a letter reads a list of them.
  //   u unsigned   s signed   b byte   D double   d a shape's dimensions
  //   A attribute  T type     S string   r the rest of the entry, which refers to nothing
  //   ? optional attribute    p optional number   c a flag byte, then A   C a flag number, then A
  //   X string that names an axis   Y attribute that does   M attribute that names a mesh
  std::string_view format;
  Shape shape = Shape::kFormat;
};

struct DialectEncodings {
  std::span<const Encoding> attributes;
  std::span<const Encoding> types;
  bool has_locations = false;
};

// Empty for a dialect without tables.
DialectEncodings EncodingsOf(std::string_view dialect);

}  // namespace isocache::normalize
