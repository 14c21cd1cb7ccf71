// One libFuzzer target for each reader. FUZZ_PREFIX is how that reader's programs begin.
#include <cstdint>
#include <string_view>

#include "tests/fuzz/check_program.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (!bytes.starts_with(FUZZ_PREFIX)) return -1;  // keeps it out of the corpus
  isocache::normalize::CheckProgram(bytes);
  return 0;
}
