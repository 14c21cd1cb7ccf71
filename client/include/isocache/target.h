#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <utility>

namespace isocache {

// All besides the program that decides an executable, as named fields of UTF-8 text.
// Equal fields make equal targets, in any order, process and language.
class Target {
 public:
  using Fields = std::map<std::string, std::string>;

  Target() = default;
  Target(std::initializer_list<Fields::value_type> fields) : fields_(fields) {}
  explicit Target(Fields fields) : fields_(std::move(fields)) {}

  Target& Set(const std::string& name, std::string value) {
    fields_[name] = std::move(value);
    return *this;
  }
  const Fields& fields() const { return fields_; }

  // The SHA-256 by which the protocol names this target.
  std::array<std::uint8_t, 32> digest() const;
  std::size_t hash() const;

  friend bool operator==(const Target& a, const Target& b) { return a.fields_ == b.fields_; }
  friend bool operator!=(const Target& a, const Target& b) { return !(a == b); }

 private:
  Fields fields_;
};

}  // namespace isocache

template <>
struct std::hash<isocache::Target> {
  std::size_t operator()(const isocache::Target& target) const { return target.hash(); }
};
