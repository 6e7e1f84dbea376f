#include "ops/geometry.h"

#include <algorithm>

#include "base/error.h"
#include "ops/per_axis.h"

namespace onward::ops {
namespace {

/// No tensor is this long, so such an index is past the end of any.
constexpr int64_t kBeyondAnySize = int64_t{1} << 57;

Dim clamp_position(const Dim& position, const Dim& size, int64_t lowest, const Dim& highest) {
  if (position.is_constant() && position.value() >= kBeyondAnySize) return highest;
  if (position.is_constant() && position.value() <= -kBeyondAnySize) return min(lowest, highest);
  if (position.is_nonnegative()) return min(position, highest);
  if (position.is_constant()) return min(max(position + size, lowest), highest);
  return Dim::unknown() - 1;
}

}  // namespace

std::pair<int64_t, int64_t> shape_range(const Node& shape, int64_t rank) {
  const auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t begin = clamp(shape.integer("start"));
  return {begin, std::max(begin, shape.has("end") ? clamp(shape.integer("end")) : rank)};
}

Ints permutation_of(const Node& transpose, int64_t rank) {
  Ints permutation = transpose.ints("perm");
  if (permutation.empty()) {
    permutation = iota(0, rank);
    std::ranges::reverse(permutation);
  }
  require(std::ssize(permutation) == rank, "the permutation {} does not suit a tensor of rank {}",
          permutation, rank);
  return resolve_axes(std::move(permutation), rank);
}

SliceRange slice_range(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  require(step != 0, "a step must not be zero");
  step = std::clamp(step, -kBeyondAnySize, kBeyondAnySize);
  if (step > 0) {
    const Dim first = clamp_position(start, size, 0, size);
    return {first, ceil_div(max(clamp_position(end, size, 0, size) - first, 0), step), step};
  }
  const Dim first = clamp_position(start, size, 0, size - 1);
  return {first, ceil_div(max(first - clamp_position(end, size, -1, size - 1), 0), -step), step};
}

std::pair<int64_t, Ints> strided_slice(const Shape& input, const Ints& starts, const Ints& ends,
                                       const Ints& axes, const Ints& steps) {
  Ints strides = strides_of(input);
  int64_t offset = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = axes.empty() ? i : resolve_axis(axes[i], std::ssize(input));
    const auto range = slice_range(input[axis], starts[i], ends[i], steps.empty() ? 1 : steps[i]);
    offset += range.start.value() * strides[axis];
    if (range.count != 1) strides[axis] *= range.step;
  }
  return {offset, std::move(strides)};
}

Ints broadcast_axes(const Shape& from, Shape to) {
  to.insert(to.begin(), from.size() - to.size(), 1);
  Ints axes = iota(0, std::ssize(from));
  std::erase_if(axes, [&](int64_t axis) { return from[axis] == to[axis]; });
  return axes;
}

Ints reduced_axes(const Node& reduce, const Ints& listed, int64_t rank) {
  if (listed.empty()) return reduce.flag("noop_with_empty_axes") ? Ints() : iota(0, rank);
  Ints axes;
  for (const int64_t axis : listed) axes.push_back(resolve_axis(axis, rank));
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

std::optional<Ints> reduced_axes(const Node& reduce) {
  const Value* listed = reduce.input(1);
  const int64_t rank = reduce.input(0)->rank();
  if (rank < 0 || reduce.output()->rank() < 0 || (listed && !listed->constant())) {
    return std::nullopt;
  }
  return reduced_axes(reduce, listed ? listed->constant()->to_ints() : Ints(), rank);
}

void check_kernel(const Dims& kernel) {
  int64_t taps = 1;
  for (const Dim& size : kernel) {
    if (!size.is_constant()) continue;
    require(size.value() > 0 && size.value() <= INT32_MAX / taps,
            "expected a kernel of 1 to {} elements, got the shape {}", INT32_MAX, kernel);
    taps *= size.value();
  }
}

std::vector<WindowAxis<Dim>> symbolic_window(const Node& node, const Dims& input,
                                             const Dims& kernel) {
  const size_t rank = input.size();
  require(rank > 0 && kernel.size() == rank,
          "a kernel of shape {} does not suit an input with the spatial shape {}", kernel, input);
  check_kernel(kernel);
  const Ints strides = per_axis(node, "strides", rank, 1);
  const Ints dilations = per_axis(node, "dilations", rank, 1);
  const Ints pads = per_axis(node, "pads", 2 * rank, 0);
  enum : uint8_t { kExplicit, kBlank, kValid, kSameUpper, kSameLower };
  const int padding = node.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const bool round_up = node.has("ceil_mode") && node.flag("ceil_mode") && padding <= kBlank;

  std::vector<WindowAxis<Dim>> window;
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis<Dim> axis{input[i], 0, kernel[i], 0, 0, strides[i], dilations[i]};
    const Dim extent = (axis.kernel - 1) * axis.dilation + 1;
    if (padding >= kSameUpper) {
      axis.output = ceil_div(axis.input, axis.stride);
      const Dim total = max((axis.output - 1) * axis.stride + extent - axis.input, 0);
      axis.pad_begin = padding == kSameUpper ? total / 2 : total - total / 2;
      axis.pad_end = total - axis.pad_begin;
    } else {
      if (padding != kValid) axis.pad_begin = pads[i], axis.pad_end = pads[rank + i];
      const Dim room = axis.input + axis.pad_begin + axis.pad_end - extent;
      axis.output = (round_up ? ceil_div(room, axis.stride) : room / axis.stride) + 1;
      // Rounding up never adds a window that starts in the padding.
      if (round_up) axis.output = min(axis.output, ceil_div(axis.input + pads[i], axis.stride));
      require(!axis.output.is_constant() || axis.output.value() > 0 ||
                  (axis.output == 0 && axis.input == 0),
              "a kernel of shape {} does not fit in the spatial shape {}", kernel, input);
    }
    window.push_back(std::move(axis));
  }
  return window;
}

Window window_of(const Node& node, const Shape& input, const Shape& kernel) {
  Window window;
  for (const auto& axis : symbolic_window(node, to_dims(input), to_dims(kernel))) {
    window.push_back({axis.input.value(), axis.output.value(), axis.kernel.value(),
                      axis.pad_begin.value(), axis.pad_end.value(), axis.stride, axis.dilation});
  }
  return window;
}

// ONNX's one test of this, which is dilated, counts the overhang. PyTorch, whose pools are never
// dilated, does not, and nor does onnxruntime.
bool counts_overhang(const Node& pool) { return !is_everywhere(pool, "dilations", 1); }

}  // namespace onward::ops
