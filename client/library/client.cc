#include "isocache/client.h"

#include <sys/stat.h>

#include <array>

#include "client/library/call.h"
#include "client/library/files.h"
#include "client/wire/wire.h"

namespace isocache {
namespace {

using internal::Call;
using internal::Clock;
using internal::Failure;
using std::chrono::milliseconds;

bool NeedsCompile(const Result& result) {
  return result.outcome != Outcome::kHit && result.outcome != Outcome::kCancelled;
}

milliseconds Since(Clock::time_point start) {
  return std::chrono::ceil<milliseconds>(Clock::now() - start);
}

}  // namespace

const char* OutcomeName(Outcome outcome) {
  static constexpr std::array kNames{"hit",   "miss",    "declined", "off",
                                     "error", "timeout", "cancelled"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

Client::Client(Options options)
    : daemons_(std::make_shared<internal::Daemons>(std::move(options))) {}

Result Client::GetOrCompile(const Request& request,
                            const std::function<std::optional<std::string>()>& compile) const {
  Call call(*daemons_, request);
  Result& result = call.result();
  call.LookUp(nullptr, true);
  if (!NeedsCompile(result)) return std::move(result);

  const Clock::time_point start = Clock::now();
  if (std::optional<std::string> executable = compile()) {
    result.ok = true;
    result.executable = std::move(*executable);
    if (call.ShouldUpload()) call.UploadCompiled({result.executable}, Since(start));
  }
  return std::move(result);
}

Result Client::GetOrCompileFile(const Request& request, const std::string& path,
                                const std::function<bool()>& compile) const {
  Call call(*daemons_, request);
  Result& result = call.result();
  call.LookUp(&path, true);
  if (!NeedsCompile(result)) return std::move(result);

  const internal::SetAside earlier(path);
  const Clock::time_point start = Clock::now();
  if (!compile()) return std::move(result);
  const milliseconds compile_time = Since(start);
  struct stat status{};
  result.ok = path == "-" || stat(path.c_str(), &status) == 0;
  if (!result.ok) {
    result.message = "the compile did not write " + wire::Printable(path);
  } else if (call.ShouldUpload()) {
    try {
      if (!earlier.cleared() || !S_ISREG(status.st_mode)) {
        internal::ThrowFileError(path, "not stored, since it is not a newly written regular file");
      }
      call.UploadCompiled(internal::File::OpenToRead(path).content(), compile_time);
    } catch (const Failure& failure) {
      call.Note(failure);
    }
  }
  return std::move(result);
}

}  // namespace isocache
