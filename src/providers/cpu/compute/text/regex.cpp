#include "providers/cpu/compute/text/regex.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace onward::cpu {
namespace {

constexpr int kMaxTerms = 100'000;
constexpr size_t kMaxSetTests = size_t{1} << 25;
/// Making the table may visit this many instructions, which takes some tens of milliseconds.
constexpr int64_t kTableSteps = 4'000'000;
/// All searches of one text may take this many steps, a second or so, and more for a long text.
constexpr int64_t kSearchSteps = int64_t{1} << 28;
constexpr int64_t kSearchStepsPerByte = 1024;

constexpr size_t kNoMatch = std::string_view::npos;

}  // namespace

Regex::Regex(std::string_view pattern) {
  with_context(
      [&] {
        RegexSyntax syntax = parse_regex(pattern);
        start_ = compile(syntax.root, add({Instruction::Kind::kMatch}));
        find_symbols(std::move(syntax.sets));
      },
      [&] { return text("the regular expression '{}'", pattern.substr(0, 100)); });
  make_table();
}

int Regex::add(Instruction instruction) {
  program_.push_back(instruction);
  return static_cast<int>(program_.size()) - 1;
}

int Regex::compile(const RegexTerm& term, int next) {
  require(++terms_compiled_ <= kMaxTerms, "its repetitions expand to more than {} terms",
          kMaxTerms);
  using Kind = RegexTerm::Kind;
  switch (term.kind) {
    case Kind::kCharacter:
      return add({Instruction::Kind::kCharacter, next, term.set});
    case Kind::kAssertion:
      return add({Instruction::Kind::kAssertion, next, static_cast<int>(term.assertion)});
    case Kind::kSequence:
      for (size_t i = term.parts.size(); i > 0; --i) next = compile(term.parts[i - 1], next);
      return next;
    case Kind::kRepeat:
      return compile_repeat(term, next);
    default:
      int first = compile(term.parts[0], next);
      for (size_t i = 1; i < term.parts.size(); ++i) {
        first = add({Instruction::Kind::kFork, first, compile(term.parts[i], next)});
      }
      return first;
  }
}

int Regex::compile_repeat(const RegexTerm& term, int next) {
  const RegexTerm& body = term.parts[0];
  int first = next;
  int required = term.least;
  if (term.most == RegexTerm::kUnbounded) {
    const int loop = add({Instruction::Kind::kFork, next});
    const int again = compile(body, loop);
    program_[loop].operand = again;
    // The loop's body serves as the last of the required copies.
    first = required > 0 ? again : loop;
    --required;
  }
  for (int i = term.least; i < term.most; ++i) {
    first = add({Instruction::Kind::kFork, next, compile(body, first)});
  }
  for (int i = 0; i < required; ++i) first = compile(body, first);
  return first;
}

void Regex::find_symbols(std::vector<CharacterSet> sets) {
  sets.push_back(word_characters());
  run_starts_ = {0, '\n', '\n' + 1};
  for (const CharacterSet& set : sets) {
    for (const auto& [first, last] : set.ranges()) {
      run_starts_.insert(run_starts_.end(), {first, static_cast<char32_t>(last + 1)});
    }
  }
  std::ranges::sort(run_starts_);
  run_starts_.erase(std::unique(run_starts_.begin(), run_starts_.end()), run_starts_.end());
  require(run_starts_.size() * sets.size() <= kMaxSetTests, "it has too many different classes");

  std::map<std::pair<Side, std::vector<bool>>, int> numbers;
  run_symbols_.reserve(run_starts_.size());
  for (const char32_t code : run_starts_) {
    std::vector<bool> in_set(sets.size());
    for (size_t i = 0; i < sets.size(); ++i) in_set[i] = sets[i].contains(code);
    const Side other = code == '\n' ? Side::kNewline : Side::kOther;
    const Side side = in_set.back() ? Side::kWord : other;
    const auto [it, added] = numbers.try_emplace({side, in_set}, static_cast<int>(symbols_.size()));
    if (added) symbols_.push_back({side, std::move(in_set)});
    run_symbols_.push_back(it->second);
  }
  symbols_.push_back({Side::kEdge, std::vector<bool>(sets.size())});
  for (char32_t code = 0; code < ascii_symbols_.size(); ++code) {
    ascii_symbols_[code] =
        run_symbols_[std::ranges::upper_bound(run_starts_, code) - run_starts_.begin() - 1];
  }
}

