// Regular expressions in RE2's syntax, as trees.
#pragma once

#include <cstdint>

#include "providers/cpu/compute/text/unicode.h"

namespace onward::cpu {

/// An assertion tests a position between two characters.
enum class Assertion : uint8_t {
  kTextStart,
  kTextEnd,
  kLineStart,
  kLineEnd,
  kWordBoundary,
  kNoWordBoundary,
};

struct RegexTerm {
  enum class Kind : uint8_t { kCharacter, kAssertion, kSequence, kChoice, kRepeat };
  static constexpr int kUnbounded = -1;

  Kind kind;
  int set = 0;  ///< This is an index into `RegexSyntax::sets`.
  Assertion assertion = {};
  int least = 0;
  int most = 0;
  std::vector<RegexTerm> parts = {};
};

/// Groups capture nothing and laziness is dropped, since only the longest match is ever wanted.
struct RegexSyntax {
  RegexTerm root;
  std::vector<CharacterSet> sets;  ///< No two are the same.
};

/// Throws if the pattern is malformed, or too large.
RegexSyntax parse_regex(std::string_view pattern);

/// Returns the characters that \w matches.
CharacterSet word_characters();

}  // namespace onward::cpu
