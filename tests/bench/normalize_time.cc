// Prints, for each file, the least and the median CPU time to fingerprint it, in milliseconds.
#include <algorithm>
#include <ctime>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "normalize/normalize.h"

int main(int argc, char** argv) {
  namespace normalize = isocache::normalize;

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
      const std::clock_t start = std::clock();
      try {
        // A warning means that the file was hashed and not read.
        for (const auto& warning : Normalize(bytes, normalize::Level::kStructural).warnings) {
          throw std::runtime_error(warning);
        }
      } catch (const std::runtime_error& error) {
        std::cerr << argv[i] << ": " << error.what() << '\n';
        return 2;
      }
      times.push_back(1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
    std::ranges::sort(times);
    std::cout << times.front() << ' ' << times[times.size() / 2] << ' ' << argv[i] << '\n';
  }
  return 0;
}
