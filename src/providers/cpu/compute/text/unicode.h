// UTF-8, letter case and character classes, over utf8proc. Nothing here depends on a locale.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onward::cpu {

constexpr char32_t kLastCode = 0x10FFFF;

/// Throws unless the bytes at `position` are a well-formed character beyond ASCII.
char32_t decode_multibyte(std::string_view bytes, size_t& position);

/// Reads the character at `position`, which is before the end, and moves past it.
inline char32_t decode_utf8(std::string_view bytes, size_t& position) {
  const auto byte = static_cast<unsigned char>(bytes[position]);
  if (byte >= 0x80) return decode_multibyte(bytes, position);
  ++position;
  return byte;
}

/// Throws if the text is not UTF-8.
size_t count_characters(std::string_view bytes);

// These map each character to one, so a sharp s has no capital.
std::string to_lower(std::string_view bytes);
std::string to_upper(std::string_view bytes);

class CharacterSet {
 public:
  /// A range includes both its first and its last character.
  using Range = std::pair<char32_t, char32_t>;

  CharacterSet() = default;
  explicit CharacterSet(std::vector<Range> ranges);
  /// Returns a general category, such as "L" or "Nd". The set is empty if none has that name.
  static CharacterSet of_category(std::string_view name);

  /// The ranges are in order, with gaps between them.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool contains(char32_t code) const;

  CharacterSet complement() const;
  /// Returns the set with each character added that differs from a member in case alone.
  CharacterSet with_other_cases() const;

 private:
  std::vector<Range> ranges_;
};

}  // namespace onward::cpu
