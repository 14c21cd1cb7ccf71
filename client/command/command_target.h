// What `isocache run` can see of a compiler from its command line.
#pragma once

#include "client/command/commands.h"

namespace isocache::command {

bool IsRegularFile(const std::string& path);
// As a shell finds it. Throws Failure.
std::string FindBinary(const std::string& name);

// The files besides PROGRAM whose content decides the result, by their target fields.
Target::Fields InputFiles(const Arguments& arguments, const std::string& binary);
// Adds the fields that docs/cli.md lists to `target`.
Target CommandTarget(const Arguments& arguments, Target target, std::string_view program,
                     const Target::Fields& inputs);

}  // namespace isocache::command
