#include "normalize/readers/bytecode_entries.h"

#include <algorithm>
#include <limits>

#include "normalize/graph/scalars.h"
#include "normalize/readers/readers.h"

namespace isocache::normalize {
namespace {

// A fault of the file whatever the tables say, which must not be taken for a table's.
struct EntryFault : Refusal {
  EntryFault(const ByteCursor& in, const std::string& cause)
      : Refusal(Kind::kMalformed, PlaceInBytes(in.offset()) + cause) {}
};

std::string NameEnum(std::string_view format, ByteCursor& in) {
  const std::size_t name_size = format.find(' ');
  std::string_view words = format.substr(name_size + 1);
  for (std::uint64_t index = in.Number(); index > 0; --index) {
    const std::size_t space = words.find(' ');
    if (space == std::string_view::npos) in.Fail("unknown case");
    words.remove_prefix(space + 1);
  }
  return std::string(format.substr(0, name_size)) + "<" +
         std::string(words.substr(0, words.find(' '))) + ">";
}

}  // namespace

BytecodeEntries::BytecodeEntries(Graph& graph, BytecodeFile& file)
    : graph_(graph), terms_(graph.terms), file_(file), states_(file.entries.size()) {
  for (const std::string_view dialect : file.dialects) encodings_.push_back(EncodingsOf(dialect));
}

void BytecodeEntries::FailUncovered(std::size_t entry) const {
  throw UncoveredBytecode(std::string(entry < file_.attribute_count ? "an attribute" : "a type") +
                          " of dialect " + Quoted(file_.dialects[file_.entries[entry].dialect]));
}

void BytecodeEntries::CheckAllReached() const {
  const auto unreached = std::ranges::find(states_, false, &State::reached);
  if (unreached != states_.end()) FailUncovered(unreached - states_.begin());
  if (!file_.AllStringsReached()) throw UncoveredBytecode("a string that nothing refers to");
}

TermId BytecodeEntries::Decode(std::size_t entry) {
  State& state = states_[entry];
  const BytecodeFile::Entry& stored = file_.entries[entry];
  const ByteCursor start = file_.Cursor(stored.bytes);
  if (state.decoding) throw EntryFault(start, "an attribute or type contains itself");
  if (++depth_ > kMaxNesting) throw EntryFault(start, DescribeNestingLimit());
  state.reached = state.decoding = true;
  try {
    if (stored.custom) {
      ByteCursor in = start;
      const DialectEncodings& dialect = encodings_[stored.dialect];
      const auto table = entry < file_.attribute_count ? dialect.attributes : dialect.types;
      const auto encoding = std::ranges::find(table, in.Number(), &Encoding::code);
      if (encoding == table.end()) FailUncovered(entry);
      state.term = DecodeFields(*encoding, in);
      if (!in.AtEnd()) FailUncovered(entry);
    } else {
      state.term = DecodeText(entry);
    }
  } catch (const EntryFault&) {
    throw;
  } catch (const Refusal&) {
    FailUncovered(entry);
  }
  if (terms_.depth(state.term) > kMaxNesting) throw EntryFault(start, DescribeNestingLimit());
  state.decoding = false;
  --depth_;
  return state.term;
}

TermId BytecodeEntries::DecodeText(std::size_t entry) {
  std::string_view text = file_.entries[entry].bytes;
  if (!text.ends_with('\0')) FailUncovered(entry);
  text.remove_suffix(1);
  // Only shardings are worth parsing, for the axes that they name.
  if (text.starts_with("#sdy")) return ReadMlirAttribute(graph_, text);
  return terms_.AddView(TermKind::kOpaque, text);
}

TermId BytecodeEntries::DecodeFields(const Encoding& encoding, ByteCursor& in) {
  using Shape = Encoding::Shape;
  std::vector<TermId> children;
  switch (encoding.shape) {
    case Shape::kFormat:
      return DecodeFormat(encoding.format, in);
    case Shape::kEnum:
      return terms_.Add(TermKind::kSyntax, NameEnum(encoding.format, in));
    case Shape::kList:
      children.resize(in.Count());
      for (TermId& child : children) child = Attribute(in, in.Number());
      return terms_.AddList(children);
    case Shape::kDictionary:
      return DecodeDictionary(in);
    case Shape::kString:
      return file_.StringTerm(in, in.Number());
    case Shape::kSymbol:
      return Rename(TermKind::kSymbol, Attribute(in, in.Number()));
    case Shape::kNumber:
      return DecodeNumber(in);
    case Shape::kDenseArray: {
      const TermId element = Type(in, in.Number());
      const TermId type = terms_.Add(
          TermKind::kSyntax, "array<" + std::to_string(in.Number()) + "x\1>", {&element, 1});
      return terms_.AddView(TermKind::kDense, in.Blob(), {&type, 1});
    }
    case Shape::kDense: {
      const TermId type = Type(in, in.Number());
      return terms_.AddView(TermKind::kDense, in.Blob(), {&type, 1});
    }
    case Shape::kDenseStrings: {
      const TermId type = Type(in, in.Number());
      const bool splat = in.Number() != 0;
      while (!in.AtEnd()) children.push_back(file_.StringTerm(in, in.Number()));
      const TermId parts[] = {terms_.AddList(children), type};
      return terms_.AddView(TermKind::kSyntax, splat ? "splat<\1>:\1" : "dense<\1>:\1", parts);
    }
    case Shape::kResource: {
      const TermId type = Type(in, in.Number());
      const auto& keys = file_.resource_keys;
      const TermId parts[] = {keys[in.CheckIndex(in.Number(), keys.size(), "resource")], type};
      return terms_.AddView(TermKind::kSyntax, "dense_resource<\1>:\1", parts);
    }
    case Shape::kDistinct: {
      // Two such entries differ even where their bytes do not.
      const TermId inner = Attribute(in, in.Number());
      return terms_.Add(TermKind::kSyntax,
                        "distinct[" + std::to_string(distinct_count_++) + "]<\1>", {&inner, 1});
    }
    case Shape::kIntegerType:
      break;
  }
  const std::uint64_t packed = in.Number();
  if (packed % 4 == 3) in.Fail("unknown signedness");
  const char* const prefixes[] = {"i", "si", "ui"};
  return terms_.Add(TermKind::kSyntax, prefixes[packed % 4] + std::to_string(packed / 4));
}

TermId BytecodeEntries::DecodeFormat(std::string_view format, ByteCursor& in) {
  std::string text;
  std::vector<TermId> children;
  for (std::size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '$') {
      text += format[i];
    } else if (format[++i] != '*') {
      DecodeField(format[i], in, text, children);
    } else {
      ++i;
      for (std::size_t left = in.Count(); left > 0; --left) {
        DecodeField(format[i], in, text, children);
        if (left > 1) text += ',';
      }
    }
  }
  return terms_.Add(TermKind::kSyntax, text, children);
}

