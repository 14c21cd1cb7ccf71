// The one bounds-checked cursor under the text readers.
#pragma once

#include <string>
#include <string_view>

#include "normalize/graph/characters.h"
#include "normalize/graph/graph.h"

namespace isocache::normalize {

class TextCursor {
 public:
  enum class Comments { kNone, kLine, kLineAndBlock };

  TextCursor(std::string_view text, Comments comments)
      : text_(text), end_(text.data() + text.size()), at_(text.data()), comments_(comments) {}

  bool AtEnd() const { return at_ == end_; }
  // NUL past the end.
  char Peek(std::size_t ahead = 0) const {
    return static_cast<std::size_t>(end_ - at_) > ahead ? at_[ahead] : '\0';
  }
  std::string_view Rest() const { return {at_, end_}; }
  std::size_t offset() const { return at_ - text_.data(); }
  std::string_view Since(std::size_t offset) const { return {text_.data() + offset, at_}; }
  // The caller has seen that this many characters are left.
  void Advance(std::size_t count = 1) { at_ += count; }
  void Seek(std::size_t offset) { at_ = text_.data() + offset; }

  // Skips spacing and comments, and returns the next character.
  [[gnu::always_inline]] char Next() {
    if (at_ != end_ && *at_ == ' ') ++at_;
    return at_ != end_ && *at_ > ' ' && *at_ != '/' ? *at_ : SkipToNext();
  }
  [[gnu::always_inline]] bool Accept(char c) {
    if (Next() != c) return false;
    ++at_;
    return true;
  }
  [[gnu::always_inline]] void Expect(char c) {
    if (!Accept(c)) FailExpecting(c);
  }
  template <typename Predicate>
  [[gnu::always_inline]] std::string_view TakeWhile(Predicate wanted) {
    const char* first = at_;
    const char* last = first;
    while (last != end_ && wanted(*last)) ++last;
    at_ = last;
    return {first, last};
  }
  [[gnu::always_inline]] std::string_view TakeWord() {
    return TakeWhile([](char c) { return IsWordCharacter(c); });
  }

  // From an opening quote to past its closing one. Returns what lies between, escapes and all.
  std::string_view TakeQuoted();

  // A constant's numbers up to `closer`, which is left in place. Long ones are digested as they
  // are read. Returns kNoTerm, with the cursor unmoved, if there is more there than numbers.
  TermId TakeLiteral(Graph& graph, char closer);

  Comments comments() const { return comments_; }
  void set_comments(Comments comments) { comments_ = comments; }

  // Counts one level of nesting for as long as it lives.
  class Nested {
   public:
    explicit Nested(TextCursor& cursor) : cursor_(cursor) { cursor.CheckDepth(++cursor.depth_); }
    Nested(const Nested&) = delete;
    ~Nested() { --cursor_.depth_; }

   private:
    TextCursor& cursor_;
  };
  std::size_t depth() const { return depth_; }
  void CheckDepth(std::size_t depth) const {
    if (depth > kMaxNesting) FailNesting();
  }

  [[noreturn]] void Fail(std::size_t offset, const std::string& cause,
                         Refusal::Kind kind = Refusal::Kind::kMalformed) const;
  // Reports truncation if the text has ended.
  [[noreturn]] void FailExpecting(std::string_view wanted) const;
  [[noreturn]] void FailExpecting(char wanted) const;
  [[noreturn]] void FailElided(std::size_t offset) const;

 private:
  char SkipToNext();
  bool SkipComment();
  [[noreturn]] void FailNesting() const;

  std::string_view text_;
  const char* end_;
  const char* at_;
  Comments comments_;
  std::size_t depth_ = 0;
};

}  // namespace isocache::normalize
