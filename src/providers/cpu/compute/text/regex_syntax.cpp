#include "providers/cpu/compute/text/regex_syntax.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <optional>

#include "base/error.h"

namespace onward::cpu {
namespace {

using Kind = RegexTerm::Kind;
using namespace std::string_view_literals;

constexpr size_t kMaxPatternBytes = 1 << 16;
constexpr int kMaxNesting = 100;
constexpr int kMaxRepeat = 1000;

CharacterSet between(char32_t first, char32_t last) {
  return CharacterSet(std::vector<CharacterSet::Range>(1, {first, last}));
}

/// `ends` holds the first and last character of each range.
CharacterSet ascii_set(std::string_view ends) {
  std::vector<CharacterSet::Range> ranges;
  for (size_t i = 0; i < ends.size(); i += 2) ranges.emplace_back(ends[i], ends[i + 1]);
  return CharacterSet(std::move(ranges));
}

CharacterSet posix_class(std::string_view name) {
  static const std::map<std::string_view, std::string_view> classes = {
      {"alnum", "09AZaz"},   {"alpha", "AZaz"},   {"ascii", "\0\x7f"sv},
      {"blank", "\t\t  "},   {"digit", "09"},     {"cntrl", "\0\x1f\x7f\x7f"sv},
      {"graph", "!~"},       {"lower", "az"},     {"print", " ~"},
      {"punct", "!/:@[`{~"}, {"space", "\t\r  "}, {"upper", "AZ"},
      {"word", "09AZ__az"},  {"xdigit", "09AFaf"}};
  const auto it = classes.find(name);
  require(it != classes.end(), "there is no class [:{}:]", name);
  return ascii_set(it->second);
}

CharacterSet unicode_class(std::string_view name) {
  CharacterSet set = name == "Any" ? between(0, kLastCode) : CharacterSet::of_category(name);
  if (set.ranges().empty()) {
    fail(ErrorCode::kNotImplemented,
         "expected a general category of Unicode, such as L or Nd, got '{}'", name);
  }
  return set;
}

class Parser {
 public:
  explicit Parser(std::string_view pattern) : rest_(pattern) {}

  RegexSyntax parse() {
    RegexTerm root = choice(0);
    require(rest_.empty(), "a ')' closes nothing");
    return {std::move(root), std::move(sets_)};
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool multiline = false;
    bool dot_matches_newline = false;
  };

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  char32_t next() {
    require(!rest_.empty(), "it ends in the middle of a group, a class or an escape");
    size_t length = 0;
    const char32_t code = decode_utf8(rest_, length);
    rest_.remove_prefix(length);
    return code;
  }

  std::string_view until(std::string_view closer) {
    const size_t end = rest_.find(closer);
    require(end != std::string_view::npos, "a '{}' is missing", closer);
    return std::exchange(rest_, rest_.substr(end + closer.size())).substr(0, end);
  }

  /// Takes up to `most` digits, or nothing.
  std::optional<uint32_t> number(int base, size_t most) {
    uint32_t value = 0;
    const char* end = rest_.data() + std::min(most, rest_.size());
    const auto [stop, error] = std::from_chars(rest_.data(), end, value, base);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(stop - rest_.data());
    return value;
  }

  CharacterSet in_effect(const CharacterSet& set, bool negated = false) const {
    const CharacterSet folded = flags_.ignores_case ? set.with_other_cases() : set;
    return negated ? folded.complement() : folded;
  }

  RegexTerm one_of(CharacterSet set) {
    const auto [it, added] = numbers_.try_emplace(set.ranges(), static_cast<int>(sets_.size()));
    if (added) sets_.push_back(std::move(set));
    return {.kind = Kind::kCharacter, .set = it->second};
  }

  RegexTerm literal(char32_t code) { return one_of(in_effect(between(code, code))); }

  RegexTerm choice(int depth) {
    require(depth <= kMaxNesting, "groups nest more than {} deep", kMaxNesting);
    RegexTerm term{Kind::kChoice};
    do {
      term.parts.push_back(sequence(depth));
    } while (take("|"));
    return term;
  }

  RegexTerm sequence(int depth) {
    RegexTerm term{Kind::kSequence};
    bool just_repeated = false;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      std::optional<RegexTerm> repeat = repetition();
      if (repeat) {
        require(!term.parts.empty() && !just_repeated, "a repetition has nothing to repeat");
        take("?");
        repeat->parts.push_back(std::move(term.parts.back()));
        term.parts.back() = std::move(*repeat);
        just_repeated = true;
        continue;
      }
      const size_t before = term.parts.size();
      add_atom(term.parts, depth);
      just_repeated &= term.parts.size() == before;
    }
    return term;
  }

  std::optional<RegexTerm> repetition() {
    const auto times = [](int least, int most) {
      return RegexTerm{.kind = Kind::kRepeat, .least = least, .most = most};
    };
    if (take("*")) return times(0, RegexTerm::kUnbounded);
    if (take("+")) return times(1, RegexTerm::kUnbounded);
    if (take("?")) return times(0, 1);
    // Braces that hold anything but bounds are literal.
    const std::string_view start = rest_;
    const auto least = take("{") ? number(10, 9) : std::nullopt;
    const auto most = least && take(",") ? number(10, 9) : least;
    if (!least || !take("}")) {
      rest_ = start;
      return std::nullopt;
    }
    const uint32_t top = most.value_or(*least);
    require(*least <= top && top <= kMaxRepeat,
            "expected a repetition's bounds to be in order and at most {}", kMaxRepeat);
    return times(static_cast<int>(*least), most ? static_cast<int>(top) : RegexTerm::kUnbounded);
  }

