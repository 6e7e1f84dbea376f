#pragma once

#include <algorithm>

#include "base/error.h"
#include "graph/graph.h"

namespace onward::ops {

/// Returns the `count` numbers of a list attribute, or `least` for each if it is absent.
inline Ints per_axis(const Node& node, std::string_view name, size_t count, int64_t least) {
  const Ints& given = node.ints(name);
  if (given.empty()) return Ints(count, least);
  require(given.size() == count, "expected '{}' to have {} entries, got {}", name, count, given);
  require(std::ranges::all_of(given, [&](int64_t n) { return n >= least && n <= INT32_MAX; }),
          "expected '{}' to lie between {} and {}, got {}", name, least, INT32_MAX, given);
  return given;
}

/// Returns whether each entry of a list attribute is `number`, as it is when there is none.
inline bool is_everywhere(const Node& node, std::string_view name, int64_t number) {
  return std::ranges::all_of(node.ints(name), [&](int64_t each) { return each == number; });
}

}  // namespace onward::ops
