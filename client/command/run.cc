// isocache run: a compiler's command line, cached.
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <optional>
#include <vector>

#include "client/command/command_target.h"
#include "client/command/terminal.h"
#include "client/wire/wire.h"

namespace isocache::command {
namespace {

namespace fs = std::filesystem;

// Throws unless the command succeeds. Its standard input is `input`, unless that is -1.
void Execute(const std::string& binary, std::vector<std::string> command, int input) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& argument : command) argv.push_back(argument.data());
  argv.push_back(nullptr);
  // If this were inherited as ignored, the command's status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  if (input >= 0) dup2(input, STDIN_FILENO);
  pid_t pid = 0;
  if (const int error = posix_spawn(&pid, binary.c_str(), nullptr, nullptr, argv.data(), environ)) {
    internal::ThrowFileError(command[0], internal::ErrorText(error));
  }
  ForwardInterruptsTo(pid);
  int status = 0;
  while (waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) internal::ThrowFileError(command[0]);
  }
  ForwardInterruptsTo(0);
  if (status == 0) return;
  internal::ThrowFileError(command[0],
                           WIFEXITED(status)
                               ? "failed with status " + std::to_string(WEXITSTATUS(status))
                               : std::string("ended by a signal: ") + strsignal(WTERMSIG(status)));
}

// What a file is like now, to notice a change.
std::string Stamp(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return std::to_string(status.st_ino) + " " + std::to_string(status.st_size) + " " +
         std::to_string(status.st_mtim.tv_sec) + " " + std::to_string(status.st_mtim.tv_nsec);
}

}  // namespace

int Run(const Arguments& arguments) {
  if (arguments.command.empty()) throw std::invalid_argument("run needs a command after '--'");
  const std::string& output = arguments.executable;
  std::error_code ignored;
  if (output == "-" || fs::equivalent(arguments.program, output, ignored)) {
    throw std::invalid_argument(
        "-o must name the file that the command writes, which cannot be '-' or PROGRAM");
  }
  const Target given = ParseTarget(arguments.target);
  for (const auto& [field, value] : given.fields()) {
    if (field.starts_with("run."))
      throw std::invalid_argument("--target fields named run.* are run's own");
  }
  const std::string binary = FindBinary(arguments.command[0]);
  for (const std::string& input : arguments.inputs) {
    if (!IsRegularFile(input)) internal::ThrowFileError(input, "--input needs a regular file");
  }
  const bool from_stdin = arguments.program == "-";
  if (!from_stdin && access(arguments.program.c_str(), R_OK) != 0) {
    internal::ThrowFileError(arguments.program);
  }

  std::optional<ProgramFile> program;
  if (from_stdin) program.emplace("-");
  const Target::Fields inputs = InputFiles(arguments, binary);
  const auto stamps = [&] {
    std::string all = from_stdin ? "" : Stamp(arguments.program);
    for (const auto& [field, path] : inputs) all += "," + Stamp(path);
    return all;
  };
  const std::string before = stamps();
  Request request{.name = arguments.name, .cancelled = &CatchInterrupts()};
  const auto execute = [&] {
    Execute(binary, arguments.command, from_stdin ? program->descriptor() : -1);
  };
  try {
    if (!from_stdin && !IsRegularFile(arguments.program)) {
      internal::ThrowFileError(arguments.program, "a pipe can be read only once");
    }
    if (!from_stdin) program.emplace(arguments.program);
    request.program = program->bytes();
    request.target = CommandTarget(arguments, given, request.program, inputs);
  } catch (const std::exception& error) {
    Tell(std::string("warning: ") + error.what() + "; running the command without the cache");
    execute();
    return kSuccess;
  }

  const Result result = Client(arguments.options).GetOrCompileFile(request, output, [&] {
    execute();
    if (!fs::exists(output, ignored)) {
      internal::ThrowFileError(arguments.command[0], "did not write " + wire::Printable(output));
    }
    const bool changed = stamps() != before;
    if (changed)
      Tell("warning: an input changed while the command ran, so its result is not stored");
    return !changed;
  });
  if (arguments.verbose) PrintOutcome(result);
  return kSuccess;
}

}  // namespace isocache::command
