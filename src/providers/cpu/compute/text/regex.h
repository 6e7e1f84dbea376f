// Matching regular expressions without backtracking.
//
// A pattern becomes a nondeterministic automaton, and then, unless that would take too long, a
// deterministic one, which costs one lookup for each character.
#pragma once

#include <array>
#include <optional>

#include "providers/cpu/compute/text/regex_syntax.h"

namespace onward::cpu {

/// Patterns have RE2's syntax, and texts are UTF-8.
class Regex {
 public:
  explicit Regex(std::string_view pattern);

  bool matches_whole(std::string_view text) const;

  /// Finds matches in one text, each the longest of the leftmost.
  class Search {
   public:
    Search(const Regex& regex, std::string_view text);

    /// Returns the first match that starts at or after `position`. Each start is tried in turn, so
    /// a pattern such as "a*b" can take quadratic time. This throws rather than let that go on for
    /// minutes.
    std::optional<std::string_view> find(size_t position);

   private:
    const Regex& regex_;
    std::string_view text_;
    int64_t steps_left_;
  };

 private:
  /// A Side says what assertions need to know about the character on one side of a position.
  enum class Side : uint8_t { kEdge, kNewline, kWord, kOther };

  struct Instruction {
    enum class Kind : uint8_t { kMatch, kCharacter, kAssertion, kFork };

    Kind kind;
    int next = 0;
    int operand = 0;  ///< This is a set, an assertion, or the fork's other way.
  };

  /// A symbol stands for characters that the pattern cannot tell apart. The last symbol is the end
  /// of the text.
  struct Symbol {
    Side side;
    std::vector<bool> in_set;
  };

  struct State {
    Side before;
    std::vector<int> threads;  ///< These instructions are waiting, in order.

    // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that the compiler compares with.
    auto operator<=>(const State&) const = default;
  };

  int add(Instruction instruction);
  /// Adds instructions that match `term` and go on to `next`. Returns the first.
  int compile(const RegexTerm& term, int next);
  int compile_repeat(const RegexTerm& term, int next);
  void find_symbols(std::vector<CharacterSet> sets);
  void make_table();

  static bool holds(Assertion assertion, Side before, Side after);
  /// Moves `state` over a symbol. Returns whether a match ended just before it.
  bool advance(State& state, int symbol, int64_t& steps_left) const;
  int read_symbol(std::string_view text, size_t& position) const;
  /// Returns where the longest match that starts at `start` ends, or npos if there is none.
  size_t match_end(std::string_view text, size_t start, int64_t& steps_left) const;

  std::vector<Instruction> program_;
  int start_ = 0;
  int terms_compiled_ = 0;

  std::vector<Symbol> symbols_;
  std::vector<char32_t> run_starts_;
  std::vector<int> run_symbols_;
  std::array<int, 0x80> ascii_symbols_{};

  /// The entry for a state's row and a symbol is twice the offset of the next row, plus 1 if a
  /// match ends before the symbol. Row 0 is the dead state, and the starts for each Side follow.
  /// The table is empty if it would be too large.
  std::vector<uint32_t> table_;
};

}  // namespace onward::cpu