void BytecodeEntries::DecodeField(char field, ByteCursor& in, std::string& text,
                                  std::vector<TermId>& children) {
  TermId child = kNoTerm;
  switch (field) {
    case 'u':
      text += std::to_string(in.Number());
      return;
    case 's':
      text += std::to_string(in.Signed());
      return;
    case 'b':
      text += std::to_string(in.Byte());
      return;
    case 'r':
      text += Hex(in.Bytes(in.rest().size()));
      return;
    case 'D':
      text += FormatScalar("f64", in.Signed());
      return;
    case 'd':
      for (std::size_t left = in.Count(); left > 0; --left) {
        const std::int64_t size = in.Signed();
        text += size == std::numeric_limits<std::int64_t>::min() ? "?" : std::to_string(size);
        text += 'x';
      }
      return;
    case 'p': {
      const auto [number, present] = in.NumberAndFlag();
      text += present ? std::to_string(number) : "none";
      return;
    }
    case '?':
      if (const auto [index, present] = in.NumberAndFlag(); present) child = Attribute(in, index);
      break;
    case 'c':
    case 'C':
      if ((field == 'c' ? in.Byte() : in.Number()) != 0) child = Attribute(in, in.Number());
      break;
    case 'T':
      child = Type(in, in.Number());
      break;
    case 'S':
    case 'X':
      child = file_.StringTerm(in, in.Number());
      break;
    default:
      child = Attribute(in, in.Number());
  }
  if (child == kNoTerm) return;
  const bool is_name =
      terms_.kind(child) == TermKind::kString || terms_.kind(child) == TermKind::kSymbol;
  if (is_name && (field == 'X' || field == 'Y')) child = Rename(TermKind::kAxis, child);
  if (is_name && field == 'M') child = Rename(TermKind::kMesh, child);
  text += kChildHole;
  children.push_back(child);
}

TermId BytecodeEntries::Rename(TermKind kind, TermId name) {
  if (terms_.kind(name) != TermKind::kString && terms_.kind(name) != TermKind::kSymbol) {
    throw Refusal(Refusal::Kind::kMalformed, "a name is not a string");
  }
  TermId& renamed = renamed_[{kind, name}];
  if (renamed == kNoTerm) renamed = terms_.AddView(kind, terms_.text(name));
  return renamed;
}

TermId BytecodeEntries::DecodeDictionary(ByteCursor& in) {
  const ByteCursor start = in;
  std::vector<Terms::Entry> entries(in.Count());
  for (auto& [key, value] : entries) {
    key = Attribute(in, in.Number());
    value = Attribute(in, in.Number());
    if (terms_.kind(key) != TermKind::kString) in.Fail("a key is not a string");
  }
  if (const auto fault = FindDuplicateKey(terms_, entries)) throw EntryFault(start, *fault);
  return terms_.AddDictionary(entries);
}

TermId BytecodeEntries::DecodeNumber(ByteCursor& in) {
  const TermId type = Type(in, in.Number());
  const unsigned width = ScalarWidth(terms_.text(type));
  if (width == 0) in.Fail("a number's type has no width");
  std::string text;
  if (width > 64) {
    for (std::size_t left = in.Count(); left > 0; --left) {
      text += FormatScalar("", in.Signed()) + (left > 1 ? "," : "");
    }
  } else {
    const std::uint64_t bits = width <= 8 ? in.Byte() : in.Signed();
    if (width < 64 && bits >> width != 0) in.Fail("a number is wider than its type");
    text = FormatScalar(terms_.text(type), bits);
  }
  return terms_.Add(TermKind::kSyntax, text + ":\1", {&type, 1});
}

}  // namespace isocache::normalize