void Regex::make_table() {
  std::map<State, uint32_t> rows;
  std::vector<const State*> states;
  const auto row_of = [&](State state) {
    if (state.threads.empty()) state.before = Side::kEdge;
    const auto [it, added] = rows.try_emplace(std::move(state), states.size() * symbols_.size());
    if (added) states.push_back(&it->first);
    return it->second;
  };
  row_of({});
  for (const Side side : {Side::kEdge, Side::kNewline, Side::kWord, Side::kOther}) {
    row_of({side, {start_}});
  }
  int64_t steps_left = kTableSteps;
  while (table_.size() < states.size() * symbols_.size() && steps_left > 0) {
    State state = *states[table_.size() / symbols_.size()];
    const bool matched =
        advance(state, static_cast<int>(table_.size() % symbols_.size()), steps_left);
    table_.push_back(2 * row_of(std::move(state)) + (matched ? 1 : 0));
  }
  if (steps_left <= 0) table_ = std::vector<uint32_t>();
}

bool Regex::holds(Assertion assertion, Side before, Side after) {
  switch (assertion) {
    case Assertion::kTextStart:
      return before == Side::kEdge;
    case Assertion::kTextEnd:
      return after == Side::kEdge;
    case Assertion::kLineStart:
      return before <= Side::kNewline;
    case Assertion::kLineEnd:
      return after <= Side::kNewline;
    default:
      const bool is_boundary = (before == Side::kWord) != (after == Side::kWord);
      return is_boundary == (assertion == Assertion::kWordBoundary);
  }
}

bool Regex::advance(State& state, int symbol, int64_t& steps_left) const {
  using Kind = Instruction::Kind;
  const auto& [side, in_set] = symbols_[symbol];
  std::vector<int> pending = std::exchange(state.threads, {});
  std::vector<bool> seen(program_.size());
  // The allocations cost as much as some steps.
  steps_left -= 16 + std::ssize(program_) / 512;
  for (; !pending.empty(); --steps_left) {
    const int i = pending.back();
    pending.pop_back();
    if (seen[i]) continue;
    seen[i] = true;
    const auto [kind, next, operand] = program_[i];
    if (kind == Kind::kCharacter && in_set[operand]) state.threads.push_back(next);
    if (kind == Kind::kFork) pending.insert(pending.end(), {next, operand});
    if (kind == Kind::kAssertion && holds(static_cast<Assertion>(operand), state.before, side)) {
      pending.push_back(next);
    }
  }
  std::vector<int>& threads = state.threads;
  std::ranges::sort(threads);
  threads.erase(std::unique(threads.begin(), threads.end()), threads.end());
  state.before = side;
  return seen[0];  // The program's first instruction is its only kMatch.
}

inline int Regex::read_symbol(std::string_view text, size_t& position) const {
  if (position == text.size()) return static_cast<int>(symbols_.size()) - 1;
  const char32_t code = decode_utf8(text, position);
  if (code < ascii_symbols_.size()) return ascii_symbols_[code];
  return run_symbols_[std::ranges::upper_bound(run_starts_, code) - run_starts_.begin() - 1];
}

size_t Regex::match_end(std::string_view text, size_t start, int64_t& steps_left) const {
  Side before = Side::kEdge;
  if (start > 0) {
    const auto byte = static_cast<unsigned char>(text[start - 1]);
    before = byte < ascii_symbols_.size() ? symbols_[ascii_symbols_[byte]].side : Side::kOther;
  }
  // No thread survives the symbol for the end, so both loops stop there at the latest.
  size_t end = kNoMatch;
  size_t position = start;
  if (table_.empty()) {
    for (State state{before, {start_}}; !state.threads.empty() && steps_left > 0;) {
      const size_t here = position;
      if (advance(state, read_symbol(text, position), steps_left)) end = here;
    }
  } else {
    for (size_t row = (1 + static_cast<size_t>(before)) * symbols_.size(); row != 0;) {
      const size_t here = position;
      const uint32_t entry = table_[row + read_symbol(text, position)];
      if (entry % 2 != 0) end = here;
      row = entry / 2;
    }
    steps_left -= static_cast<int64_t>(position - start);
  }
  require(steps_left > 0, "the regular expression takes too long on a text of {} bytes",
          text.size());
  return end;
}

bool Regex::matches_whole(std::string_view text) const {
  int64_t steps_left = kSearchSteps + kSearchStepsPerByte * std::ssize(text);
  return match_end(text, 0, steps_left) == text.size();
}

Regex::Search::Search(const Regex& regex, std::string_view text)
    : regex_(regex),
      text_(text),
      steps_left_(kSearchSteps + kSearchStepsPerByte * std::ssize(text)) {}

std::optional<std::string_view> Regex::Search::find(size_t position) {
  for (;; decode_utf8(text_, position)) {
    const size_t end = regex_.match_end(text_, position, steps_left_);
    if (end != kNoMatch) return text_.substr(position, end - position);
    if (position == text_.size()) return std::nullopt;
  }
}

}  // namespace onward::cpu
