#include "providers/cpu/compute/text/unicode.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "base/error.h"

namespace onward::cpu {
namespace {

/// Every `step`th character from `first` to `last` changes case by adding `shift`.
struct CaseRun {
  char32_t first;
  char32_t last;
  char32_t step;
  int32_t shift;
};

/// It lasts until the next one.
struct CategoryRun {
  char32_t first;
  char name[3];
};

#include "providers/cpu/compute/text/unicode_tables.inc"

char32_t mapped(std::span<const CaseRun> runs, char32_t code) {
  const auto run = std::ranges::lower_bound(runs, code, {}, &CaseRun::last);
  const bool changes =
      run != runs.end() && code >= run->first && (code - run->first) % run->step == 0;
  return changes ? code + run->shift : code;
}

void append_utf8(std::string& bytes, char32_t code) {
  constexpr std::array<char32_t, 4> kLeads = {0, 0xC0, 0xE0, 0xF0};
  const int trailing = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  bytes += static_cast<char>(kLeads[trailing] | code >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

std::string mapped(std::span<const CaseRun> runs, std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) {
    const CaseRun letters = runs[0];
    std::string result(bytes);
    for (char& c : result) {
      const auto code = static_cast<char32_t>(c);
      c = static_cast<char>(code >= letters.first && code <= letters.last ? c + letters.shift : c);
    }
    return result;
  }
  std::string result;
  result.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size();) append_utf8(result, mapped(runs, decode_utf8(bytes, i)));
  return result;
}

/// Each character that has another case, with the small letter that stands for all its cases.
const std::vector<std::pair<char32_t, char32_t>>& foldings() {
  static const auto all = [] {
    // Unicode folds the dotted and dotless i of Turkish only for that language.
    constexpr char32_t kDottedI = 0x130;
    constexpr char32_t kDotlessI = 0x131;
    std::vector<std::pair<char32_t, char32_t>> pairs;
    for (const auto runs :
         {std::span<const CaseRun>(kToLower), std::span<const CaseRun>(kToUpper)}) {
      for (const CaseRun& run : runs) {
        for (char32_t code = run.first; code <= run.last; code += run.step) {
          const char32_t small = mapped(kToLower, mapped(kToUpper, code));
          if (small != code && code != kDottedI && code != kDotlessI)
            pairs.emplace_back(code, small);
        }
      }
    }
    return pairs;
  }();
  return all;
}

}  // namespace

char32_t decode_multibyte(std::string_view bytes, size_t& position) {
  constexpr std::array<char32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(bytes[position]);
  const size_t length = std::countl_one(lead);
  bool is_valid = length >= 2 && length <= 4 && length <= bytes.size() - position;
  char32_t code = lead & 0x7F >> length;
  for (size_t i = 1; is_valid && i < length; ++i) {
    const auto byte = static_cast<unsigned char>(bytes[position + i]);
    is_valid = byte >> 6 == 2;
    code = code << 6 | (byte & 0x3F);
  }
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  require(is_valid && code >= kLeast[length] && code <= kLastCode && !is_surrogate,
          "expected UTF-8 text, got a malformed character at byte {}", position);
  position += length;
  return code;
}

size_t count_characters(std::string_view bytes) {
  size_t count = 0;
  for (size_t i = 0; i < bytes.size(); ++count) decode_utf8(bytes, i);
  return count;
}

std::string to_lower(std::string_view bytes) { return mapped(kToLower, bytes); }
std::string to_upper(std::string_view bytes) { return mapped(kToUpper, bytes); }

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const Range& range : ranges) {
    if (!ranges_.empty() && range.first <= ranges_.back().second + 1) {
      ranges_.back().second = std::max(ranges_.back().second, range.second);
    } else {
      ranges_.push_back(range);
    }
  }
}

CharacterSet CharacterSet::of_category(std::string_view name) {
  std::vector<Range> ranges;
  for (size_t i = 0; i + 1 < std::size(kCategories) && !name.empty(); ++i) {
    const std::string_view category = kCategories[i].name;
    // Unassigned characters, of which the last run is one, are in no class.
    if (category.starts_with(name) && category != "Cn") {
      ranges.emplace_back(kCategories[i].first, kCategories[i + 1].first - 1);
    }
  }
  return CharacterSet(std::move(ranges));
}

bool CharacterSet::contains(char32_t code) const {
  const auto range = std::ranges::lower_bound(ranges_, code, {}, &Range::second);
  return range != ranges_.end() && range->first <= code;
}

CharacterSet CharacterSet::complement() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLastCode) gaps.emplace_back(next, kLastCode);
  return CharacterSet(std::move(gaps));
}

CharacterSet CharacterSet::with_other_cases() const {
  std::vector<Range> ranges = ranges_;
  for (const auto& [code, small] : foldings()) {
    if (contains(code)) ranges.emplace_back(small, small);
  }
  const CharacterSet with_small(ranges);
  for (const auto& [code, small] : foldings()) {
    if (with_small.contains(small)) ranges.emplace_back(code, code);
  }
  return CharacterSet(std::move(ranges));
}

}  // namespace onward::cpu
