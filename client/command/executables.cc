// put, get and explain: one call of the library each.
#include <algorithm>

#include "client/command/commands.h"
#include "client/command/terminal.h"
#include "client/wire/wire.h"

namespace isocache::command {
namespace {

// Here trouble is the result and is told as an error, so the library's warning would repeat it.
template <typename Function>
Result CallOnce(const Arguments& arguments, Function call) {
  const Target target = ParseTarget(arguments.target);
  if (target.fields().empty()) {
    throw std::invalid_argument(
        "the target is empty: say what the executable is for, as in --target compiler=iree-3.1");
  }
  const ProgramFile program(arguments.program);
  std::vector<std::string> lines;
  Options options = arguments.options;
  options.log = [&](std::string_view line) { lines.emplace_back(line); };
  Result result =
      call(Client(options),
           Request{.program = program.bytes(), .target = target, .name = arguments.name});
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
  const Result result = CallOnce(arguments, [&](const Client& client, const Request& request) {
    return client.PutFile(request, arguments.executable, compile_time);
  });
  if (!result.ok) throw std::runtime_error("nothing was stored: " + result.message);
  if (!result.stored) Tell("the cache has an entry already, which stays; --replace replaces it");
  return kSuccess;
}

int Get(const Arguments& arguments) {
  const Result result = CallOnce(arguments, [&](const Client& client, Request request) {
    request.cancelled = &CatchInterrupts();
    return client.GetFile(request, arguments.executable);
  });
  if (arguments.verbose || !result.ok) PrintOutcome(result);
  return result.ok ? kSuccess : kMiss;
}

int Explain(const Arguments& arguments) {
  const Result result = CallOnce(arguments, [](const Client& client, const Request& request) {
    return client.Explain(request);
  });
  PrintLine(result.message);
  return result.outcome == Outcome::kHit ? kSuccess : kMiss;
}

}  // namespace isocache::command
