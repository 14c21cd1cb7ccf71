// Programs whose bytes do not determine them: they call Python, or an address in one process.
#include <algorithm>
#include <functional>

#include "normalize/rules/rules.h"

namespace isocache::normalize {
namespace {

// The targets whose configuration is an address, or an index into one process's own functions.
constexpr std::string_view kProcessBoundTargets[] = {"CustomSPMDPartitioning",
                                                     "InspectSharding",
                                                     "xla_python_cpu_callback",
                                                     "xla_python_gpu_callback",
                                                     "xla_ffi_python_cpu_callback",
                                                     "xla_ffi_python_gpu_callback",
                                                     "xla_ffi_partitioned_python_cpu_callback",
                                                     "xla_ffi_partitioned_python_gpu_callback",
                                                     "xla_buffer_python_cpu_callback",
                                                     "xla_buffer_python_gpu_callback"};
// On TPU a callback is a send and a receive with this handler.
constexpr std::string_view kCallbackHandler = "pjrt_rendezvous";

std::string DescribeCallback(std::string_view name) {
  return Quoted(name) +
         " refers to a Python callback or a process address, so the program's bytes do not "
         "determine what it does";
}

bool IsProcessBound(std::string_view target) {
  return IsOneOf(target, kProcessBoundTargets) ||
         (target.starts_with("xla_") && target.ends_with("_callback") &&
          target.find("python") != std::string_view::npos);
}

}  // namespace

void RefuseCallbacks(const Graph& graph, Attributes& attributes) {
  for (const Node& node : graph.nodes) {
    const Role role = attributes.RoleOf(node);
    if (role == Role::kCustomCall) {
      const std::string_view target = attributes.CallTarget(node);
      if (IsProcessBound(target.substr(0, kMaxInlineBytes))) {
        graph.Refuse(node, DescribeCallback(target), Refusal::Kind::kUncacheable);
      }
    } else if (role == Role::kHostTransfer &&
               graph.terms.Find(TermKind::kString, kCallbackHandler) != kNoTerm) {
      graph.Refuse(node, DescribeCallback(kCallbackHandler), Refusal::Kind::kUncacheable);
    }
  }
}

void RefuseCallbacksInBytes(std::string_view bytecode) {
  const auto refuse_if_found = [&](std::string_view name) {
    const std::string stored = std::string(name) + '\0';
    const auto found =
        std::search(bytecode.begin(), bytecode.end(),
                    std::boyer_moore_horspool_searcher(stored.begin(), stored.end()));
    if (found == bytecode.end()) return;
    throw Refusal(Refusal::Kind::kUncacheable,
                  PlaceInBytes(found - bytecode.begin()) + DescribeCallback(name));
  };
  for (const std::string_view target : kProcessBoundTargets) refuse_if_found(target);
  refuse_if_found(kCallbackHandler);
}

}  // namespace isocache::normalize
