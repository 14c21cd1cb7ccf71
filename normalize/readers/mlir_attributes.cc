// The attributes in MLIR text that are more than tokens: dictionaries, constants and strings.
#include <algorithm>

#include "normalize/readers/mlir_reader.h"
#include "normalize/readers/readers.h"

namespace isocache::normalize {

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
  if (const auto fault = FindDuplicateKey(terms_, entries)) in_.Fail(offset, *fault);
  if (context.in_arguments && operation_->is_function) {
    const auto labels = std::ranges::remove_if(entries, [&](Terms::Entry entry) {
      return IsOneOf(terms_.text(entry.key), kArgumentLabels) &&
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
