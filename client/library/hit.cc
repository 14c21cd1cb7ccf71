#include "client/library/hit.h"

#include <algorithm>

namespace isocache::internal {

void Hit::Start(const Response& response) {
  started_ = true;
  const std::string match = response.Header("isocache-result");
  if ((match != "same-bytes" && match != "equivalent" && match != "waited") ||
      !IsDigest(response.Header("isocache-checksum"))) {
    throw Failure(Cause::kBroken, "unexpected answer (HTTP 200 without the headers of a hit)");
  }
  if (response.Header("isocache-target") != target_digest_) {
    throw Failure(Cause::kBroken, "the answer is for another target");
  }
  using std::chrono::milliseconds;
  provenance_ = {
      .match = match,
      .fingerprint = response.Header("isocache-fingerprint"),
      .writer = response.Text("isocache-writer"),
      .name = response.Text("isocache-name"),
      .compile_time = milliseconds(response.Number("isocache-compile-ms")),
      .created = std::chrono::system_clock::time_point(
          milliseconds(response.Number("isocache-created-ms"))),
  };
  if (path_ != nullptr) {
    file_.emplace(*path_);
  } else {
    // The length is only a claim so far.
    bytes_.reserve(std::min<std::int64_t>(response.Number("content-length"), 256 << 20));
  }
}

void Hit::Append(const Response& response, std::string_view piece) {
  if (!started_) Start(response);
  hash_.Update(piece);
  if (file_) {
    file_->Append(piece);
  } else {
    bytes_ += piece;
  }
}

bool Hit::Finish(const Response& response) {
  if (!started_) Start(response);
  return wire::ToHex(hash_.Finish()) == response.Header("isocache-checksum");
}

bool Hit::Deliver(const std::function<bool(std::string_view)>& load) {
  if (!file_) return !load || load(bytes_);
  if (!load) {
    file_->Publish();
    return true;
  }
  const SetAside earlier(*path_);
  file_->Publish();
  try {
    if (load(*path_)) return true;
  } catch (...) {
    earlier.DropSuccessor();
    throw;
  }
  earlier.DropSuccessor();
  return false;
}

}  // namespace isocache::internal
