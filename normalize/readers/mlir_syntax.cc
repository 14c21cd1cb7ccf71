// MLIR text below the level of operations: tokens, brackets, dictionaries and strings.
#include <algorithm>

#include "normalize/readers/mlir_reader.h"
#include "normalize/readers/readers.h"

namespace isocache::normalize {
namespace {

// A longer group becomes a term of its own. The rule looks only at what the group holds, so an
// alias and its value written out give the same term.
constexpr std::size_t kMaxInlineGroup = 96;

bool IsListOfChildren(std::string_view text) {
  if (text.size() < 3 || text.size() % 2 == 0 || text[0] != '[') return false;
  for (std::size_t i = 1; i + 1 < text.size(); ++i) {
    if (text[i] != (i % 2 == 1 ? kChildHole : ',')) return false;
  }
  return text.back() == ']';
}

}  // namespace

TermId ReadMlirAttribute(Graph& graph, std::string_view text) {
  return MlirReader(graph, text).ReadAttribute();
}

TermId MlirReader::ReadAttribute() {
  const Start start = Begin();
  ReadTokens({.in_attribute = true});
  if (!in_.AtEnd()) in_.FailExpecting("nothing after the attribute");
  CheckReferences();
  return Fold(start);
}

TermId MlirReader::Fold(Start start, TermKind kind) {
  const std::string_view text = std::string_view(text_).substr(start.text);
  const auto children = std::span(children_).subspan(start.children);
  const TermId term = text.size() == 1 && children.size() == 1 ? children[0]
                      : IsListOfChildren(text)                 ? terms_.AddList(children)
                                                               : terms_.Add(kind, text, children);
  text_.resize(start.text);
  children_.resize(start.children);
  return term;
}

void MlirReader::AppendChild(TermId child) {
  text_ += kChildHole;
  children_.push_back(child);
}

void MlirReader::AppendWord(std::string_view word) {
  if (!text_.empty() && IsWordCharacter(text_.back())) text_ += ' ';
  text_ += word;
}

// Never folded to an only child.
TermId MlirReader::TokensSince(Start start) {
  return terms_.Add(TermKind::kSyntax, std::string_view(text_).substr(start.text),
                    std::span(children_).subspan(start.children));
}

void MlirReader::AppendTokens(TermId tokens) {
  if (IsWordCharacter(terms_.text(tokens)[0])) {
    AppendWord(terms_.text(tokens));
  } else {
    text_ += terms_.text(tokens);
  }
  for (const TermId child : terms_.children(tokens)) children_.push_back(child);
}

// Leaves the closer, or the start of the next operation, unread.
void MlirReader::ReadTokens(Context context) {
  const std::size_t first = text_.size();
  const bool in_syntax = context.closer == 0 && context.in_operation;
  for (bool more = true; more;) {
    const char c = in_.Next();
    const std::string_view signature =
        in_syntax && (c == ':' || c == ',' || c == '(') ? PeekSignature() : "";
    more =
        signature.empty() ? ReadToken(c, context, first) : ReadSignature(signature, context, first);
  }
}

// Returns false where the run that began at `first` ends.
bool MlirReader::ReadToken(char c, Context context, std::size_t first) {
  const bool open_ended = context.closer == 0;
  // An attribute has at least one token; an operation's syntax may have none.
  const bool may_end = open_ended && (context.in_operation || text_.size() > first);
  if (IsWordCharacter(c)) {
    const std::size_t start = in_.offset();
    const std::string_view word = in_.TakeWord();
    if (word == "tensor" && !context.opaque && AppendPlainTensor(start)) return true;
    if (word == "loc" && context.in_operation && DropLocation(context)) return !open_ended;
    if (may_end && IsOperationName(word)) {
      in_.Seek(start);
      return false;
    }
    ReadWord(word);
    return true;
  }
  if (open_ended ? may_end && AtNextOperation(text_.size() > first ? text_.back() : '\0')
                 : c == context.closer || (c == ',' && context.ends_at_comma)) {
    return false;
  }
  ReadPunctuation(c, context);
  return true;
}

// A few signatures, such as ", dims = [] : (tensor<f32>) -> tensor<8xf32>", make up most of a
// program, so each is read once. This only picks a likely one: the rest of the line up to "loc".
std::string_view MlirReader::PeekSignature() const {
  constexpr std::size_t kLongestLine = 256;
  if (in_.Peek(1) == '%' || in_.Peek(2) == '%') return {};
  std::string_view line = in_.Rest().substr(0, kLongestLine);
  const std::size_t line_end = line.find('\n');
  if (line_end == std::string_view::npos) return {};
  line = line.substr(0, line_end);
  while (!line.empty() && line.back() != '>') line.remove_suffix(1);
  return line;
}

bool MlirReader::ReadSignature(std::string_view signature, Context context, std::size_t first) {
  const TermId known = signatures_.Find(TermKind::kString, signature);
  if (known != kNoTerm) {
    AppendTokens(signature_tokens_[known]);
    in_.Advance(signature.size());
    return true;
  }
  const Start start = Begin();
  const std::size_t end = in_.offset() + signature.size();
  while (in_.offset() < end) {
    if (!ReadToken(in_.Next(), context, first)) return false;
  }
  // Without these, the tokens do not depend on where they stand.
  const bool is_plain = signature.find_first_of("%^#!@\"{/") == std::string_view::npos &&
                        signature.find("loc") == std::string_view::npos &&
                        signature.find("dense_resource") == std::string_view::npos;
  if (is_plain && in_.offset() == end) {
    signature_tokens_.resize(signatures_.AddView(TermKind::kString, signature) + 1);
    signature_tokens_.back() = TokensSince(start);
  }
  return true;
}

// A short cut for what makes up most of a program, such as tensor<4x8xf32>.
bool MlirReader::AppendPlainTensor(std::size_t start) {
  if (in_.Peek() != '<') return false;
  const std::size_t opener = in_.offset();
  in_.Advance();
  const std::string_view shape = in_.TakeWord();
  if (in_.Peek() != '>' || shape.size() + 2 > kMaxInlineGroup) {
    in_.Seek(opener);
    return false;
  }
  in_.Advance();
  AppendWord(in_.Since(start));
  return true;
}

void MlirReader::ReadWord(std::string_view word) {
  AppendWord(word);
  if (IsDigit(word[0])) {
    // The sign of an exponent belongs to its number only if nothing stands between them.
    const char sign = in_.Peek();
    if ((word.back() | 32) == 'e' && (sign == '+' || sign == '-') && IsDigit(in_.Peek(1))) {
      in_.Advance();
      (text_ += sign) += in_.TakeWord();
    } else if ((word.back() | 32) == 'e') {
      text_ += ' ';
    }
  } else if ((word == "dense" || word == "dense_resource" || word == "opaque") &&
             in_.Next() == '<') {
    ReadConstant(word);
  }
}

void MlirReader::ReadPunctuation(char c, Context context) {
  const bool starts_name = IsNameCharacter(in_.Peek(1));
  switch (c) {
    case '<':
      if (in_.Peek(1) == '=') break;
      // The strings in a type, such as tensor<4xf32, "x">, are not axes.
      if (!text_.empty() && IsWordCharacter(text_.back()) && !text_.ends_with("mesh")) {
        context.names_axes = false;
      }
      return ReadGroup(context);
    case '(':
      context.names_axes = false;
      return ReadGroup(context);
    case '[':
      return ReadGroup(context);
    case '{':
      return ReadBrace(context);
    case '"':
      return AppendChild(ReadString(context.names_axes ? TermKind::kAxis : TermKind::kString));
    case '@': {
      if (!starts_name && in_.Peek(1) != '"') break;
      in_.Advance();
      const TermKind kind = context.names_axes ? TermKind::kMesh : TermKind::kSymbol;
      return AppendChild(starts_name ? terms_.AddView(kind, in_.TakeWord()) : ReadString(kind));
    }
    case '%':
      if (!context.in_operation) break;
      return ReadValue(context);
    case '^':
      if (!context.in_operation) break;
      text_ += kSuccessorHole;
      return successors_.push_back(scopes_.UseBlock(operation_->region->labels, ReadName()));
    case '#':
    case '!':
      if (!starts_name) break;
      return ReadDialectItem(ReadName(), context);
    case '-':
      if (in_.Peek(1) != '>') break;
      in_.Advance(2);
      text_ += "->";
      return;
    case '>':
      if (!text_.empty() && text_.back() == '-') text_ += ' ';
      break;
    case ',':
      if (context.in_arguments) operation_->after_argument = false;
      break;
    default:
      if (c == ')' || c == ']' || c == '}' || c < '!' || c > '~') {
        in_.FailExpecting(context.closer != 0 ? Quoted({&context.closer, 1}) : "MLIR syntax");
      }
  }
  text_ += c;
  in_.Advance();
}

void MlirReader::ReadGroup(Context context) {
  const char opener = in_.Peek();
  const Start start = Begin();

  const TextCursor::Nested nested(in_);
  context.in_arguments = context.in_operation && context.closer == 0 && opener == '(';
  context.in_attribute = context.in_attribute && opener == '[';
  context.ends_at_comma = false;
  context.closer = opener == '(' ? ')' : static_cast<char>(opener + 2);
  text_ += opener;
  in_.Advance();
  ReadTokens(context);
  text_ += context.closer;
  in_.Advance();
  if (context.in_arguments) operation_->after_argument = false;
  if (context.opaque) {
    AppendChild(Fold(start, TermKind::kOpaque));
  } else if (children_.size() > start.children || text_.size() - start.text > kMaxInlineGroup) {
    AppendChild(Fold(start));
  }
}

// A brace opens a dictionary, a region, or a list whose order may count, such as {"x", "y"}.
void MlirReader::ReadBrace(Context context) {
  if (context.in_attribute) return AppendChild(ReadDictionary(context));
  if (!context.in_operation) return ReadGroup(context);

  const std::size_t start = in_.offset();
  in_.Advance();
  const char first = in_.Next();
  bool region = first == '^' || (first == '%' && AtResultList()) ||
                (first == '}' && operation_->is_module && !text_.ends_with("attributes"));
  bool dictionary = first == '}' && operation_->is_function && context.in_arguments;
  if (first == '"') {
    in_.TakeQuoted();
    region = in_.Next() == '(';
    dictionary = in_.Next() == '=';
  } else if (IsLetter(first) || first == '_') {
    const std::string_view word = in_.TakeWord();
    const char next = in_.Next();
    const bool ends_block = word.ends_with("return") || word.ends_with("yield");
    const bool unit_key = next == ',' || (next == '}' && !ends_block);
    region = next != '=' && !unit_key;
    dictionary = next == '=' || (unit_key && operation_->known);
  }
  in_.Seek(start);

  if (region) {
    text_ += kRegionHole;
    ReadRegion();
  } else if (dictionary && (context.closer == 0 || context.in_arguments)) {
    const TermId read = ReadDictionary(context);
    const bool was_only_labels = context.in_arguments && operation_->is_function &&
                                 terms_.kind(read) == TermKind::kDictionary &&
                                 terms_.children(read).empty();
    if (!was_only_labels) AppendChild(read);
  } else {
    // Axes follow "name=" or lead the syntax. Later braces are attributes with a quoted unit key.
    if (context.closer == 0 && context.names_axes && text_.back() != '=' && text_.back() != ' ' &&
        !IsWordCharacter(text_.back())) {
      context.names_axes = false;
    }
    ReadGroup(context);
  }
}

TermId MlirReader::ReadDictionary(Context context) {
  const TextCursor::Nested nested(in_);
  const std::size_t offset = in_.offset();
  const std::size_t first = entries_.size();
  const std::size_t slots_before = operands_.size() + successors_.size() + graph_.nodes.size();
  in_.Expect('{');
  if (!in_.Accept('}')) {
    do {
      const TermId key = ReadKey();
      text_ += '=';  // keeps the value's first word apart from the text before it
      const Start start = Begin();
      if (!in_.Accept('=')) {
        text_ += "unit";
      } else {
        ReadTokens({.closer = '}',
                    .ends_at_comma = true,
                    .in_operation = context.in_operation,
                    .in_attribute = true});
        if (text_.size() == start.text) in_.FailExpecting("a value");
      }
      const TermId value = Fold(start);
      text_.pop_back();
      entries_.push_back({key, value});
    } while (in_.Accept(','));
    in_.Expect('}');
  }

  auto entries = std::span(entries_).subspan(first);
  if (const std::size_t repeat = Terms::FindRepeatedKey(entries); repeat < entries.size()) {
    in_.Fail(offset, DescribeDuplicateKey(terms_, entries, repeat));
  }
  if (context.in_arguments && operation_->is_function) {
    const auto labels = std::ranges::remove_if(entries, [&](Terms::Entry entry) {
      return IsArgumentLabel(terms_.text(entry.key)) &&
             terms_.kind(entry.value) == TermKind::kString;
    });
    entries = entries.first(entries.size() - labels.size());
  }
  TermId dictionary = kNoTerm;
  if (slots_before == operands_.size() + successors_.size() + graph_.nodes.size()) {
    dictionary = terms_.AddDictionary(entries);
  } else {
    // Sorting would part the keys from their operands, which are listed in the order written.
    const Start start = Begin();
    text_ += '{';
    for (const auto [key, value] : entries) {
      AppendChild(key);
      text_ += '=';
      AppendChild(value);
      text_ += ',';
    }
    text_.back() = '}';
    dictionary = Fold(start);
  }
  entries_.resize(first);
  return dictionary;
}

TermId MlirReader::ReadKey() {
  if (in_.Next() == '"') return ReadString(TermKind::kString);
  const std::string_view word = in_.TakeWord();
  if (word.empty()) in_.FailExpecting("a key");
  return terms_.AddView(TermKind::kString, word);
}

// An alias, or a dialect's attribute or type.
void MlirReader::ReadDialectItem(Name name, Context context) {
  static constexpr std::string_view kKnownDialects[] = {"stablehlo", "sdy", "chlo", "mhlo", "vhlo"};
  static constexpr std::string_view kNameAxes[] = {"#sdy",
                                                   "#sdy.mesh",
                                                   "#sdy.sharding",
                                                   "#sdy.sharding_per_value",
                                                   "#stablehlo.axis_ref",
                                                   "#stablehlo.mesh",
                                                   "#stablehlo.mesh_axis",
                                                   "#stablehlo.replica_group_mesh_axes"};
  const std::size_t dot = name.text.find('.');
  if (in_.Peek() != '<') {
    if (dot == std::string_view::npos) return AppendAlias(name);
    text_ += name.text;
    if (const char next = in_.Next(); next == '<' || next == '-') text_ += ' ';
    return;
  }
  text_ += name.text;
  context.in_operation = false;
  context.names_axes = !context.opaque && IsOneOf(name.text, kNameAxes);
  context.opaque = context.opaque || !IsOneOf(name.text.substr(0, dot).substr(1), kKnownDialects);
  // MLIR hands such a body to its dialect as it stands, so "//" may be content.
  const TextCursor::Comments comments = in_.comments();
  if (context.opaque) in_.set_comments(TextCursor::Comments::kNone);
  ReadGroup(context);
  in_.set_comments(comments);
}

// At the '<' of a constant. What is not read here is read as an ordinary group.
void MlirReader::ReadConstant(std::string_view word) {
  const std::size_t start = in_.offset();
  in_.Advance();
  in_.Next();
  TermId value = kNoTerm;
  if (word == "dense_resource") {
    value = ReadKey();
    if (terms_.text(value) == "__elided__") in_.FailElided(start);
    resource_uses_.emplace_back(value, start);
  } else if (word == "opaque") {
    if (in_.Rest().starts_with("\"elided_large_const\"") || in_.Rest().starts_with("\"_\"")) {
      in_.FailElided(start);
    }
  } else if (in_.Rest().starts_with("\"0x")) {
    value = ReadString(TermKind::kData);
  } else {
    value = in_.TakeLiteral(graph_, '>');
  }
  if (value == kNoTerm) return in_.Seek(start);
  in_.Expect('>');
  text_ += '<';
  AppendChild(value);
  text_ += '>';
}

TermId MlirReader::ReadString(TermKind kind) {
  const std::size_t start = in_.offset();
  const std::string_view raw = in_.TakeQuoted();
  if (raw.find('\n') != std::string_view::npos) {
    in_.Fail(start, "this string is not closed on its line");
  }
  if (raw.find('\\') == std::string_view::npos) return terms_.AddView(kind, raw);
  char* const decoded = terms_.Allocate(raw.size());
  std::size_t size = 0;
  for (std::size_t i = 0; i < raw.size(); ++i) {
    char c = raw[i];
    if (c == '\\') {
      c = raw[++i];
      if (i + 1 < raw.size() && HexValue(c) >= 0 && HexValue(raw[i + 1]) >= 0) {
        c = static_cast<char>(HexValue(c) * 16 + HexValue(raw[++i]));
      } else if (c == 'n' || c == 't') {
        c = c == 'n' ? '\n' : '\t';
      } else if (c != '"' && c != '\\') {
        in_.Fail(start + i, "unknown escape " + Quoted(raw.substr(i - 1, 2)));
      }
    }
    decoded[size++] = c;
  }
  return terms_.AddView(kind, {decoded, size});
}

}  // namespace isocache::normalize
