#include "providers/cpu/compute/convolution/clipped_products.h"

#include <algorithm>

#include "providers/cpu/compute/convolution/window_axes.h"

namespace onward::cpu {
namespace {

constexpr int64_t kMaxBoxes = 64;
/// Reading a box's weights takes as long as multiplying this many rows by them.
constexpr double kBoxRows = 8;

std::vector<StretchedAxis> whole_stretches(const ops::Window& window) {
  std::vector<StretchedAxis> axes;
  for (const auto& axis : window) axes.push_back(StretchedAxis::sliding(axis, INT64_MAX));
  return axes;
}

}  // namespace

bool ClippedProducts::suits(const ops::Window& window, int64_t batch, int64_t filters) {
  auto padded = static_cast<double>(batch);
  for (const auto& axis : window) {
    padded *= static_cast<double>(axis.output * axis.kernel);
  }
  const auto is_hardly_padded = [](const auto& axis) {
    return 16 * (axis.pad_begin + axis.pad_end) < axis.input;
  };
  if (std::ranges::all_of(window, is_hardly_padded)) return false;
  const std::vector<StretchedAxis> axes = whole_stretches(window);
  int64_t boxes = 1;
  for (const StretchedAxis& axis : axes)
    boxes = std::min(boxes * std::ssize(axis.stretches), kMaxBoxes + 1);
  if (boxes > kMaxBoxes || filters < 8) return false;
  double clipped = 0;
  for_each_box(axes, [&](const auto& box) {
    auto rows = static_cast<double>(batch);
    double taps = 1;
    for (const auto& stretch : box)
      rows *= static_cast<double>(stretch.count), taps *= static_cast<double>(stretch.taps);
    clipped += (rows + kBoxRows) * taps;
  });
  return clipped < 0.85 * padded;
}

ClippedProducts::ClippedProducts(const simd::Kernels& simd, const ops::Window& window,
                                 int64_t batch, int64_t groups, int64_t channels, int64_t filters,
                                 simd::Activation activation, int threads)
    : channels_(channels), filters_(filters) {
  Shape input = {batch};
  Shape output = {batch};
  int64_t kernel = 1;
  for (const auto& axis : window) {
    input.push_back(axis.input);
    output.push_back(axis.output);
    kernel *= axis.kernel;
  }
  input.push_back(groups * channels);
  output.push_back(groups * filters);
  const Ints input_strides = strides_of(input);
  const Ints output_strides = strides_of(output);
  group_size_ = packed_size(simd, kernel * channels, filters);

  const std::vector<StretchedAxis> axes = whole_stretches(window);
  for_each_box(axes, [&](const auto& box) {
    GemmShape shape = {.m = batch,
                       .n = filters,
                       .depth = channels,
                       .c_stride = output.back(),
                       .row_grid = {{batch, input_strides[0]}},
                       .b_strips = kernel,
                       .used_strips = {0}};
    Shape sizes = output;
    int64_t from = 0;
    int64_t to = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t stride = input_strides[i + 1];
      shape.m *= sizes[i + 1] = box[i].count;
      shape.row_grid.push_back({box[i].count, axes[i].input_step * stride});
      from += box[i].input * stride;
      to += box[i].output * output_strides[i + 1];
      const Ints offsets = std::exchange(shape.strip_offsets, {});
      const Ints taps = std::exchange(shape.used_strips, {});
      for (size_t outer = 0; outer < offsets.size(); ++outer) {
        for (int64_t tap = 0; tap < box[i].taps; ++tap) {
          shape.strip_offsets.push_back(offsets[outer] + tap * axes[i].tap_input_step * stride);
          shape.used_strips.push_back(taps[outer] * axes[i].kernel + box[i].first_tap + tap);
        }
      }
    }
    // A box that lies wholly in the padding gets just the bias.
    if (shape.strip_offsets.empty())
      shape = {.m = shape.m, .n = filters, .c_stride = output.back()}, from = 0;
    scratch_floats_ = std::max(scratch_floats_, product(sizes));
    boxes_.push_back(
        {from, to, Gemm(simd, std::move(shape), activation, threads, groups),
         StridedCopy(DType::kFloat32, sizes, strides_of(sizes), output_strides, simd)});
  });
}

void ClippedProducts::run(Team& team, const GemmOperands& operands, float* scratch) const {
  for (const Box& box : boxes_) {
    box.product.run(team, [&](int64_t group) {
      return GemmOperands{operands.a + box.input + group * channels_,
                          operands.packed_b + group * group_size_, scratch + group * filters_,
                          operands.bias != nullptr ? operands.bias + group * filters_ : nullptr};
    });
    box.copy.run(team, scratch, operands.c + box.output);
  }
}

}  // namespace onward::cpu
