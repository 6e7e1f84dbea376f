// Index arithmetic that an operator's definition shares with its kernels and rewrites.
#pragma once

#include <utility>

#include "graph/graph.h"

namespace onward::ops {

/// Returns the axes, begin to end, that a Shape node reports.
std::pair<int64_t, int64_t> shape_range(const Node& shape, int64_t rank);

/// Returns a Transpose node's permutation, checked.
Ints permutation_of(const Node& transpose, int64_t rank);

/// A SliceRange gives the positions that Slice takes along one axis.
struct SliceRange {
  Dim start;
  Dim count;
  int64_t step;
};
SliceRange slice_range(const Dim& size, const Dim& start, const Dim& end, int64_t step);

/// Returns where a Slice's first element lies in its input, and how far apart the others are. The
/// axes and the steps may be empty.
std::pair<int64_t, Ints> strided_slice(const Shape& input, const Ints& starts, const Ints& ends,
                                       const Ints& axes, const Ints& steps);

/// Returns the axes that a Reduce node reduces, in order, given those that it lists.
Ints reduced_axes(const Node& reduce, const Ints& listed, int64_t rank);
/// Returns the same axes, if they are known when the model loads.
std::optional<Ints> reduced_axes(const Node& reduce);

/// Returns the axes that are summed to undo a broadcast from the shape `to`.
Ints broadcast_axes(const Shape& from, Shape to);

/// A WindowAxis says how a convolution's or a pool's kernel slides along one spatial axis.
template <class Size>
struct WindowAxis {
  Size input;
  Size output;
  Size kernel;
  Size pad_begin;
  Size pad_end;
  int64_t stride;
  int64_t dilation;
};

/// Checks that a kernel has taps, and few enough to number them for each channel.
void check_kernel(const Dims& kernel);

/// Applies a node's strides, dilations, pads, auto_pad and ceil_mode, and checks them.
std::vector<WindowAxis<Dim>> symbolic_window(const Node& node, const Dims& input,
                                             const Dims& kernel);
using Window = std::vector<WindowAxis<int64_t>>;
Window window_of(const Node& node, const Shape& input, const Shape& kernel);

/// Returns the sizes after the batch and the channels.
template <class Sizes>
Sizes spatial(const Sizes& shape) {
  return {shape.begin() + 2, shape.end()};
}

/// Returns whether an AveragePool that counts its pads also counts the part of a window that
/// ceil_mode lets overhang them.
bool counts_overhang(const Node& pool);

}  // namespace onward::ops
