// Files as the client reads and writes them. Errors are Failures that name the file.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "client/library/connection.h"

namespace isocache::internal {

[[noreturn]] void ThrowFileError(const std::string& path, const std::string& cause = ErrorText());

class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  // "-" is standard input. What comes from a pipe is first copied to a nameless temporary file.
  static File OpenToRead(const std::string& path, std::uint64_t max_size = UINT64_MAX);

  int descriptor() const { return descriptor_; }
  Content content() const;

 private:
  int descriptor_;
};

std::string Sha256Hex(const Content& content);

// Nothing reaches `path` before Publish(), and then all of it at once. "-" is standard output.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Append(std::string_view bytes);
  void Sync() const;
  // A native program or a script gets permission to run, as from a linker.
  void Publish();

 private:
  std::string path_;
  std::string temporary_;  // empty where `path_` is a device or pipe, which is not replaced
  File file_;
};

// Keeps a file out of the way while a compiler writes its successor, so that it cannot pass for
// the result. Puts it back if no successor appears.
class SetAside {
 public:
  explicit SetAside(const std::string& path);
  SetAside(const SetAside&) = delete;
  SetAside& operator=(const SetAside&) = delete;
  ~SetAside();

  // Whatever appears at the path is new.
  bool cleared() const { return cleared_; }
  // Removes what has appeared at the path.
  void DropSuccessor() const;

 private:
  std::string path_;
  std::string aside_;
  bool cleared_ = false;
};

}  // namespace isocache::internal
