// Text formatting. Only format.cpp includes the heavy part of {fmt}.
#pragma once

#if __has_include(<fmt/base.h>)
#include <fmt/base.h>
#else
#include <fmt/core.h>
#endif

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace onward {

/// Returns text such as "[2, 3]".
std::string to_string(std::span<const int64_t> numbers);

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (!std::is_arithmetic_v<T> && requires { to_string(value); }) {
    return to_string(value);
  } else {
    return (value);
  }
}

std::string vformat(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format_printable(fmt::string_view pattern, const Args&... arguments) {
  return detail::vformat(pattern, fmt::make_format_args(arguments...));
}

}  // namespace detail

template <class... Args>
using FormatString = fmt::format_string<decltype(detail::printable(std::declval<Args>()))...>;

/// Formats like `fmt::format`, and also prints any type that has a `to_string`.
template <class... Args>
std::string text(FormatString<const Args&...> pattern, const Args&... arguments) {
  return detail::format_printable(pattern, detail::printable(arguments)...);
}

}  // namespace onward
