#include "normalize/output/term_diff.h"

#include <algorithm>

#include "normalize/graph/scalars.h"
#include "normalize/output/output.h"
#include "normalize/output/term_text.h"
#include "normalize/readers/text_cursor.h"

namespace isocache::normalize {
namespace {

constexpr std::size_t kLongestValue = 120;

std::size_t CommonPrefix(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::string Excerpt(std::string_view text, std::size_t offset) {
  const std::size_t start = offset - std::min<std::size_t>(offset, 24);
  return (start > 0 ? "..." : "") + Printable(text.substr(start, 64), 56);
}

// Yields the numbers of a constant one by one, and then nothing.
class Numbers {
 public:
  Numbers(const Side& side, TermId id)
      : in_(side.terms.kind(id) == TermKind::kDigest ? side.graph.literal_sources.at(id)
                                                     : side.terms.text(id),
            TextCursor::Comments::kLineAndBlock) {}

  std::string_view Next() {
    while (!IsNumberCharacter(in_.Next()) && !in_.AtEnd()) in_.Advance();
    return in_.TakeWhile(IsNumberCharacter);
  }

 private:
  TextCursor in_;
};

class TermComparison {
 public:
  TermComparison(const Side& a, TermId x, const Side& b, TermId y) : a_(a), b_(b), x_(x), y_(y) {}

  TermDifference Run() {
    while (Descend()) {
    }
    if (Both(TermKind::kKernel)) {
      result_.kernel_a = a_.graph.kernels.at(x_).get();
      result_.kernel_b = b_.graph.kernels.at(y_).get();
    } else if (!CompareElements() && !CompareHexElements() && !CompareNumbers()) {
      ShowValues();
    }
    return result_;
  }

 private:
  bool Both(TermKind kind) const { return a_.terms.kind(x_) == kind && b_.terms.kind(y_) == kind; }
  bool Differ(TermId x, TermId y) const { return a_.hashes[x] != b_.hashes[y]; }

  bool Enter(TermId x, TermId y) {
    parent_text_ = a_.terms.text(x_);
    x_ = x;
    y_ = y;
    return true;
  }

  // Moves to the first pair of children that differ, if the terms are otherwise alike.
  bool Descend() {
    const auto xs = a_.terms.children(x_);
    const auto ys = b_.terms.children(y_);
    const auto is_keyed = [](const Side& side, TermId id) {
      return side.terms.kind(id) == TermKind::kDictionary;
    };
    if ((is_keyed(a_, x_) && (is_keyed(b_, y_) || (y_ == kNoTerm && result_.path.empty()))) ||
        (is_keyed(b_, y_) && x_ == kNoTerm && result_.path.empty())) {
      return DescendByKey(xs, ys);
    }
    std::size_t i = 0;
    while (i < xs.size() && i < ys.size() && !Differ(xs[i], ys[i])) ++i;
    if (Both(TermKind::kList) && (i < xs.size() || i < ys.size())) {
      result_.path += "[" + std::to_string(i) + "]";
      return Enter(i < xs.size() ? xs[i] : kNoTerm, i < ys.size() ? ys[i] : kNoTerm);
    }
    if (i == xs.size() || i == ys.size() || a_.terms.kind(x_) != b_.terms.kind(y_) ||
        a_.terms.text(x_) != b_.terms.text(y_)) {
      return false;
    }
    // A short term says more as a whole than its part would: tensor<4xf32>, not f32.
    const TermKind part = a_.terms.kind(xs[i]);
    const bool is_fragment = part == TermKind::kSyntax || part == TermKind::kOpaque ||
                             part == TermKind::kPosition || part == TermKind::kAxis;
    if (is_fragment && a_.terms.kind(x_) != TermKind::kDense &&
        ShowTerm(a_.graph, x_).size() < kLongestValue &&
        ShowTerm(b_.graph, y_).size() < kLongestValue) {
      return false;
    }
    return Enter(xs[i], ys[i]);
  }

  bool DescendByKey(std::span<const TermId> xs, std::span<const TermId> ys) {
    std::size_t i = 0;
    while (i < xs.size() && i < ys.size() && !Differ(xs[i], ys[i])) ++i;
    i -= i % 2;
    if (i == xs.size() && i == ys.size()) return false;
    const std::string_view key = i == xs.size() ? b_.terms.text(ys[i])
                                 : i == ys.size()
                                     ? a_.terms.text(xs[i])
                                     : std::min(a_.terms.text(xs[i]), b_.terms.text(ys[i]));
    if (!key.empty() && std::ranges::all_of(key, IsNameCharacter)) {
      result_.path += (result_.path.empty() ? "" : ".") + Printable(key);
    } else {
      result_.path += "[" + Quoted(key) + "]";
    }
    return Enter(a_.terms.Lookup(x_, key), b_.terms.Lookup(y_, key));
  }

  void AddToPath(const std::string& step) {
    result_.part = step;
    result_.path += (result_.path.empty() ? "" : ", ") + step;
  }

  bool CompareElements() {
    if (!Both(TermKind::kDense) || Differ(a_.terms.children(x_)[0], b_.terms.children(y_)[0])) {
      return false;
    }
    const auto xs = DenseElements::Of(a_.terms, x_);
    const auto ys = DenseElements::Of(b_.terms, y_);
    if (!xs || !ys || xs->size() != ys->size()) return false;
    const std::size_t index = CommonPrefix(a_.terms.text(x_), b_.terms.text(y_)) / xs->width();
    if (index >= xs->size()) return false;
    if (xs->size() > 1) AddToPath("element " + std::to_string(index));
    result_.a = (*xs)[index];
    result_.b = (*ys)[index];
    return true;
  }

  // dense<"0x..."> : tensor<4096xf32>
  bool CompareHexElements() {
    if (!Both(TermKind::kData) || !parent_text_.ends_with('>')) return false;
    std::string_view type = parent_text_.substr(0, parent_text_.size() - 1);
    type.remove_prefix(type.find_last_of("x<") + 1);
    const std::size_t digits = ScalarWidth(type) / 4;
    const std::string_view x = a_.terms.text(x_);
    const std::string_view y = b_.terms.text(y_);
    if (digits == 0 || digits > 16 || digits % 2 != 0 || x.size() != y.size() ||
        !x.starts_with("0x") || !y.starts_with("0x")) {
      return false;
    }
    const std::size_t index = (CommonPrefix(x, y) - 2) / digits;
    const std::size_t start = 2 + index * digits;
    if (start + digits > x.size()) return false;
    const auto element = [&](std::string_view hex) {
      std::uint64_t bits = 0;
      for (std::size_t i = start + digits; i > start; i -= 2) {
        bits = bits << 8 | (HexValue(hex[i - 2]) & 15) << 4 | (HexValue(hex[i - 1]) & 15);
      }
      return FormatScalar(type, bits);
    };
    if (element(x) == element(y)) return false;
    AddToPath("element " + std::to_string(index));
    result_.a = element(x);
    result_.b = element(y);
    return true;
  }

  bool CompareNumbers() {
    const auto is_numbers = [](const Side& side, TermId id) {
      return side.terms.kind(id) == TermKind::kDigest ||
             (side.terms.kind(id) == TermKind::kLiteral &&
              side.terms.text(id).find(',') != std::string_view::npos);
    };
    if (!is_numbers(a_, x_) || !is_numbers(b_, y_)) return false;
    Numbers xs(a_, x_);
    Numbers ys(b_, y_);
    for (std::size_t index = 0;; ++index) {
      const std::string_view x = xs.Next();
      const std::string_view y = ys.Next();
      if (x.empty() && y.empty()) return false;
      if (x == y) continue;
      AddToPath("element " + std::to_string(index));
      result_.a = x.empty() ? "nothing" : Printable(x);
      result_.b = y.empty() ? "nothing" : Printable(y);
      return true;
    }
  }

  void ShowValues() {
    result_.a = ShowTerm(a_.graph, x_, kLongestValue);
    result_.b = ShowTerm(b_.graph, y_, kLongestValue);
    if (CommonPrefix(result_.a, result_.b) < kLongestValue / 2 && result_.a != result_.b) return;
    // What differs lies far into the values.
    const bool is_syntax = Both(TermKind::kSyntax);
    constexpr std::size_t kLongestSearch = 1 << 20;
    const std::string whole_a = is_syntax ? ShowTerm(a_.graph, x_, kLongestSearch) : "";
    const std::string whole_b = is_syntax ? ShowTerm(b_.graph, y_, kLongestSearch) : "";
    const std::string_view x = is_syntax ? whole_a : a_.terms.text(x_);
    const std::string_view y = is_syntax ? whole_b : b_.terms.text(y_);
    if (x == y || (result_.a != result_.b && std::max(x.size(), y.size()) < kLongestValue)) return;
    const std::size_t offset = CommonPrefix(x, y);
    if (Both(TermKind::kDense) || (Both(TermKind::kData) && !x.starts_with("0x"))) {
      AddToPath("byte " + std::to_string(offset));
      result_.a = "0x" + Hex(x.substr(offset, 8));
      result_.b = "0x" + Hex(y.substr(offset, 8));
      return;
    }
    if (!is_syntax) {
      const bool hex = Both(TermKind::kData) && offset >= 2;
      AddToPath("byte " + std::to_string(hex ? offset / 2 - 1 : offset));
    }
    result_.a = Excerpt(x, offset);
    result_.b = Excerpt(y, offset);
  }

  const Side& a_;
  const Side& b_;
  TermId x_;
  TermId y_;
  std::string_view parent_text_;
  TermDifference result_;
};

}  // namespace

Side::Side(const Graph& graph) : graph(graph), terms(graph.terms), hashes(HashTerms(terms)) {}

TermDifference CompareTerms(const Side& a, TermId in_a, const Side& b, TermId in_b) {
  return TermComparison(a, in_a, b, in_b).Run();
}

std::string DescribeByteDifference(std::string_view a, std::string_view b) {
  const std::size_t offset = CommonPrefix(a, b);
  const bool binary = a.substr(0, 64).find('\0') != std::string_view::npos;
  return (binary ? PlaceInBytes(offset) : PlaceInText(a, offset)) + "'" + Excerpt(a, offset) +
         "' vs '" + Excerpt(b, offset) + "'";
}

}  // namespace isocache::normalize
