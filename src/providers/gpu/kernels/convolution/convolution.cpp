// Conv and ConvInteger.

#include <algorithm>

#include "providers/gpu/kernels/convolution/windows.h"
#include "providers/gpu/kernels/libraries.h"
#include "providers/gpu/kernels/linear/tiles.h"

namespace onward::gpu {
namespace {

/// With fewer filters in a group, most of a tile would be wasted.
constexpr int64_t kLeastTiledFilters = 8;

bool is_pointwise(const Convolution& c) {
  return c.groups == 1 && std::ranges::all_of(c.window, [](const auto& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
         });
}

/// The patches are never stored: each element is found as it is needed.
Launch own_convolution(Setup& s, const Gpu& gpu, const Convolution& c) {
  const int64_t filters = c.w[0] / c.groups;
  const bool is_tiled = filters >= kLeastTiledFilters;
  const DType sum_type = wrapping(s.out_dtype());
  Task task =
      windowed(gpu.task(is_tiled ? "convolution" : "narrow_convolution"), c.window)
          .reads("x", input(s))
          .reads("w", input(s, 1))
          .reads_if_given("x_zero", s, 2)
          .reads_if_given("w_zero", s, 3)
          .writes("y", output(s))
          .index("groups", c.groups)
          .index("channels", c.w[1])
          .index("filters", filters)
          .index("w_zero_stride", s.has(3) && s.size(3) > 1 ? 1 : 0)
          .define("IMAGE(in_pixel)", s.has(2) ? "((sum_t)x(in_pixel) - x_zero(0))" : "x(in_pixel)")
          .define("WEIGHT(filter, depth)",
                  text("((sum_t)w((filter) * channels * taps + (depth)){})",
                       s.has(3) ? " - w_zero((filter) * w_zero_stride)" : ""));
  if (!is_tiled) {
    return task.define("sum_t", compute_type(sum_type)).for_each(s.out_size(), R"(
      const idx batch = i / out_pixels / filters;
      const idx filter = i / out_pixels % (groups * filters);
      sum_t sum = 0;
      for (idx tap = 0; tap < taps; ++tap) {
        const idx in_pixel = IN_PIXEL_OF(i % out_pixels, tap);
        for (idx channel = 0; channel < channels && in_pixel >= 0; ++channel)
          sum += IMAGE((batch * channels + channel) * in_pixels + in_pixel) * WEIGHT(filter, channel * taps + tap);
      }
      set_y(i, sum);
    )");
  }
  task.define("PREPARE(batch)", "")
      .define("LOAD_A(row, depth, value)", "value = WEIGHT(batch % groups * filters + row, depth);")
      .define("LOAD_B(depth, column, value)", R"(
        const idx in_pixel = IN_PIXEL_OF(column, depth % taps);
        if (in_pixel >= 0) value = IMAGE((batch * channels + depth / taps) * in_pixels + in_pixel);
      )")
      .define("STORE(row, column, sum)", "set_y((batch * m + row) * n + column, sum);");
  return multiply_tiles(
      task, {c.x[0] * c.groups, filters, product(c.y, 2), product(c.w, 1), true, false, sum_type});
}

Launch convolution(Setup& s, const Gpu& gpu) {
  const Convolution c = {s.dtype(),
                         s.shape(),
                         s.shape(1),
                         s.out_shape(),
                         ops::window_of(s.node, ops::spatial(s.shape()), ops::spatial(s.shape(1))),
                         s.node.integer("group"),
                         gpu.rounding};
  const auto own = [&] { return own_convolution(s, gpu, c); };
  if (!is_float(c.dtype) || s.size() == 0) return own();
  if (c.groups > 1 && c.w[1] == 1)
    return fall_back(gpu, {"a depthwise one is bound by memory, so no library is asked"}, own());
  if (is_pointwise(c)) {
    const int64_t out_pixels = product(c.x, 2);
    const Product problem = {
        c.dtype, c.x[0], c.w[0], out_pixels, c.w[1], {}, {false, c.w[1] * out_pixels}, c.rounding};
    return multiply(s, gpu, problem, input(s, 1), input(s), output(s));
  }
  GpuStream lent(gpu.device);
  return library_or_own(s, gpu, gpu.device.driver().convolution(c, lent.queue()), input(s),
                        input(s, 1), output(s), own);
}

}  // namespace

void add_convolution(KernelTable& table) {
  using enum KernelTable::Work;
  // Lowering adds the bias, for which it needs the rank.
  table.add("Conv", kComputes, convolution,
            [](const Node& node) { return node.input(2) == nullptr || node.output()->rank() > 0; });
  table.add("ConvInteger", kComputes, convolution);
}

}  // namespace onward::gpu
