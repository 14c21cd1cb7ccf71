// Keys that a slightly changed program is likely to share, for finding what a miss was near to.
#include <algorithm>
#include <array>
#include <bit>

#include "normalize/output/output.h"

namespace isocache::normalize {
namespace {

// Unrelated programs smaller than this share samples by chance: all start and end alike.
constexpr std::size_t kLeastSampledOperations = 12;

std::uint64_t Mix(std::uint64_t hash, std::uint64_t next) {
  const std::uint64_t mixed = (std::rotl(hash, 23) ^ next) * 0x9E3779B97F4A7C15;
  return mixed ^ mixed >> 32;
}

std::string LikenessKey(char tag, std::uint64_t hash) {
  std::string bytes;
  for (int shift = 56; shift >= 0; shift -= 8) bytes += static_cast<char>(hash >> shift);
  return tag + Hex(bytes);
}

struct Sketch {
  std::uint64_t shapes = 0;    // survives a changed constant or attribute
  std::uint64_t skeleton = 0;  // survives a changed shape too
  std::array<std::uint64_t, 3> samples{~0ULL, ~0ULL, ~0ULL};  // each survives most small edits
  bool samples_tell = true;

  void Sample(std::uint64_t feature) {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      samples[i] = std::min(samples[i], Mix(feature, i + 1));
    }
  }
};

Sketch SketchOperations(const Graph& graph) {
  const Terms& terms = graph.terms;
  std::vector<std::uint64_t> hashes(terms.size());
  const auto own_text = [&](TermId id) {
    if (hashes[id] == 0) hashes[id] = HashBytes(terms.text(id).substr(0, kMaxInlineBytes));
    return hashes[id];
  };
  Sketch sketch;
  std::size_t operations = 0;
  for (const NodeId unit : graph.units) {
    std::uint64_t last = 0;
    std::uint64_t last_two = 0;
    for (NodeId id = unit; id < graph.nodes[unit].end; ++id) {
      const Node& node = graph.nodes[id];
      if (node.kind != NodeKind::kOperation) continue;
      const std::uint64_t name = own_text(node.name);
      // A custom syntax holds its types in its own text, and its constants in children.
      const std::uint64_t type = own_text(node.type != kNoTerm ? node.type : node.properties);
      sketch.shapes = Mix(Mix(sketch.shapes, name), type);
      sketch.skeleton = Mix(sketch.skeleton, name);
      sketch.Sample(Mix(last_two, name));
      last_two = Mix(last, name);
      last = name;
      ++operations;
    }
  }
  sketch.samples_tell = operations >= kLeastSampledOperations;
  return sketch;
}

// Sums, since terms are numbered in the order of the input and key order must not count.
Sketch SketchJson(const Terms& terms) {
  Sketch sketch;
  std::vector<bool> is_key(terms.size());
  for (TermId id = terms.size() - 1; id != kNoTerm; --id) {
    const auto children = terms.children(id);
    if (terms.kind(id) == TermKind::kDictionary) {
      for (std::size_t i = 0; i < children.size(); i += 2) is_key[children[i]] = true;
    } else if (terms.kind(id) == TermKind::kString) {
      const std::uint64_t hash = HashBytes(terms.text(id).substr(0, kMaxInlineBytes));
      sketch.shapes += hash;
      if (is_key[id]) sketch.skeleton += hash;
      sketch.Sample(hash);
    }
  }
  return sketch;
}

}  // namespace

std::vector<std::string> FindLikeness(const Graph& graph, std::string_view name) {
  if (graph.form == Form::kBytes) return {};
  const Sketch sketch =
      graph.form == Form::kJson ? SketchJson(graph.terms) : SketchOperations(graph);
  // Two forms never match, so they are never near.
  const auto form = static_cast<unsigned>(graph.form);
  std::vector<std::string> keys{LikenessKey('t', Mix(sketch.shapes, form)),
                                LikenessKey('o', Mix(sketch.skeleton, form))};
  if (!name.empty()) keys.push_back(LikenessKey('n', HashBytes(name)));
  if (!sketch.samples_tell) return keys;
  for (const std::uint64_t sample : sketch.samples) {
    keys.push_back(
        LikenessKey(static_cast<char>('0' + (&sample - sketch.samples.data())), Mix(sample, form)));
  }
  return keys;
}

}  // namespace isocache::normalize
