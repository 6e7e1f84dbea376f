#include "passes/shape_sources.h"

#include <algorithm>

namespace onward {

void ShapeSources::add(Value* value) {
  for (int64_t axis = 0; axis < value->rank(); ++axis) {
    first_.try_emplace(value->dim(axis).hash(), value, axis);
  }
}

Value* ShapeSources::build(Builder& b, const Dims& dims) const {
  const auto is_available = [&](const Dim& dim) {
    return dim.is_constant() || first_.contains(dim.hash());
  };
  if (dims.empty() || !std::ranges::all_of(dims, is_available)) return nullptr;
  Values parts;
  for (const Dim& dim : dims) {
    if (dim.is_constant()) {
      parts.push_back(b.ints({dim.value()}));
    } else {
      const auto [value, axis] = first_.at(dim.hash());
      parts.push_back(b(value).dim(axis));
    }
  }
  return parts.size() == 1 ? parts[0] : b.concat(parts);
}

}  // namespace onward