  void add_atom(std::vector<RegexTerm>& parts, int depth) {
    if (take("(")) return add_group(parts, depth);
    if (take("\\Q")) {
      while (!rest_.empty() && !take("\\E")) parts.push_back(literal(next()));
    } else if (const auto found = assertion()) {
      parts.push_back({.kind = Kind::kAssertion, .assertion = *found});
    } else if (take("[")) {
      parts.push_back(one_of(brackets()));
    } else if (take(".")) {
      parts.push_back(one_of(ascii_set(flags_.dot_matches_newline ? "" : "\n\n").complement()));
    } else if (auto set = escaped_class()) {
      parts.push_back(one_of(std::move(*set)));
    } else {
      parts.push_back(literal(character()));
    }
  }

  std::optional<Assertion> assertion() {
    if (take("^")) return flags_.multiline ? Assertion::kLineStart : Assertion::kTextStart;
    if (take("$")) return flags_.multiline ? Assertion::kLineEnd : Assertion::kTextEnd;
    if (take("\\A")) return Assertion::kTextStart;
    if (take("\\z")) return Assertion::kTextEnd;
    if (take("\\b")) return Assertion::kWordBoundary;
    if (take("\\B")) return Assertion::kNoWordBoundary;
    return std::nullopt;
  }

  void add_group(std::vector<RegexTerm>& parts, int depth) {
    const Flags outer = flags_;
    for (const std::string_view opener : {"?=", "?!", "?<=", "?<!"}) {
      require(!take(opener), "RE2's syntax has no lookahead or lookbehind");
    }
    if (take("?P<") || take("?<")) {
      until(">");
    } else if (take("?") && read_flags() == ')') {
      return;
    }
    parts.push_back(choice(depth + 1));
    require(take(")"), "a ')' is missing");
    flags_ = outer;
  }

  /// Returns what ends them: ':' if they are for a group, or ')' if for the rest of this one.
  char32_t read_flags() {
    for (bool value = true;;) {
      const char32_t code = next();
      if (code == ':' || code == ')') return code;
      require(U"imsU-"sv.find(code) != std::u32string_view::npos,
              "expected the flags i, m, s or U after '(?'");
      if (code == '-') value = false;
      if (code == 'i') flags_.ignores_case = value;
      if (code == 'm') flags_.multiline = value;
      if (code == 's') flags_.dot_matches_newline = value;
    }
  }

  CharacterSet brackets() {
    const bool negated = take("^");
    std::vector<CharacterSet::Range> ranges;
    do {
      const CharacterSet item = bracket_item();
      ranges.insert(ranges.end(), item.ranges().begin(), item.ranges().end());
    } while (!take("]"));
    const CharacterSet set(std::move(ranges));
    return negated ? set.complement() : set;
  }

  CharacterSet bracket_item() {
    if (rest_.starts_with("[:") && rest_.find(":]", 2) != std::string_view::npos) {
      take("[:");
      const bool negated = take("^");
      return in_effect(posix_class(until(":]")), negated);
    }
    if (auto set = escaped_class()) return std::move(*set);
    const char32_t first = character();
    const char32_t last = !rest_.starts_with("-]") && take("-") ? character() : first;
    require(first <= last, "a range of characters runs backwards");
    return in_effect(between(first, last));
  }

  std::optional<CharacterSet> escaped_class() {
    if (rest_.size() < 2 || rest_[0] != '\\') return std::nullopt;
    const size_t found = "dswpDSWP"sv.find(rest_[1]);
    if (found == std::string_view::npos) return std::nullopt;
    rest_.remove_prefix(2);
    bool negated = found >= 4;
    constexpr std::array kRanges = {"09", "\t\n\f\r  ", "09AZ__az"};
    if (found % 4 < kRanges.size()) return in_effect(ascii_set(kRanges[found % 4]), negated);
    if (!take("{")) return in_effect(unicode_class(std::string(1, ascii())), negated);
    negated ^= take("^");
    return in_effect(unicode_class(until("}")), negated);
  }

  char ascii() {
    const char32_t code = next();
    require(code < 0x80, "expected an escape to be ASCII");
    return static_cast<char>(code);
  }

  /// Reads a character that stands for itself, or an escape that stands for one.
  char32_t character() {
    if (!take("\\")) return next();
    if (take("x")) return hexadecimal();
    const std::string_view start = rest_;
    if (const auto octal = number(8, 3)) {
      require(*octal == 0 || start.size() - rest_.size() > 1, "RE2's syntax has no backreferences");
      return *octal;
    }
    const char code = ascii();
    const size_t control = "aftnrv"sv.find(code);
    if (control != std::string_view::npos) return "\a\f\t\n\r\v"[control];
    require(!posix_class("alnum").contains(code), "the escape \\{} is not supported", code);
    return code;
  }

  char32_t hexadecimal() {
    const bool braced = take("{");
    const size_t before = rest_.size();
    const uint32_t code = number(16, braced ? 8 : 2).value_or(kLastCode + 1);
    require(code <= kLastCode && (braced ? take("}") : before - rest_.size() == 2),
            "expected \\x to have two hexadecimal digits, or a character's number in braces");
    return code;
  }

  std::string_view rest_;
  Flags flags_;
  std::vector<CharacterSet> sets_;
  std::map<std::vector<CharacterSet::Range>, int> numbers_;
};

}  // namespace

RegexSyntax parse_regex(std::string_view pattern) {
  require(pattern.size() <= kMaxPatternBytes, "expected at most {} bytes, got {}", kMaxPatternBytes,
          pattern.size());
  return Parser(pattern).parse();
}

CharacterSet word_characters() { return posix_class("word"); }

}  // namespace onward::cpu
