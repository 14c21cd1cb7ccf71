// What the tests of normalize/ say about programs.
#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "normalize/normalize.h"

namespace isocache::normalize {

inline std::string ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

inline std::string Input(const std::string& name) {
  return ReadFile(TESTS_DIR "/normalize/inputs/" + name);
}

// Replaces every occurrence. Throws if there is none, so that no test compares a text with itself.
inline std::string Edit(std::string text, std::string_view from, std::string_view to) {
  std::size_t at = text.find(from);
  if (at == std::string::npos) throw std::logic_error("no '" + std::string(from) + "' to replace");
  for (; at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

inline std::string Repeat(std::string_view text, int count) {
  std::string repeated;
  for (int i = 0; i < count; ++i) repeated += text;
  return repeated;
}

// A module whose main function has this body, with %a and %b as its arguments.
inline std::string Main(const std::string& body, const std::string& rest = "") {
  return "module {\nfunc.func @main(%a: f32, %b: f32) {\n" + body + "\nreturn\n}\n" + rest + "\n}";
}

// Both of these also hold the fingerprint, the diff and the canonical text to one verdict.
inline testing::AssertionResult Same(std::string_view a, std::string_view b) {
  if (const auto difference = FirstDifference(a, b, Level::kStructural)) {
    return testing::AssertionFailure() << *difference;
  }
  if (Normalize(a, Level::kStructural).fingerprint !=
          Normalize(b, Level::kStructural).fingerprint ||
      CanonicalText(a, Level::kStructural) != CanonicalText(b, Level::kStructural)) {
    return testing::AssertionFailure() << "only the diff finds them the same";
  }
  if (Normalize(a, Level::kExact).fingerprint == Normalize(b, Level::kExact).fingerprint) {
    return testing::AssertionFailure() << "they are the same at the exact level too";
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult Differ(std::string_view a, std::string_view b) {
  if (Normalize(a, Level::kStructural).fingerprint ==
      Normalize(b, Level::kStructural).fingerprint) {
    return testing::AssertionFailure() << "wrong hit:\n" << CanonicalText(a, Level::kStructural);
  }
  if (!FirstDifference(a, b, Level::kStructural) ||
      CanonicalText(a, Level::kStructural) == CanonicalText(b, Level::kStructural)) {
    return testing::AssertionFailure() << "only the fingerprint tells them apart";
  }
  return testing::AssertionSuccess();
}

// At both levels, with these words in the message.
inline testing::AssertionResult Refused(std::string_view program, std::string_view words,
                                        Refusal::Kind kind = Refusal::Kind::kMalformed) {
  for (const Level level : {Level::kStructural, Level::kExact}) {
    try {
      Normalize(program, level);
      return testing::AssertionFailure() << "accepted at level " << LevelName(level);
    } catch (const Refusal& refusal) {
      if (refusal.kind() != kind || std::string_view(refusal.what()).find(words) == words.npos) {
        return testing::AssertionFailure() << "refused otherwise: " << refusal.what();
      }
    }
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult Uncacheable(std::string_view program, std::string_view words) {
  return Refused(program, words, Refusal::Kind::kUncacheable);
}

}  // namespace isocache::normalize
