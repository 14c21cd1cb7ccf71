// Tokens, and what each may do in which namespace.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace isocache::daemon {

// Each includes those before it.
enum class Right { kNone, kRead, kWrite, kAdmin };
std::string_view RightName(Right right);

struct Principal {
  std::string name;
  std::map<std::string, Right, std::less<>> rights;  // by namespace; "*" is all the others

  Right In(std::string_view ns) const;
};

class Access {
 public:
  // With no file, everyone who can connect may do everything.
  // Throws std::invalid_argument, naming the line.
  explicit Access(const std::filesystem::path& tokens_file = {});

  // Null for a token that is not known.
  std::shared_ptr<const Principal> ByToken(std::string_view token) const;
  // By the value of an Authorization header, Bearer or Basic.
  std::shared_ptr<const Principal> ByHeader(std::string_view authorization) const;

 private:
  std::shared_ptr<const Principal> everyone_;
  std::map<std::array<std::uint8_t, 32>, std::shared_ptr<const Principal>> by_hash_;
};

// Appends a new token's hash to the file, and returns the token. Grants are NAMESPACE=RIGHT.
std::string CreateToken(const std::filesystem::path& tokens_file, const std::string& name,
                        const std::vector<std::string>& grants);

}  // namespace isocache::daemon
