// The canonical form as text, a line for each operation.
#include <algorithm>

#include "normalize/output/output.h"
#include "normalize/output/term_text.h"

namespace isocache::normalize {
namespace {

class Listing {
 public:
  explicit Listing(const Graph& graph)
      : graph_(graph), terms_(graph.terms), printer_(graph, out_), hashes_(HashTerms(terms_)) {
    FindSharedTerms();
    printer_.substitute = [this](TermId id) { return Substitute(id); };
    printer_.fill_hole = [this](char hole) { FillHole(hole); };
  }

  std::string Write() {
    if (graph_.form == Form::kJson) {
      WriteJson(graph_.data, 0);
      out_ += '\n';
    } else {
      if (graph_.module != 0) WriteNode(graph_.module, 0, 0);
      for (std::size_t i = 0; i < graph_.units.size(); ++i) WriteUnit(i);
      if (graph_.data != kNoTerm) {
        out_ += "data ";
        printer_.Print(graph_.data);
        out_ += '\n';
      }
    }
    while (!undefined_.empty()) {
      defining_ = undefined_.back();
      undefined_.pop_back();
      out_ += AliasOf(defining_) + " = ";
      if (terms_.kind(defining_) == TermKind::kKernel) {
        out_ += "{\n" + WriteListing(*graph_.kernels.at(defining_)) + "}";
      } else if (graph_.form == Form::kJson) {
        WriteJson(defining_, 0);
      } else {
        printer_.Print(defining_);
      }
      out_ += '\n';
    }
    return std::move(out_);
  }

 private:
  enum class Sharing : std::uint8_t { kInline, kAliased, kListed };

  // A long term that is used twice is written once, which keeps the listing linear.
  void FindSharedTerms() {
    constexpr std::uint64_t kLongest = 200;
    std::vector<std::uint8_t> uses(terms_.size());
    const auto use = [&](TermId id) { uses[id] = std::min(uses[id] + 1, 2); };
    use(graph_.data);
    for (const NodeId unit : graph_.units) {
      for (NodeId id = unit; id < graph_.nodes[unit].end; ++id) {
        const Node& node = graph_.nodes[id];
        for (const TermId term : {node.properties, node.attributes, node.type}) use(term);
      }
    }
    use(graph_.nodes.empty() ? kNoTerm : graph_.nodes[graph_.module].properties);
    use(graph_.nodes.empty() ? kNoTerm : graph_.nodes[graph_.module].attributes);
    for (TermId id = terms_.size() - 1; id != kNoTerm; --id) {
      if (uses[id] > 0) std::ranges::for_each(terms_.children(id), use);
    }
    std::vector<std::uint64_t> sizes(terms_.size());
    std::vector<bool> has_holes(terms_.size());
    sharing_.resize(terms_.size());
    for (TermId id = 1; id < terms_.size(); ++id) {
      sizes[id] = terms_.text(id).size() + 2;
      has_holes[id] = graph_.form == Form::kMlirText && terms_.kind(id) == TermKind::kSyntax &&
                      terms_.text(id).find_first_of("\2\3\4\5") != std::string_view::npos;
      for (const TermId child : terms_.children(id)) {
        sizes[id] = std::min(sizes[id] + sizes[child], kLongest + 1);
        has_holes[id] = has_holes[id] || has_holes[child];
      }
      if (terms_.kind(id) == TermKind::kKernel ||
          (uses[id] > 1 && sizes[id] > kLongest && !has_holes[id])) {
        sharing_[id] = Sharing::kAliased;
      }
    }
  }

  // By content, so that one more alias does not renumber the others.
  std::string AliasOf(TermId id) const {
    std::string bytes;
    for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(hashes_[id] >> shift);
    return (terms_.kind(id) == TermKind::kKernel ? "#kernel_" : "#shared_") + Hex(bytes);
  }

  bool Substitute(TermId id) {
    if (sharing_[id] == Sharing::kInline || id == defining_) return false;
    if (sharing_[id] == Sharing::kAliased) undefined_.push_back(id);
    sharing_[id] = Sharing::kListed;
    out_ += AliasOf(id);
    return true;
  }

  void WriteValue(std::uint32_t value) { out_ += "%" + std::to_string(value - first_value_); }

