// Prints, for each file, the least and the median time to fingerprint it, in milliseconds.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "normalize/normalize.h"

int main(int argc, char** argv) {
  namespace normalize = isocache::normalize;
  using Clock = std::chrono::steady_clock;
  const int rounds = argc > 2 ? std::stoi(argv[1]) : 0;
  if (rounds < 1) {
    std::cerr << "usage: normalize_time ROUNDS FILE...\n";
    return 2;
  }
  for (int i = 2; i < argc; ++i) {
    std::ostringstream content;
    content << std::ifstream(argv[i], std::ios::binary).rdbuf();
    const std::string bytes = std::move(content).str();
    std::vector<double> times;
    for (int round = 0; round < rounds; ++round) {
      const Clock::time_point start = Clock::now();
      try {
        // A warning means that the file was hashed and not read.
        for (const auto& warning : Normalize(bytes, normalize::Level::kStructural).warnings) {
          throw std::runtime_error(warning);
        }
      } catch (const std::runtime_error& error) {
        std::cerr << argv[i] << ": " << error.what() << '\n';
        return 2;
      }
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
    std::ranges::sort(times);
    std::cout << times.front() << ' ' << times[times.size() / 2] << ' ' << argv[i] << '\n';
  }
  return 0;
}
