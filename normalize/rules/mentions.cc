#include <algorithm>

#include "normalize/graph/characters.h"
#include "normalize/rules/rules.h"

namespace isocache::normalize {
namespace {

bool InPlainWord(char c) { return IsLetter(c) || IsDigit(c) || c == '_'; }

// Calls `visit` with each longest run of such characters, and its offset.
template <typename Predicate, typename Visit>
void ForEachRun(std::string_view text, Predicate in_run, Visit visit) {
  for (std::size_t start = 0; start < text.size(); ++start) {
    std::size_t end = start;
    while (end < text.size() && in_run(text[end])) ++end;
    if (end > start) visit(text.substr(start, end - start), start);
    start = end;
  }
}

}  // namespace

Mentions::Mentions(Graph& graph, const std::vector<TermId>& names)
    : terms_(graph.terms), needles_(graph.terms.size()) {
  for (const TermId name : names) {
    // A name with other characters may be quoted or escaped, so its longest word stands for it.
    const std::string_view text = terms_.text(name);
    std::string_view needle;
    if (std::ranges::all_of(text, IsNameCharacter)) {
      needle = text;
    } else {
      ForEachRun(text, InPlainWord, [&](std::string_view word, std::size_t) {
        if (word.size() > needle.size()) needle = word;
      });
    }
    if (!needle.empty()) needles_[name] = graph.terms.AddView(TermKind::kString, needle);
  }
  seen_.resize(terms_.size());
  ScanGraph(graph, false);
  for (const auto& [term, kernel] : graph.kernels) ScanGraph(*kernel, true);
  for (const std::string_view kernel : graph.undecoded_kernels) ScanText(kernel);
}

void Mentions::ScanGraph(const Graph& graph, bool is_kernel) {
  const Terms& terms = graph.terms;
  enum Use : std::uint8_t { kUnused, kUsed, kUsedInDictionary };
  std::vector<Use> uses(terms.size());
  for (const Node& node : graph.nodes) {
    uses[node.properties] = uses[node.attributes] = uses[node.type] = kUsed;
  }
  uses[graph.data] = kUsed;
  for (TermId id = terms.size() - 1; id != kNoTerm; --id) {
    if (uses[id] == kUnused) continue;
    const TermKind kind = terms.kind(id);
    const auto children = terms.children(id);
    for (std::size_t i = 0; i < children.size(); ++i) {
      if (kind != TermKind::kDictionary) {
        uses[children[i]] = std::max(uses[children[i]], kUsed);
      } else if (i % 2 == 1) {
        uses[children[i]] = kUsedInDictionary;
      } else if (uses[id] == kUsedInDictionary) {
        Note(terms.text(children[i]));  // may be a table by name, unlike an operation's own keys
      }
    }
    if (kind == TermKind::kString || kind == TermKind::kSymbol || kind == TermKind::kOpaque ||
        (is_kernel && (kind == TermKind::kMesh || kind == TermKind::kAxis))) {
      ScanText(terms.text(id));
    }
  }
}

void Mentions::ScanText(std::string_view text) {
  constexpr std::size_t kLongestEscape = 5;  // \u00e9
  const auto note = [&](std::string_view word, std::size_t offset) {
    Note(word);
    if (offset == 0 || text[offset - 1] != '\\') return;
    for (std::size_t skip = 1; skip <= kLongestEscape && skip < word.size(); ++skip) {
      Note(word.substr(skip));
    }
  };
  ForEachRun(text, InPlainWord, note);
  ForEachRun(text, IsNameCharacter, note);
  saw_binary_ = saw_binary_ || std::ranges::any_of(text, [](char c) {
                  return c > kRegionHole && c < ' ' && !IsSpace(c);
                });
}

}  // namespace isocache::normalize
