#include "normalize/readers/bytecode_file.h"

#include <algorithm>
#include <array>
#include <optional>

#include "normalize/readers/readers.h"

namespace isocache::normalize {
namespace {

constexpr std::uint64_t kNewestBytecodeVersion = 6;
constexpr std::size_t kMaxOperationName = 1024;

enum SectionId : unsigned {
  kStringSection,
  kDialectSection,
  kEntrySection,
  kOffsetSection,
  kOperationSection,
  kResourceSection,
  kResourceIndexSection,
  kDialectVersionSection,
  kPropertySection,
  kSectionCount
};

}  // namespace

BytecodeFile::BytecodeFile(Graph& graph) : graph_(graph) {
  ByteCursor in = Cursor(graph.source);
  in.Bytes(kBytecodeMagic.size());
  version = in.Number();
  producer = in.Bytes(std::min(in.rest().find('\0'), in.rest().size()));
  in.Byte();

  std::array<std::optional<ByteCursor>, kSectionCount> sections;
  const bool newer = version > kNewestBytecodeVersion;
  while (!in.AtEnd()) {
    const ByteCursor start = in;
    const auto [id, payload] = in.ReadSection();
    if (id >= kSectionCount || id == kDialectVersionSection) {
      if (!newer) start.Fail("unknown section " + std::to_string(id));
    } else {
      if (sections[id]) start.Fail("duplicate section " + std::to_string(id));
      sections[id] = Cursor(payload);
    }
  }
  const bool has_resources = sections[kResourceSection].has_value();
  for (unsigned id = 0; id < kSectionCount; ++id) {
    const bool required = id <= kOperationSection || (id == kPropertySection && version >= 5) ||
                          (id == kResourceIndexSection && has_resources);
    if (required && !sections[id]) {
      in.Fail("truncated: section " + std::to_string(id) + " is missing");
    }
  }
  if (newer) throw UncoveredBytecode("bytecode version " + std::to_string(version));

  ReadStrings(*sections[kStringSection]);
  ReadDialects(*sections[kDialectSection]);
  ReadEntries(*sections[kOffsetSection], *sections[kEntrySection]);
  if (sections[kResourceIndexSection]) {
    ReadResources(*sections[kResourceIndexSection],
                  sections[kResourceSection].value_or(Cursor(in.rest())));
  }
  if (auto& blobs = sections[kPropertySection]) {
    properties.resize(blobs->Count());
    for (std::string_view& blob : properties) blob = blobs->Blob();
    blobs->ExpectEnd("the properties");
  }
  operations = sections[kOperationSection]->rest();
  if (!data_.empty()) graph.data = graph.terms.AddList(data_);
}

std::string_view BytecodeFile::String(const ByteCursor& in, std::uint64_t index) {
  StringEntry& entry = strings_[in.CheckIndex(index, strings_.size(), "string")];
  entry.reached = true;
  return entry.text;
}

TermId BytecodeFile::StringTerm(const ByteCursor& in, std::uint64_t index) {
  const std::string_view text = String(in, index);
  TermId& term = strings_[index].term;
  if (term == kNoTerm) term = graph_.terms.AddView(TermKind::kString, text);
  return term;
}

bool BytecodeFile::AllStringsReached() const {
  return std::ranges::all_of(strings_, &StringEntry::reached);
}

void BytecodeFile::ReadStrings(ByteCursor in) {
  std::vector<std::uint64_t> sizes(in.Count());
  for (std::uint64_t& size : sizes) size = in.Number();
  strings_.reserve(sizes.size());
  for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
    if (*size == 0) in.Fail("a string lacks its terminator");
    strings_.push_back({in.Bytes(*size).substr(0, *size - 1)});
  }
  in.ExpectEnd("the strings");
}

