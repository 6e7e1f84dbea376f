// Pooling, and the gradient of MaxPool.

#include <algorithm>

#include "ops/pooling/pooling.h"
#include "providers/gpu/kernels/convolution/windows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// Defines PIXEL(own) and AT(pixel, own, pixels). Element i lies in an image of `own` pixels; they
/// give its pixel there, and a pixel of the same channel in an image of `pixels`.
Task pool(const Gpu& gpu, const Setup& s, const char* name, size_t image) {
  const Shape shape = channels_first(s.node, s.shape(image));
  const ops::Window window =
      ops::window_of(s.node, ops::spatial(shape), s.node.ints("kernel_shape"));
  Task task = windowed(gpu.task(name), window).reads("x", input(s, image)).writes("y", output(s));
  has_channels_last(s.node) ? task.index("inner", shape[1]) : task.define("inner", 1);
  return task.define("PIXEL(own)", "(i / inner % (own))")
      .define("AT(pixel, own, pixels)",
              "((i / inner / (own) * (pixels) + (pixel)) * inner + i % inner)");
}

Launch max_pool(Setup& s, const Gpu& gpu) {
  Task task = pool(gpu, s, "max_pool", 0)
                  .define("LOWEST", lowest(s.dtype()))
                  .define("HAS_indices", s.output_count() > 1 ? 1 : 0);
  if (s.output_count() > 1) {
    Ints order = iota(0, s.rank() - 2);
    if (s.node.flag("storage_order")) std::ranges::reverse(order);
    task.writes("indices", output(s, 1))
        .indices("numbering", permute(strides_of(permute(ops::spatial(s.shape()), order)), order));
  }
  return task.for_each(s.out_size(), R"(
    idx best = -1;
    x_t top = LOWEST;
    for (idx tap = 0; tap < taps; ++tap) {
      const idx in_pixel = IN_PIXEL_OF(PIXEL(out_pixels), tap);
      if (in_pixel < 0) continue;
      const x_t value = x(AT(in_pixel, out_pixels, in_pixels));
      if (best < 0 || value > top || value != value) top = value, best = in_pixel;
    }
    set_y(i, top);
    #if HAS_indices
    set_indices(i, best < 0 ? -1 : AT(OFFSET(best, inputs, numbering), out_pixels, in_pixels));
    #endif
  )");
}

Launch average_pool(Setup& s, const Gpu& gpu) {
  return pool(gpu, s, "average_pool", 0)
      .index("counts_pads", s.node.integer("count_include_pad"))
      .index("counts_overhang", ops::counts_overhang(s.node) ? 1 : 0)
      .for_each(s.out_size(), R"(
        x_t sum = 0;
        idx count = 0;
        for (idx tap = 0; tap < taps; ++tap) {
          const idx in_pixel = IN_PIXEL_OF(PIXEL(out_pixels), tap);
          if (in_pixel >= 0) sum += x(AT(in_pixel, out_pixels, in_pixels)), ++count;
        }
        if (counts_pads) {
          count = 1;
          idx out_pixel = PIXEL(out_pixels);
          for (int axis = COUNT(inputs) - 1; axis >= 0; out_pixel /= outputs[axis--]) {
            const idx room = pads[axis] + inputs[axis] + end_pads[axis] - out_pixel % outputs[axis] * strides[axis];
            count *= counts_overhang ? extents[axis] : MIN(extents[axis], room);
          }
        }
        set_y(i, sum / count);
      )");
}

/// Each element gathers from the windows in which it is the first maximum.
Launch max_pool_gradient(Setup& s, const Gpu& gpu) {
  return pool(gpu, s, "max_pool_gradient", 1)
      .reads("dy", input(s))
      .reads("tops", input(s, 2))
      .for_each(s.out_size(), R"(
        const x_t value = x(i);
        y_t sum = 0;
        for (idx tap = 0; tap < taps; ++tap) {
          const idx out_pixel = OUT_PIXEL_OF(PIXEL(in_pixels), tap);
          int is_first = out_pixel >= 0 && (value == tops(AT(out_pixel, in_pixels, out_pixels)) || value != value);
          for (idx earlier = 0; earlier < tap && is_first; ++earlier) {
            const idx in_pixel = IN_PIXEL_OF(out_pixel, earlier);
            is_first = in_pixel < 0 || x(AT(in_pixel, in_pixels, in_pixels)) != value;
          }
          if (is_first) sum += dy(AT(out_pixel, in_pixels, out_pixels));
        }
        set_y(i, sum);
      )");
}

}  // namespace

void add_pooling(KernelTable& table) {
  using enum KernelTable::Work;
  for (const char* op : {"AveragePool", kAveragePool}) table.add(op, kComputes, average_pool);
  for (const char* op : {"MaxPool", kMaxPool}) table.add(op, kComputes, max_pool);
  for (const char* op : {ops::kMaxPoolGradient, kMaxPoolGradient})
    table.add(op, kComputes, max_pool_gradient);
}

}  // namespace onward::gpu
