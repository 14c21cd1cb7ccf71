// isocache run: a compiler's command line, cached.
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <optional>

#include "client/command/commands.h"
#include "client/command/terminal.h"
#include "client/wire/wire.h"
#include "normalize/normalize.h"

namespace isocache::command {
namespace {

namespace fs = std::filesystem;

bool IsRegularFile(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// The same absolute path however it is spelled, whether or not the file exists.
fs::path NormalPath(const std::string& path) {
  std::error_code ignored;
  return fs::absolute(path, ignored).lexically_normal();
}

std::string FileDigest(const std::string& path) {
  return internal::Sha256Hex(internal::File::OpenToRead(path).content());
}

// As a shell finds it.
std::string FindBinary(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (access(name.c_str(), X_OK) != 0) internal::ThrowFileError(name);
    return name;
  }
  const char* variable = std::getenv("PATH");
  const std::string folders = std::string(variable != nullptr ? variable : "/usr/bin:/bin") + ":";
  for (std::size_t start = 0, end = 0; start < folders.size(); start = end + 1) {
    end = folders.find(':', start);
    std::string path = (end > start ? folders.substr(start, end - start) : ".") + "/" + name;
    if (IsRegularFile(path) && access(path.c_str(), X_OK) == 0) return path;
  }
  internal::ThrowFileError(name, "command not found");
}

// Whether `path` stands at `at` as a word of its own, as in "--out=PATH", "-oPATH" or "cp PATH x".
bool StandsAt(std::string_view argument, std::size_t at, std::string_view path) {
  constexpr std::string_view kBreaks = " \t\n=,'\"<>;|&()";
  const std::size_t end = at + path.size();
  return path != "-" && !path.empty() && argument.substr(at).starts_with(path) &&
         (at == 0 || kBreaks.find(argument[at - 1]) != kBreaks.npos ||
          argument.substr(0, at) == "-o") &&
         (end == argument.size() || kBreaks.find(argument[end]) != kBreaks.npos);
}

std::string WithPlaceholders(const std::string& argument, const Arguments& arguments) {
  if (NormalPath(argument) == NormalPath(arguments.program)) return "{PROGRAM}";
  if (NormalPath(argument) == NormalPath(arguments.executable)) return "{FILE}";
  std::string text;
  for (std::size_t at = 0; at < argument.size();) {
    if (StandsAt(argument, at, arguments.program)) {
      text += "{PROGRAM}";
      at += arguments.program.size();
    } else if (StandsAt(argument, at, arguments.executable)) {
      text += "{FILE}";
      at += arguments.executable.size();
    } else {
      // Escaped, so that different commands never read alike.
      if (std::string_view("{\\ ").find(argument[at]) != std::string_view::npos) text += '\\';
      text += argument[at++];
    }
  }
  return wire::Printable(text);
}

// With an interpreter, the compiler is the script and not the binary.
bool IsInterpreter(std::string name) {
  name.erase(name.find_last_not_of("0123456789.") + 1);
  for (const char* known : {"sh", "bash", "dash", "zsh", "python", "perl", "ruby", "node"}) {
    if (name == known) return true;
  }
  return false;
}

std::string ModuleName(std::string_view program) {
  try {
    return normalize::Normalize(program, normalize::Level::kStructural).name;
  } catch (const normalize::Refusal&) {
    // The daemon will say why. Should it read what this cannot, only these very bytes match.
    return "unread " + internal::Sha256Hex({program});
  }
}

// The files besides PROGRAM whose content decides the result, by their target fields.
Target::Fields InputFiles(const Arguments& arguments, const std::string& binary) {
  Target::Fields files{{"run.binary", binary}};
  for (std::size_t i = 0; i < arguments.inputs.size(); ++i) {
    files["run.input." + std::to_string(i + 1)] = arguments.inputs[i];
  }
  bool wants_script = IsInterpreter(fs::path(binary).filename());
  for (std::size_t i = 1; i < arguments.command.size(); ++i) {
    const std::string& argument = arguments.command[i];
    if (argument.starts_with('@') && IsRegularFile(argument.substr(1))) {
      files["run.argument." + std::to_string(i)] = argument.substr(1);
    } else if (argument == "-c" || argument == "-m") {
      wants_script = false;  // The code is not in a file, and what follows is for it.
    } else if (wants_script && IsRegularFile(argument) &&
               WithPlaceholders(argument, arguments)[0] != '{') {
      wants_script = false;
      files["run.script"] = argument;
    }
  }
  return files;
}

Target CommandTarget(const Arguments& arguments, Target target, std::string_view program,
                     const Target::Fields& inputs) {
  // One binary may act by the name that it is called by, as clang and clang++ do.
  std::string line = wire::Printable(fs::path(arguments.command[0]).filename().string());
  if (!target.fields().contains("compiler")) target.Set("compiler", line);
  for (std::size_t i = 1; i < arguments.command.size(); ++i) {
    line += " " + WithPlaceholders(arguments.command[i], arguments);
  }
  target.Set("run.command", line).Set("run.module", wire::Printable(ModuleName(program)));
  for (const auto& [field, path] : inputs) target.Set(field, FileDigest(path));
  return target;
}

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
