#include "client/command/command_target.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "client/wire/wire.h"
#include "normalize/normalize.h"

namespace isocache::command {
namespace {

namespace fs = std::filesystem;

// What separates the words within one argument.
constexpr std::string_view kBreaks = " \t\n=,'\"`<>;|&()";

// The same absolute path however it is spelled, whether or not the file exists.
fs::path NormalPath(const std::string& path) {
  std::error_code ignored;
  return fs::absolute(path, ignored).lexically_normal();
}

std::string FileDigest(const std::string& path) {
  return internal::Sha256Hex(internal::File::OpenToRead(path).content());
}

bool IsExecutableFile(const std::string& path) {
  return IsRegularFile(path) && access(path.c_str(), X_OK) == 0;
}

// Empty if it is not there.
std::string FindOnPath(const std::string& name) {
  if (name.find('/') != std::string::npos) return "";
  const char* variable = std::getenv("PATH");
  const std::string folders = std::string(variable != nullptr ? variable : "/usr/bin:/bin") + ":";
  for (std::size_t start = 0, end = 0; start < folders.size(); start = end + 1) {
    end = folders.find(':', start);
    std::string path = (end > start ? folders.substr(start, end - start) : ".") + "/" + name;
    if (IsExecutableFile(path)) return path;
  }
  return "";
}

// Whether `path` stands at `at` as a word of its own, as in "--out=PATH", "-oPATH" or "cp PATH x".
bool StandsAt(std::string_view argument, std::size_t at, std::string_view path) {
  const std::size_t end = at + path.size();
  return path != "-" && !path.empty() && argument.substr(at).starts_with(path) &&
         (at == 0 || kBreaks.find(argument[at - 1]) != kBreaks.npos ||
          argument.substr(0, at) == "-o") &&
         (end == argument.size() || kBreaks.find(argument[end]) != kBreaks.npos);
}

// So that different commands never read alike.
std::string Escaped(std::string_view raw) {
  std::string text;
  for (const char c : raw) {
    if (std::string_view("{}\\ ").find(c) != std::string_view::npos) text += '\\';
    text += c;
  }
  return text;
}

// Stands for PROGRAM or FILE in the command line.
struct Placeholder {
  std::string label;
  std::string path;
  int uses = 0;

  std::string BaseName() const { return fs::path(path).filename().string(); }

  // Keeps all extensions, as of "m.tar.gz", since compilers choose formats by them.
  std::string Use() {
    ++uses;
    const std::string name = BaseName();
    return "{" + label + Escaped(name.substr(std::min(name.find('.', 1), name.size()))) + "}";
  }
};

std::string WithPlaceholders(const std::string& argument, Placeholder& program, Placeholder& file) {
  if (NormalPath(argument) == NormalPath(program.path)) return program.Use();
  if (NormalPath(argument) == NormalPath(file.path)) return file.Use();
  std::string text;
  for (std::size_t at = 0; at < argument.size();) {
    if (StandsAt(argument, at, program.path)) {
      text += program.Use();
      at += program.path.size();
    } else if (StandsAt(argument, at, file.path)) {
      text += file.Use();
      at += file.path.size();
    } else {
      text += Escaped(argument.substr(at++, 1));
    }
  }
  return text;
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

std::vector<std::string> Words(std::string_view argument) {
  std::vector<std::string> words;
  for (std::size_t start = 0, end = 0; start < argument.size(); start = end + 1) {
    end = std::min(argument.find_first_of(kBreaks, start), argument.size());
    if (end > start) words.emplace_back(argument.substr(start, end - start));
  }
  return words;
}

bool IsProgramOrFile(const std::string& path, const Arguments& arguments) {
  std::error_code ignored;
  return fs::equivalent(path, arguments.program, ignored) ||
         fs::equivalent(path, arguments.executable, ignored);
}

// Adds the files that `words` name. Any executable among them may be the real compiler, behind a
// wrapper such as `env` or `timeout`.
void AddNamedFiles(const std::vector<std::string>& words, bool wants_script,
                   const Arguments& arguments, std::vector<std::string>& files) {
  for (const std::string& word : words) {
    if (word.starts_with('@') && IsRegularFile(word.substr(1))) {
      files.push_back(word.substr(1));
    } else if (word == "-c" || word == "-m") {
      wants_script = false;  // The code is not in a file, and what follows is for it.
    } else if (((wants_script && IsRegularFile(word)) || IsExecutableFile(word)) &&
               !IsProgramOrFile(word, arguments)) {
      wants_script = false;
      files.push_back(word);
    }
    const std::string found = FindOnPath(word);
    if (!found.empty() && !IsProgramOrFile(found, arguments)) files.push_back(found);
    if (IsInterpreter(fs::path(word).filename())) wants_script = true;
  }
}

}  // namespace

bool IsRegularFile(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::string FindBinary(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (access(name.c_str(), X_OK) != 0) internal::ThrowFileError(name);
    return name;
  }
  std::string path = FindOnPath(name);
  if (path.empty()) internal::ThrowFileError(name, "command not found");
  return path;
}

Target::Fields InputFiles(const Arguments& arguments, const std::string& binary) {
  Target::Fields files{{"run.binary", binary}};
  for (std::size_t i = 0; i < arguments.inputs.size(); ++i) {
    files["run.input." + std::to_string(i + 1)] = arguments.inputs[i];
  }
  const std::vector<std::string> rest(arguments.command.begin() + 1, arguments.command.end());
  std::vector<std::string> named;
  AddNamedFiles(rest, IsInterpreter(fs::path(binary).filename()), arguments, named);
  for (const std::string& argument : rest) {
    // As in sh -c "cc ..." and --linker=ld.
    if (argument.find_first_of(kBreaks) != std::string::npos && argument != arguments.program &&
        argument != arguments.executable) {
      AddNamedFiles(Words(argument), false, arguments, named);
    }
  }
  for (std::size_t i = 0; i < named.size(); ++i) {
    files["run.argument." + std::to_string(i + 1)] = named[i];
  }
  return files;
}

Target CommandTarget(const Arguments& arguments, Target target, std::string_view program,
                     const Target::Fields& inputs) {
  // One binary may act by the name that it is called by, as clang and clang++ do.
  std::string line = wire::Printable(fs::path(arguments.command[0]).filename().string());
  if (!target.fields().contains("compiler")) target.Set("compiler", line);
  Placeholder source{.label = "PROGRAM", .path = arguments.program};
  Placeholder file{.label = "FILE", .path = arguments.executable};
  for (std::size_t i = 1; i < arguments.command.size(); ++i) {
    line += " " + wire::Printable(WithPlaceholders(arguments.command[i], source, file));
  }
  // A second match may be no path at all, as in "--arch=sm_80 -o sm_80".
  if (source.uses > 1) target.Set("run.program", wire::Printable(source.BaseName()));
  if (file.uses > 1) target.Set("run.file", wire::Printable(file.BaseName()));
  // With no match, only the path tells which of the command's outputs is meant.
  if (file.uses == 0) target.Set("run.file", wire::Printable(file.path));
  target.Set("run.command", line).Set("run.module", wire::Printable(ModuleName(program)));
  for (const auto& [field, path] : inputs) target.Set(field, FileDigest(path));
  return target;
}

}  // namespace isocache::command
