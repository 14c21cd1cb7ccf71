#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace isocache::normalize {

class Sha256 {
 public:
  Sha256();
  void Update(std::string_view bytes);
  std::string Finish();  // 32 bytes

  static std::string Of(std::string_view bytes);

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace isocache::normalize
