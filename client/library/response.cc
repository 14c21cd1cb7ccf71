#include <boost/json/parse.hpp>

#include "client/library/connection.h"
#include "client/wire/wire.h"

namespace isocache::internal {

std::string Response::Header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Failure Response::AsFailure() const {
  const std::string code = Header("isocache-error");
  std::string message = "unexpected answer (HTTP " + std::to_string(status) + ")";
  boost::json::error_code error;
  const boost::json::value parsed = boost::json::parse(body, error);
  if (const auto* text = parsed.find_pointer("/message", error);
      !code.empty() && text != nullptr && text->is_string()) {
    message = wire::Printable(std::string_view(text->get_string()).substr(0, 4096));
  }
  if (status == 401) return {Cause::kUnauthorized, "unauthorized: " + message};
  if (status == 403) return {Cause::kForbidden, "forbidden: " + message};
  if (status == 415 && code == "send-text") return {Cause::kSendText, message};
  if (status == 422 && code == "declined") return {Cause::kDeclined, message};
  // A proxy may be the one that finds a request too large.
  if (status == 413 || status == 431 || status == 507 || (status == 400 && !code.empty())) {
    return {Cause::kRefused, message};
  }
  return {Cause::kBroken, message};
}

}  // namespace isocache::internal
