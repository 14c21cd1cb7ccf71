#include "client/wire/wire.h"

#include <openssl/evp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <utility>

namespace isocache::wire {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

// A table, since branches on random digits are mispredicted. -1 for what is no digit.
constexpr auto kHexValues = [] {
  std::array<std::int8_t, 256> values{};
  values.fill(-1);
  for (std::int8_t value = 0; value < 16; ++value) {
    values[kHexDigits[value]] = values["0123456789ABCDEF"[value]] = value;
  }
  return values;
}();

constexpr auto kHexPairs = [] {
  std::array<std::array<char, 2>, 256> pairs{};
  for (int byte = 0; byte < 256; ++byte)
    pairs[byte] = {kHexDigits[byte >> 4], kHexDigits[byte & 15]};
  return pairs;
}();

int HexValue(char c) { return kHexValues[static_cast<unsigned char>(c)]; }

bool IsAlphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// The length of the UTF-8 character that `text` starts with; 0 if it is invalid or a control.
std::size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  std::uint32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  const std::uint32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

using Unit = std::pair<std::string_view, double>;

double ParseQuantity(std::string_view text, std::span<const Unit> units, std::string_view wanted) {
  double number = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  std::string suffix(parsed.ptr, end);
  suffix.erase(0, suffix.find_first_not_of(' '));
  for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto unit = std::ranges::find(units, suffix, &Unit::first);
  if (parsed.ec != std::errc{} || unit == units.end() || !(number >= 0) ||
      number * unit->second > 4e18) {
    throw std::invalid_argument("'" + Printable(text) + "' is not " + std::string(wanted));
  }
  return number * unit->second;
}

}  // namespace

struct Sha256::State {
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context{EVP_MD_CTX_new(),
                                                                  EVP_MD_CTX_free};
};

Sha256::Sha256() : state_(std::make_unique<State>()) {
  // Fetched once: OpenSSL 3 otherwise looks the algorithm up on every use.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  if (!state_->context || EVP_DigestInit_ex(state_->context.get(), algorithm, nullptr) != 1) {
    throw std::runtime_error("OpenSSL has no SHA-256");
  }
}

Sha256::~Sha256() = default;

void Sha256::Update(std::string_view bytes) {
  EVP_DigestUpdate(state_->context.get(), bytes.data(), bytes.size());
}

Digest Sha256::Finish() {
  Digest digest{};
  EVP_DigestFinal_ex(state_->context.get(), digest.data(), nullptr);
  return digest;
}

Digest Sha256::Of(std::string_view bytes) {
  Sha256 hash;
  hash.Update(bytes);
  return hash.Finish();
}

char* WriteHex(std::span<const std::uint8_t> bytes, char* out) {
  for (const std::uint8_t byte : bytes) out = std::copy_n(kHexPairs[byte].data(), 2, out);
  return out;
}

std::string ToHex(std::span<const std::uint8_t> bytes) {
  std::string hex(bytes.size() * 2, '0');
  WriteHex(bytes, hex.data());
  return hex;
}

bool FromHex(std::string_view hex, std::span<std::uint8_t> out) {
  if (hex.size() != out.size() * 2) return false;
  int all_values = 0;
  for (std::size_t i = 0; i < out.size(); ++i) {
    const int value = HexValue(hex[2 * i]) * 16 | HexValue(hex[2 * i + 1]);
    all_values |= value;
    out[i] = static_cast<std::uint8_t>(value);
  }
  return all_values >= 0;
}

char* WritePercentEncoded(std::string_view text, char* out) {
  for (const char c : text) {
    if (IsAlphanumeric(c) || c == '-' || c == '.' || c == '_' || c == '~') {
      *out++ = c;
    } else {
      *out++ = '%';
      out = std::copy_n(kHexPairs[static_cast<std::uint8_t>(c)].data(), 2, out);
    }
  }
  return out;
}

std::string PercentEncode(std::string_view text) {
  std::string out(3 * text.size(), '\0');
  out.resize(WritePercentEncoded(text, out.data()) - out.data());
  return out;
}

std::optional<std::string> PercentDecode(std::string_view text) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<std::uint8_t>(text[i]);
    if (byte == '%') {
      if (!FromHex(text.substr(i + 1, 2), {&byte, 1})) return std::nullopt;
      i += 2;
    }
    out += static_cast<char>(byte);
  }
  return out;
}

std::string Printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = PrintableLength(text);
    if (length == 0) {
      out.append("\\x").append(kHexPairs[static_cast<std::uint8_t>(text[0])].data(), 2);
    }
    out += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

bool IsNamespace(std::string_view name) {
  return !name.empty() && name.size() <= 64 && IsAlphanumeric(name[0]) &&
         std::ranges::all_of(
             name, [](char c) { return IsAlphanumeric(c) || c == '.' || c == '_' || c == '-'; });
}

std::uint64_t ParseSize(std::string_view text) {
  static constexpr auto kUnits = std::to_array<Unit>({{"", 1},
                                                      {"b", 1},
                                                      {"k", 0x1p10},
                                                      {"kb", 0x1p10},
                                                      {"kib", 0x1p10},
                                                      {"m", 0x1p20},
                                                      {"mb", 0x1p20},
                                                      {"mib", 0x1p20},
                                                      {"g", 0x1p30},
                                                      {"gb", 0x1p30},
                                                      {"gib", 0x1p30},
                                                      {"t", 0x1p40},
                                                      {"tb", 0x1p40},
                                                      {"tib", 0x1p40}});
  return static_cast<std::uint64_t>(ParseQuantity(text, kUnits, "a size such as 512M or 10G"));
}

std::int64_t ParseDurationMs(std::string_view text) {
  static constexpr auto kUnits = std::to_array<Unit>(
      {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}, {"w", 604800e3}});
  return static_cast<std::int64_t>(
      ParseQuantity(text, kUnits, "a duration such as 90s, 15m, 12h or 30d"));
}

std::filesystem::path DefaultDataDir() {
  // The XDG specification says to ignore a relative path.
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && cache[0] == '/') {
    return std::filesystem::path(cache) / "isocache";
  }
  const char* home = std::getenv("HOME");
  passwd user{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  if (home == nullptr || home[0] == '\0') {
    getpwuid_r(getuid(), &user, buffer.data(), buffer.size(), &found);
    home = found != nullptr ? user.pw_dir : "/";
  }
  return std::filesystem::path(home) / ".cache" / "isocache";
}

std::filesystem::path DefaultSocketPath() { return DefaultDataDir() / "isocached.sock"; }

}  // namespace isocache::wire
