// Concrete shapes, and arithmetic on sizes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace onward {

using Ints = std::vector<int64_t>;
using Shape = Ints;

/// No tensor has more axes; it is also numpy's limit.
constexpr int64_t kMaxRank = 64;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// Throws if a dimension is negative, or the tensor could not be addressed.
int64_t element_count(std::span<const int64_t> shape);

/// Returns the product of dimensions `begin` to `end`, of a shape that `element_count` accepts.
int64_t product(const Shape& shape, int64_t begin, int64_t end);
inline int64_t product(const Shape& shape, int64_t begin = 0) {
  return product(shape, begin, std::ssize(shape));
}

/// Row-major strides, in elements.
Ints strides_of(const Shape& shape);

/// Returns the strides that read a tensor of `shape` as if it were broadcast to `rank` axes.
Ints broadcast_strides(const Shape& shape, int64_t rank);

/// Resolves a negative axis; throws if it is out of range.
int64_t resolve_axis(int64_t axis, int64_t rank);
/// Also throws if an axis repeats.
Ints resolve_axes(Ints axes, int64_t rank);

/// begin, begin + 1, ..., end - 1
Ints iota(int64_t begin, int64_t end);

Ints inverse_permutation(const Ints& permutation);

template <class T>
std::vector<T> permute(const std::vector<T>& items, const Ints& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int64_t i : permutation) result.push_back(items[i]);
  return result;
}

/// Steps `index` to the next position within `shape`. After the last it is zero again and the
/// result is false.
bool next_index(Ints& index, const Shape& shape);

}  // namespace onward
