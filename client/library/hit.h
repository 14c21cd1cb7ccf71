// Receives the answer to a look-up, and hands an executable over only once it is verified.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "client/library/files.h"
#include "client/wire/wire.h"

namespace isocache::internal {

class Hit {
 public:
  // Into the file `path`, or into memory if that is null. Both must outlive the hit.
  Hit(const std::string& target_digest, const std::string* path)
      : target_digest_(target_digest), path_(path) {}

  // Throws Failure at once if the headers are not those of a hit for this target.
  void Append(const Response& response, std::string_view piece);
  // Whether the body has the checksum announced.
  bool Finish(const Response& response);
  // Writes the file, and tries `load` if there is one. If that fails, the earlier file is put back.
  bool Deliver(const std::function<bool(std::string_view)>& load);

  std::string& bytes() { return bytes_; }
  Provenance& provenance() { return provenance_; }

 private:
  void Start(const Response& response);

  const std::string& target_digest_;
  const std::string* path_;
  bool started_ = false;
  wire::Sha256 hash_;
  std::string bytes_;
  std::optional<OutputFile> file_;
  Provenance provenance_;
};

}  // namespace isocache::internal
