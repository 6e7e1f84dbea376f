// The sliding window of a convolution or a pool, as DirectML takes it.
#pragma once

#include "ops/geometry.h"
#include "providers/dml/kernels/table.h"

namespace onward::dml {

/// DirectML takes two or three spatial axes, so one gets another before it.
inline Shape as_image(Shape shape) {
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return shape;
}

struct Window {
  Window(const Task& t, const Shape& kernel) {
    ops::Window axes = ops::window_of(t.node, ops::spatial(t.s.shape()), kernel);
    if (axes.size() == 1) axes.insert(axes.begin(), {1, 1, 1, 0, 0, 1, 1});
    for (const auto& axis : axes) {
      const int64_t extent = (axis.kernel - 1) * axis.dilation + 1;
      // DirectML rounds the output's size down, so what ceil_mode adds must be padding.
      const int64_t needed = (axis.output - 1) * axis.stride + extent - axis.input - axis.pad_begin;
      const int64_t end =
          axis.pad_end < needed || axis.pad_end >= needed + axis.stride ? needed : axis.pad_end;
      overhangs |= end > axis.pad_end;
      may_be_all_padding |= std::max(axis.pad_begin, end) >= extent ||
                            (axis.dilation > axis.input && axis.pad_begin + end > 0);
      sizes.push_back(axis.kernel);
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
      starts.push_back(axis.pad_begin);
      ends.push_back(std::max<int64_t>(end, 0));
      if (end < 0 && needed + axis.stride <= 0) throw Inexpressible();
    }
  }

  Ints sizes;
  Ints strides;
  Ints dilations;
  Ints starts;
  Ints ends;
  bool overhangs = false;
  bool may_be_all_padding = false;
};

inline bool is_image(const Node& node) {
  return node.output()->rank() >= 3 && node.output()->rank() <= 5;
}

}  // namespace onward::dml
