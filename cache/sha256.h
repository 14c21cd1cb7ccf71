// SHA-256, and digests as text.
#pragma once

#include <memory>
#include <span>

#include "cache/records.h"

struct evp_md_ctx_st;

namespace isocache::cache {

class Sha256 {
 public:
  static Digest Of(std::string_view bytes);

  Sha256();
  void Update(std::string_view bytes);
  // Call once.
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Hex(std::span<const std::uint8_t> bytes);

}  // namespace isocache::cache
