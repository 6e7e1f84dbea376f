#define FMT_HEADER_ONLY
#include "base/format.h"

#include <fmt/format.h>

namespace onward {

std::string detail::vformat(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string to_string(std::span<const int64_t> numbers) {
  std::vector<std::string> parts;
  parts.reserve(numbers.size());
  for (const int64_t number : numbers) parts.push_back(std::to_string(number));
  return "[" + join(parts) + "]";
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) result += separator;
    result += parts[i];
  }
  return result;
}

}  // namespace onward
