// Paths as text. On Windows the standard's own conversions use the user's code page, which cannot
// hold every name. Elsewhere these keep the bytes as they are.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace onward {

inline std::string to_utf8(const std::filesystem::path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

inline std::filesystem::path utf8_path(std::string_view name) {
  return std::u8string(name.begin(), name.end());
}

}  // namespace onward