void BytecodeFile::ReadDialects(ByteCursor in) {
  Terms& terms = graph_.terms;
  dialects.resize(in.Count());
  for (std::string_view& dialect : dialects) {
    const auto [name, versioned] =
        version >= 1 ? in.NumberAndFlag() : ByteCursor::Flagged{in.Number(), false};
    dialect = String(in, name);
    if (versioned) {
      const TermId parts[] = {StringTerm(in, name),
                              terms.AddView(TermKind::kData, in.ReadSection().payload)};
      data_.push_back(terms.AddView(TermKind::kSyntax, "version<\1,\1>", parts));
    }
  }
  if (version >= 4) in.Number();  // the total of what follows
  while (!in.AtEnd()) {
    const std::string_view dialect =
        dialects[in.CheckIndex(in.Number(), dialects.size(), "dialect")];
    for (std::size_t count = in.Count(); count > 0; --count) {
      const auto [index, registered] =
          version >= 5 ? in.NumberAndFlag() : ByteCursor::Flagged{in.Number(), true};
      const std::string_view name = String(in, index);
      if (dialect.size() + name.size() >= kMaxOperationName) {
        in.Fail("an operation's name is longer than the limit of 1024 bytes");
      }
      operation_names.push_back(
          {terms.Add(TermKind::kSyntax, std::string(dialect) + "." + std::string(name)), dialect,
           registered});
    }
  }
}

void BytecodeFile::ReadEntries(ByteCursor offsets, ByteCursor data) {
  attribute_count = offsets.Count();
  const std::size_t total = attribute_count + offsets.Count();
  entries.reserve(total);
  while (entries.size() < total) {
    const auto dialect = static_cast<std::uint32_t>(
        offsets.CheckIndex(offsets.Number(), dialects.size(), "dialect"));
    for (std::size_t count = offsets.Count(); count > 0; --count) {
      const auto [size, custom] = offsets.NumberAndFlag();
      entries.push_back({data.Bytes(size), dialect, custom});
    }
  }
  offsets.ExpectEnd("the offsets of attributes and types");
  data.ExpectEnd("the attributes and types");
}

void BytecodeFile::ReadResources(ByteCursor index, ByteCursor data) {
  for (std::size_t external = index.Count(); external > 0; --external) {
    ReadResourceGroup(StringTerm(index, index.Number()), false, index, data);
  }
  while (!index.AtEnd()) {
    const std::string_view dialect =
        dialects[index.CheckIndex(index.Number(), dialects.size(), "dialect")];
    ReadResourceGroup(graph_.terms.AddView(TermKind::kSyntax, dialect.substr(0, kMaxOperationName)),
                      true, index, data);
  }
  data.ExpectEnd("the resources");
}

void BytecodeFile::ReadResourceGroup(TermId owner, bool has_handles, ByteCursor& index,
                                     ByteCursor& data) {
  Terms& terms = graph_.terms;
  for (std::size_t count = index.Count(); count > 0; --count) {
    const TermId key = StringTerm(index, index.Number());
    ByteCursor in = Cursor(data.Bytes(index.Number()));
    const std::uint8_t kind = index.Byte();
    if (in.AtEnd()) {
      index.Fail(terms.text(key) == "__elided__"
                     ? "a constant is elided, so the bytes do not determine the program"
                     : "the data of resource " + Quoted(terms.text(key)) + " is missing",
                 Refusal::Kind::kUncacheable);
    }
    TermId value = kNoTerm;
    std::uint64_t alignment = 0;
    if (kind == 0) {
      alignment = in.Number();
      const std::uint64_t size = in.Number();
      in.Align(alignment);
      value = terms.AddView(TermKind::kData, in.Bytes(size));
    } else if (kind == 1) {
      value = terms.AddView(TermKind::kSyntax, in.Byte() != 0 ? "true" : "false");
    } else if (kind == 2) {
      value = StringTerm(in, in.Number());
    } else {
      index.Fail("unknown kind of resource " + std::to_string(kind));
    }
    in.ExpectEnd("a resource");
    const TermId parts[] = {owner, key, value};
    data_.push_back(terms.Add(TermKind::kSyntax,
                              "resource<\1,\1,\1," + std::to_string(alignment) + ">", parts));
    if (has_handles) resource_keys.push_back(key);
  }
}

}  // namespace isocache::normalize
