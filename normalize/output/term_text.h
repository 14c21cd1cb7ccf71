// Terms as people read them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "normalize/graph/graph.h"

namespace isocache::normalize {

class TermPrinter {
 public:
  // Stops, with "...", once `limit` bytes are written.
  TermPrinter(const Graph& graph, std::string& out, std::size_t limit = std::string::npos)
      : graph_(graph), terms_(graph.terms), out_(out), limit_(limit) {}

  void Print(TermId id);

  // Where set, these write a term in the printer's place, and what stands in a hole.
  std::function<bool(TermId)> substitute;
  std::function<void(char hole)> fill_hole;

 private:
  bool Full();
  void PrintSyntax(TermId id);
  void PrintItems(TermId id);
  void PrintBytes(std::string_view bytes, bool quoted);
  void PrintDense(TermId id);

  const Graph& graph_;
  const Terms& terms_;
  std::string& out_;
  std::size_t limit_;
  bool cut_ = false;
};

std::string ShowTerm(const Graph& graph, TermId id, std::size_t limit = 120);

// The elements of a kDense term, where each takes whole bytes.
class DenseElements {
 public:
  static std::optional<DenseElements> Of(const Terms& terms, TermId id);
  std::size_t size() const { return bytes_.size() / width_; }
  std::size_t width() const { return width_; }
  std::string operator[](std::size_t index) const;

 private:
  std::string_view bytes_;
  std::string_view type_;
  std::size_t width_ = 0;
};

}  // namespace isocache::normalize
