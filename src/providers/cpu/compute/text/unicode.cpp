#include "providers/cpu/compute/text/unicode.h"

#define UTF8PROC_STATIC
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"

namespace onward::cpu {
namespace {

char32_t lower_case(char32_t code) { return utf8proc_tolower(static_cast<int32_t>(code)); }

char32_t upper_case(char32_t code) {
  // utf8proc gives the sharp s a capital, where Unicode's own mapping and onnxruntime do not.
  constexpr char32_t kSharpS = 0xDF;
  return code == kSharpS ? code : utf8proc_toupper(static_cast<int32_t>(code));
}

/// Applies `change` to each character. In ASCII, which is much the commonest text, it turns the
/// alphabet that starts at `from` into the one that starts at `to`.
std::string change_case(std::string_view bytes, char32_t (*change)(char32_t), char from, char to) {
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) {
    std::string result(bytes);
    for (char& c : result) c = static_cast<char>(c >= from && c < from + 26 ? c - from + to : c);
    return result;
  }
  std::string result;
  result.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size();) {
    const auto code = static_cast<int32_t>(change(decode_utf8(bytes, i)));
    std::array<uint8_t, 4> encoded{};
    result.append(reinterpret_cast<char*>(encoded.data()),
                  utf8proc_encode_char(code, encoded.data()));
  }
  return result;
}

/// Lists each character that has another case, with the small letter that stands for all its cases.
const std::vector<std::pair<char32_t, char32_t>>& foldings() {
  static const auto all = [] {
    // Unicode folds the dotted and dotless i of Turkish only for that language.
    constexpr char32_t kDottedI = 0x130;
    constexpr char32_t kDotlessI = 0x131;
    std::vector<std::pair<char32_t, char32_t>> pairs;
    for (char32_t code = 0; code <= kLastCode; ++code) {
      const char32_t small = lower_case(upper_case(code));
      if (small != code && code != kDottedI && code != kDotlessI) pairs.emplace_back(code, small);
    }
    return pairs;
  }();
  return all;
}

/// A run is a range of characters that have the same general category.
struct CategoryRun {
  std::string_view category;
  CharacterSet::Range range;
};

/// Lists the runs of all assigned characters. Finding them takes some milliseconds, so it is done
/// once.
const std::vector<CategoryRun>& category_runs() {
  static const auto all = [] {
    std::vector<CategoryRun> runs;
    utf8proc_category_t last = UTF8PROC_CATEGORY_CN;
    for (int32_t code = 0; code <= static_cast<int32_t>(kLastCode); ++code) {
      const utf8proc_category_t category = utf8proc_category(code);
      const bool continues = std::exchange(last, category) == category;
      if (category == UTF8PROC_CATEGORY_CN) continue;
      if (!continues) runs.push_back({utf8proc_category_string(code), {code, code}});
      runs.back().range.second = code;
    }
    return runs;
  }();
  return all;
}

}  // namespace

char32_t decode_multibyte(std::string_view bytes, size_t& position) {
  const std::string_view rest = bytes.substr(position);
  int32_t code = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(rest.data()), std::ssize(rest), &code);
  require(length > 0, "expected UTF-8 text, got a malformed character at byte {}", position);
  position += length;
  return code;
}

size_t count_characters(std::string_view bytes) {
  size_t count = 0;
  for (size_t i = 0; i < bytes.size(); ++count) decode_utf8(bytes, i);
  return count;
}

std::string to_lower(std::string_view bytes) { return change_case(bytes, lower_case, 'A', 'a'); }
std::string to_upper(std::string_view bytes) { return change_case(bytes, upper_case, 'a', 'A'); }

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
  for (const auto& [category, range] : category_runs()) {
    if (!name.empty() && category.starts_with(name)) ranges.push_back(range);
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
