// What the rules know of operations, and one way to their attributes in every form.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "normalize/graph/graph.h"

namespace isocache::normalize {

enum class Role : std::uint8_t {
  kOther,
  kModule,
  kFunction,  // HLO: a computation
  kEntry,     // HLO's ENTRY
  kMesh,
  kCall,
  kComposite,
  kCustomCall,
  kHostTransfer,
};

class Attributes {
 public:
  explicit Attributes(Graph& graph)
      : graph_(graph), terms_(graph.terms), roles_(terms_.size(), kUnclassified) {}

  [[gnu::always_inline]] Role RoleOf(const Node& node) {
    if (roles_[node.name] == kUnclassified) roles_[node.name] = Classify(terms_.text(node.name));
    return roles_[node.name];
  }

  // Looks among properties, attributes and the dictionary of a custom syntax. kNoTerm if absent.
  TermId Get(const Node& node, std::string_view key) const;
  // Replaces the value that Get returns; kNoTerm removes it.
  void Set(Node& node, std::string_view key, TermId value);
  // The same for a dictionary.
  TermId With(TermId dictionary, std::string_view key, TermId value);

  // The @name that a custom syntax starts with, after any visibility, or kNoTerm.
  TermId LeadingSymbol(const Node& node) const;
  void SetLeadingSymbol(Node& node, TermId value);

  // What a custom call calls.
  std::string_view CallTarget(const Node& node) const;

 private:
  static constexpr Role kUnclassified{0xFF};

  Role Classify(std::string_view name) const;
  TermId WithChild(TermId parent, std::size_t index, TermId child);

  Graph& graph_;
  Terms& terms_;
  std::vector<Role> roles_;  // by name
  // Many operations may share one large dictionary.
  std::map<std::tuple<TermId, std::string_view, TermId>, TermId> edits_;
};

}  // namespace isocache::normalize
