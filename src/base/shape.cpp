#include "base/shape.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace onward {

int64_t element_count(std::span<const int64_t> shape) {
  // Leaves room to multiply by an element's size. Zeros are skipped, so that the product of any
  // part of the shape is in range too.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  require(std::ssize(shape) <= kMaxRank, "a tensor has at most {} axes, got {}", kMaxRank,
          shape.size());
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dim : shape) {
    require(dim >= 0, "the shape {} has a negative dimension", shape);
    empty |= dim == 0;
    const bool overflow = __builtin_mul_overflow(count, std::max<int64_t>(dim, 1), &count);
    require(!overflow && count <= kMaxElements, "the shape {} has too many elements", shape);
  }
  return empty ? 0 : count;
}

int64_t product(const Shape& shape, int64_t begin, int64_t end) {
  return std::accumulate(shape.begin() + begin, shape.begin() + end, int64_t{1},
                         std::multiplies<>());
}

Ints strides_of(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (int64_t i = std::ssize(shape) - 2; i >= 0; --i) strides[i] = strides[i + 1] * shape[i + 1];
  return strides;
}

Ints broadcast_strides(const Shape& shape, int64_t rank) {
  Ints strides(rank, 0);
  int64_t stride = 1;
  for (int64_t i = 1; i <= std::ssize(shape); ++i) {
    const int64_t dim = shape[shape.size() - i];
    if (dim != 1) strides[rank - i] = stride;
    stride *= dim;
  }
  return strides;
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for a tensor of rank {}", axis,
          rank);
  return axis < 0 ? axis + rank : axis;
}

Ints resolve_axes(Ints axes, int64_t rank) {
  for (auto it = axes.begin(); it != axes.end(); ++it) {
    *it = resolve_axis(*it, rank);
    require(std::find(axes.begin(), it, *it) == it, "axis {} is given twice", *it);
  }
  return axes;
}

Ints iota(int64_t begin, int64_t end) {
  Ints result(std::max<int64_t>(end - begin, 0));
  std::iota(result.begin(), result.end(), begin);
  return result;
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

bool next_index(Ints& index, const Shape& shape) {
  for (int64_t axis = std::ssize(index) - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace onward
