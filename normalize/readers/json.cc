// JSON by value.
#include <charconv>
#include <vector>

#include "normalize/readers/readers.h"
#include "normalize/readers/text_cursor.h"

namespace isocache::normalize {
namespace {

void AppendUtf8(std::uint32_t code, std::string& out) {
  const int extra = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>("\x00\xC0\xE0\xF0"[extra] | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 63));
}

// The one spelling of 0.DIGITS times ten to the power `point`. It never looks like an integer.
std::string SpellDecimal(std::string_view digits, std::int64_t point) {
  const std::size_t first = digits.find_first_not_of('0');
  if (first == std::string_view::npos) return "0.0";
  std::string text(digits.substr(first, digits.find_last_not_of('0') + 1 - first));
  point -= static_cast<std::int64_t>(first);
  if (point > 16 || point < -3) {
    if (text.size() > 1) text.insert(1, ".");
    return text + "e" + std::to_string(point - 1);
  }
  if (point <= 0) return "0." + std::string(-point, '0') + text;
  if (text.size() <= static_cast<std::size_t>(point)) text.resize(point + 1, '0');
  return text.insert(point, ".");
}

class JsonReader {
 public:
  JsonReader(Graph& graph, std::string_view text)
      : terms_(graph.terms), in_(text, TextCursor::Comments::kLineAndBlock) {}

  TermId Document() {
    const TermId value = Value();
    in_.Next();
    if (!in_.AtEnd()) in_.FailExpecting("nothing after the JSON value");
    return value;
  }

 private:
  TermId Value() {
    switch (in_.Next()) {
      case '{':
        return Object();
      case '[':
        return Array();
      case '"':
        return String();
      default:
        return Scalar();
    }
  }

  TermId Array() {
    const TextCursor::Nested nested(in_);
    in_.Advance();
    const std::size_t first = items_.size();
    if (!in_.Accept(']')) {
      do {
        const TermId item = Value();
        items_.push_back(item);
      } while (in_.Accept(','));
      if (!in_.Accept(']')) in_.FailExpecting("',' or ']'");
    }
    const TermId list = terms_.AddList(std::span(items_).subspan(first));
    items_.resize(first);
    return list;
  }

  TermId Object() {
    const TextCursor::Nested nested(in_);
    const std::size_t start = in_.offset();
    in_.Advance();
    const std::size_t first = entries_.size();
    if (!in_.Accept('}')) {
      do {
        if (in_.Next() != '"') in_.FailExpecting("a key in double quotes");
        const TermId key = String();
        in_.Expect(':');
        const TermId value = Value();
        entries_.push_back({key, value});
      } while (in_.Accept(','));
      if (!in_.Accept('}')) in_.FailExpecting("',' or '}'");
    }
    const auto entries = std::span(entries_).subspan(first);
    if (const auto fault = FindDuplicateKey(terms_, entries)) in_.Fail(start, *fault);
    const TermId object = terms_.AddDictionary(entries);
    entries_.resize(first);
    return object;
  }

  TermId String() {
    const std::size_t start = in_.offset() + 1;
    const std::string_view raw = in_.TakeQuoted();
    for (std::size_t i = 0; i < raw.size(); ++i) {
      if (static_cast<unsigned char>(raw[i]) < 0x20) {
        in_.Fail(start + i, "a control character in a JSON string must be escaped");
      }
    }
    if (raw.find('\\') == std::string_view::npos) return terms_.AddView(TermKind::kString, raw);
    decoded_.clear();
    for (std::size_t i = 0; i < raw.size(); ++i) {
      if (raw[i] != '\\') {
        decoded_ += raw[i];
      } else if (const auto which = std::string_view("\"\\/bfnrt").find(raw[i + 1]);
                 which != std::string_view::npos) {
        decoded_ += "\"\\/\b\f\n\r\t"[which];
        ++i;
      } else {
        int code = CodeUnit(raw.substr(i));
        if (code < 0) in_.Fail(start + i, "unknown escape " + Quoted(raw.substr(i, 6)));
        const int low = CodeUnit(raw.substr(i + 6));
        if (code >> 10 == 0x36 && low >> 10 == 0x37) {
          code = 0x10000 + ((code & 1023) << 10) + (low & 1023);
          i += 6;
        }
        AppendUtf8(code, decoded_);
        i += 5;
      }
    }
    return terms_.Add(TermKind::kString, decoded_);
  }

  // The value of a leading \uXXXX, or -1.
  static int CodeUnit(std::string_view text) {
    if (text.size() < 6 || !text.starts_with("\\u")) return -1;
    int code = 0;
    for (const char digit : text.substr(2, 4)) {
      if (HexValue(digit) < 0) return -1;
      code = code * 16 + HexValue(digit);
    }
    return code;
  }

  std::string_view Digits() {
    const std::string_view digits = in_.TakeWhile(IsDigit);
    if (digits.empty()) in_.FailExpecting("a digit");
    return digits;
  }

  // Integers stay apart from decimals, as they do in most programs that read JSON.
  TermId Scalar() {
    static constexpr std::string_view kWords[] = {"true", "false",    "null",
                                                  "NaN",  "Infinity", "-Infinity"};
    const std::size_t start = in_.offset();
    const bool negative = in_.Accept('-');
    if (!IsDigit(in_.Peek())) {
      in_.TakeWord();
      const std::string_view word = in_.Since(start);
      if (IsOneOf(word, kWords)) return terms_.AddView(TermKind::kLiteral, word);
      in_.Seek(start);
      in_.FailExpecting("a JSON value");
    }
    const std::string_view whole = Digits();
    if (whole.size() > 1 && whole[0] == '0') in_.Fail(start, "a JSON number cannot start with 0");
    if (in_.Peek() != '.' && (in_.Peek() | 32) != 'e') {
      return terms_.AddView(TermKind::kLiteral, in_.Since(start));
    }
    decoded_ = whole;
    if (in_.Peek() == '.') {
      in_.Advance();
      decoded_ += Digits();
    }
    std::int64_t point = static_cast<std::int64_t>(whole.size());
    if ((in_.Peek() | 32) == 'e') {
      in_.Advance();
      const bool down = in_.Peek() == '-';
      if (down || in_.Peek() == '+') in_.Advance();
      const std::string_view digits = Digits();
      std::int32_t power = 0;
      if (std::from_chars(digits.data(), digits.data() + digits.size(), power).ec != std::errc()) {
        in_.Fail(start, "this number's exponent is past the limit of 2147483647");
      }
      point += down ? -power : power;
    }
    return terms_.Add(TermKind::kLiteral, (negative ? "-" : "") + SpellDecimal(decoded_, point));
  }

  Terms& terms_;
  TextCursor in_;
  std::vector<TermId> items_;
  std::vector<Terms::Entry> entries_;
  std::string decoded_;
};

}  // namespace

TermId ReadJson(Graph& graph, std::string_view text) { return JsonReader(graph, text).Document(); }

}  // namespace isocache::normalize
