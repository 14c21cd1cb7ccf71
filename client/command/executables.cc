// put, get and explain: single steps of a call, which the library does not offer its users.
#include <algorithm>

#include "client/command/commands.h"
#include "client/command/terminal.h"
#include "client/library/call.h"
#include "client/wire/wire.h"

namespace isocache::command {
namespace {

using internal::Call;

// Here trouble is the result and is told as an error, so the library's warning would repeat it.
Result CallOnce(const Arguments& arguments, const std::function<void(Call&)>& step,
                bool catch_interrupts = false) {
  const Target target = ParseTarget(arguments.target);
  if (target.fields().empty()) {
    throw std::invalid_argument(
        "the target is empty: say what the executable is for, as in --target compiler=iree-3.1");
  }
  const ProgramFile program(arguments.program);
  std::vector<std::string> lines;
  Options options = arguments.options;
  options.log = [&](std::string_view line) { lines.emplace_back(line); };
  internal::Daemons daemons(options);
  const Request request{.program = program.bytes(),
                        .target = target,
                        .name = arguments.name,
                        .cancelled = catch_interrupts ? &CatchInterrupts() : nullptr};
  Call call(daemons, request);
  step(call);
  const Result& result = call.result();
  const Outcome outcome = result.outcome;
  if (outcome == Outcome::kError || outcome == Outcome::kTimeout ||
      (outcome == Outcome::kDeclined && !result.ok)) {
    throw std::runtime_error(wire::Printable(arguments.program) + ": " + result.message);
  }
  std::ranges::for_each(lines, Tell);
  return result;
}

}  // namespace

Target ParseTarget(const std::vector<std::string>& fields) {
  Target target;
  for (const std::string& field : fields) {
    const std::size_t equals = field.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw std::invalid_argument("--target '" + wire::Printable(field) + "' is not KEY=VALUE");
    }
    const std::string name = field.substr(0, equals);
    if (target.fields().contains(name)) {
      throw std::invalid_argument("--target gives '" + wire::Printable(name) + "' twice");
    }
    target.Set(name, field.substr(equals + 1));
  }
  return target;
}

void PrintOutcome(const Result& result) {
  std::string line = OutcomeName(result.outcome);
  if (result.outcome == Outcome::kHit) {
    using std::chrono::milliseconds;
    const Provenance& from = result.provenance;
    line += " (" + from.match + "): compiled by " + from.writer +
            (from.name.empty() ? "" : " as " + from.name) + " at " +
            FormatTime(std::chrono::floor<milliseconds>(from.created.time_since_epoch()).count()) +
            " in " + FormatSeconds(std::chrono::duration<double>(from.compile_time).count());
  }
  Tell(wire::Printable(line + (result.stored ? ", stored" : "")));
}

int Put(const Arguments& arguments) {
  if (arguments.program == "-" && arguments.executable == "-") {
    throw std::invalid_argument("only one of PROGRAM and EXECUTABLE can be '-'");
  }
  const std::chrono::milliseconds compile_time(
      arguments.compile_time.empty() ? 0 : wire::ParseDurationMs(arguments.compile_time));
  const Result result = CallOnce(arguments, [&](Call& call) {
    call.Put(internal::File::OpenToRead(arguments.executable).content(), compile_time);
  });
  if (!result.ok) throw std::runtime_error("nothing was stored: " + result.message);
  if (!result.stored) Tell("the cache has an entry already, which stays; --replace replaces it");
  return kSuccess;
}

int Get(const Arguments& arguments) {
  const Result result = CallOnce(
      arguments, [&](Call& call) { call.LookUp(&arguments.executable, /*will_compile=*/false); },
      /*catch_interrupts=*/true);
  if (arguments.verbose || !result.ok) PrintOutcome(result);
  return result.ok ? kSuccess : kMiss;
}

int Explain(const Arguments& arguments) {
  const Result result = CallOnce(arguments, &Call::Explain);
  PrintLine(result.message);
  return result.outcome == Outcome::kHit ? kSuccess : kMiss;
}

}  // namespace isocache::command