  void FillHole(char hole) {
    auto& rest = hole == kSuccessorHole ? successors_ : operands_;
    if (hole == kRegionHole || rest.empty()) {
      out_ += "{...}";
      return;
    }
    if (hole == kSuccessorHole) {
      out_ += "^" + std::to_string(rest[0]);
    } else {
      WriteValue(rest[0]);
    }
    rest = rest.subspan(1);
  }

  void WriteUnit(std::size_t index) {
    const NodeId unit = graph_.units[index];
    const auto has_values = [&](NodeId id) { return graph_.nodes[id].value_count > 0; };
    if (index == 0) shares_values_ = std::ranges::any_of(graph_.units, has_values);
    first_value_ = shares_values_ ? 0 : graph_.nodes[unit].first_value;
    out_ += "unit " + std::to_string(index) + ":\n";
    std::vector<NodeId> ends;
    std::vector<std::size_t> blocks;  // how many each open region has had
    for (NodeId id = unit; id < graph_.nodes[unit].end; ++id) {
      while (!ends.empty() && ends.back() <= id) ends.pop_back();
      blocks.resize(ends.size());
      const bool is_block = graph_.nodes[id].kind == NodeKind::kBlock;
      WriteNode(id, ends.size() + 1, is_block ? blocks.back()++ : 0);
      ends.push_back(graph_.nodes[id].end);
    }
  }

  void WriteNode(NodeId id, std::size_t depth, std::size_t block) {
    const Node& node = graph_.nodes[id];
    out_.append(depth, ' ');
    if (node.kind == NodeKind::kRegion) out_ += "region";
    if (node.kind == NodeKind::kBlock) out_ += "^" + std::to_string(block);
    if (node.value_count > 0) {
      if (node.kind == NodeKind::kBlock) out_ += ' ';
      WriteValue(node.first_value);
      if (node.value_count > 1) out_ += ":" + std::to_string(node.value_count);
      if (node.kind == NodeKind::kOperation) out_ += " = ";
    }
    out_ += Printable(terms_.text(node.name), kMaxInlineBytes);
    operands_ = graph_[node.operands];
    successors_ = graph_[node.successors];
    const bool custom = graph_.HasCustomSyntax(node);
    if (!custom) WriteRemainingReferences();
    for (const auto& [before, term] : {std::pair{" named ", node.symbol},
                                       {custom ? " " : " with ", node.properties},
                                       {" ", node.attributes},
                                       {" : ", node.type}}) {
      if (term == kNoTerm || (custom && term == node.properties && terms_.text(term).empty()))
        continue;
      out_ += before;
      printer_.Print(term);
    }
    WriteRemainingReferences();
    for (const std::uint32_t unit : graph_[node.callees]) {
      out_ += " calls unit " + std::to_string(unit);
    }
    out_ += '\n';
  }

  void WriteRemainingReferences() {
    for (const char hole : {kOperandHole, kSuccessorHole}) {
      const auto& rest = hole == kOperandHole ? operands_ : successors_;
      if (rest.empty()) continue;
      for (out_ += '('; !rest.empty(); out_ += rest.empty() ? ")" : ", ") FillHole(hole);
    }
  }

  void WriteJson(TermId id, std::size_t depth) {
    const auto items = terms_.children(id);
    if (terms_.depth(id) == 0) return printer_.Print(id);
    if (Substitute(id)) return;
    const bool keyed = terms_.kind(id) == TermKind::kDictionary;
    out_ += keyed ? '{' : '[';
    for (std::size_t i = 0; i < items.size(); ++i) {
      out_ += i > 0 ? ",\n" : "\n";
      out_.append(depth + 1, ' ');
      if (keyed) {
        printer_.Print(items[i++]);
        out_ += ": ";
      }
      WriteJson(items[i], depth + 1);
    }
    ((out_ += '\n').append(depth, ' ')) += keyed ? '}' : ']';
  }

  const Graph& graph_;
  const Terms& terms_;
  std::string out_;
  TermPrinter printer_;
  std::vector<std::uint64_t> hashes_;
  std::vector<Sharing> sharing_;
  std::vector<TermId> undefined_;
  TermId defining_ = kNoTerm;
  bool shares_values_ = false;
  std::uint32_t first_value_ = 0;
  std::span<const std::uint32_t> operands_;  // of the current node, and not yet written
  std::span<const std::uint32_t> successors_;
};

}  // namespace

std::string WriteListing(const Graph& graph) { return Listing(graph).Write(); }

}  // namespace isocache::normalize
