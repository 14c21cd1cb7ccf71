// A small JIT. It specializes a kernel to a polynomial's coefficients and its input's length,
// compiles that with IREE unless some process has done so already, and runs it.
//
//   jit "1 0 2" "1 2 3"    # x^2 + 2 at 1, 2 and 3
#include <isocache/client.h>
#include <unistd.h>

#include <cstdio>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <vector>

namespace {

// A generic CPU, so that the executable suits every machine of this architecture. With
// --iree-llvmcpu-target-cpu=host, the CPU's features would have to be in the target.
const std::string kFlags =
    "--iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu "
    "--iree-llvmcpu-target-cpu=generic";

std::vector<float> Numbers(const char* text) {
  std::istringstream in(text);
  std::vector<float> numbers;
  for (float number = 0; in >> number;) numbers.push_back(number);
  return in.eof() ? numbers : std::vector<float>();
}

// Horner's rule in StableHLO. Like a real front end, it names values differently in each process.
std::string Lower(const std::vector<float>& coefficients, std::size_t length) {
  const std::string type = "tensor<" + std::to_string(length) + "xf32>";
  const auto value = [](const char* kind, std::size_t i) {
    return "%" + std::string(kind) + std::to_string(getpid()) + "_" + std::to_string(i);
  };
  std::ostringstream out;
  out << std::scientific << std::setprecision(9);
  out << "func.func @main(%x: " << type << ") -> " << type << " {\n";
  out << value("sum", 0) << " = stablehlo.constant dense<0.0> : " << type << "\n";
  for (std::size_t i = 0; i < coefficients.size(); ++i) {
    out << value("c", i) << " = stablehlo.constant dense<" << coefficients[i] << "> : " << type
        << "\n";
    out << value("m", i) << " = stablehlo.multiply " << value("sum", i) << ", %x : " << type
        << "\n";
    out << value("sum", i + 1) << " = stablehlo.add " << value("m", i) << ", " << value("c", i)
        << " : " << type << "\n";
  }
  out << "return " << value("sum", coefficients.size()) << " : " << type << "\n}\n";
  return out.str();
}

// Runs a command with `input` on its standard input. Gives its output, or nothing if it fails.
std::optional<std::string> Filter(const std::string& command, const std::string& input = "") {
  std::FILE* file = std::tmpfile();
  if (file == nullptr) return std::nullopt;
  std::fwrite(input.data(), 1, input.size(), file);
  std::fflush(file);
  // NOLINTNEXTLINE(bugprone-command-processor): commands hold only fixed words and numbers.
  std::FILE* pipe = popen((command + " </dev/fd/" + std::to_string(fileno(file))).c_str(), "r");
  std::fclose(file);
  if (pipe == nullptr) return std::nullopt;
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  if (pclose(pipe) != 0) return std::nullopt;
  return output;
}

}  // namespace

int main(int argc, char** argv) {
  const auto coefficients = Numbers(argc == 3 ? argv[1] : "");
  const auto inputs = Numbers(argc == 3 ? argv[2] : "");
  if (coefficients.empty() || inputs.empty()) {
    std::cerr << "usage: jit \"COEFFICIENT...\" \"X...\"\n";
    return 2;
  }
  const auto build = Filter("iree-compile --version");
  const auto machine = Filter("uname -m");
  if (!build || !machine) {
    std::cerr << "jit needs IREE: pip install iree-base-compiler iree-base-runtime\n";
    return 2;
  }
  const std::string program = Lower(coefficients, inputs.size());

  isocache::Request request;
  request.program = program;
  request.name = "polynomial";
  request.target = {
      {"compiler", "iree"}, {"build", *build}, {"flags", kFlags}, {"machine", *machine}};
  const isocache::Result result = isocache::Client().GetOrCompile(
      request, [&] { return Filter("iree-compile - " + kFlags, program); });
  if (!result.ok) return 1;
  std::cout << isocache::OutcomeName(result.outcome) << " " << result.provenance.match << "\n";

  std::ostringstream run;
  run << std::setprecision(9) << "iree-run-module --module=- --function=main --input='"
      << inputs.size() << "xf32=";
  for (const float x : inputs) run << x << " ";
  const auto printed = Filter(run.str() + "'", result.executable);
  std::cout << printed.value_or("");
  return printed ? 0 : 1;
}
