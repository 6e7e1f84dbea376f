// Pooling, and the gradient of MaxPool.

#include <algorithm>

#include "ops/pooling/pooling.h"
#include "providers/gpu/kernels/convolution/windows.h"

namespace onward::gpu {
namespace {

Task pool(const Gpu& gpu, const Setup& s, const char* name, size_t image) {
  const ops::Window window =
      ops::window_of(s.node, ops::spatial(s.shape(image)), s.node.ints("kernel_shape"));
  return windowed(gpu.task(name), window).reads("x", input(s, image)).writes("y", output(s));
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
    const idx image = i / pixels * places;
    idx best = -1;
    x_t top = LOWEST;
    for (idx tap = 0; tap < taps; ++tap) {
      const idx place = PLACE_OF(i % pixels, tap);
      if (place < 0) continue;
      const x_t value = x(image + place);
      if (best < 0 || value > top || value != value) top = value, best = place;
    }
    set_y(i, top);
    #if HAS_indices
    set_indices(i, best < 0 ? -1 : image + OFFSET(best, inputs, numbering));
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
          const idx place = PLACE_OF(i % pixels, tap);
          if (place >= 0) sum += x(i / pixels * places + place), ++count;
        }
        if (counts_pads) {
          count = 1;
          idx pixel = i % pixels;
          for (int axis = COUNT(inputs) - 1; axis >= 0; pixel /= outputs[axis--]) {
            const idx room = pads[axis] + inputs[axis] + end_pads[axis] - pixel % outputs[axis] * strides[axis];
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
        const idx image = i / places;
        const x_t value = x(i);
        y_t sum = 0;
        for (idx tap = 0; tap < taps; ++tap) {
          const idx pixel = PIXEL_OF(i % places, tap);
          int is_first = pixel >= 0 && (value == tops(image * pixels + pixel) || value != value);
          for (idx earlier = 0; earlier < tap && is_first; ++earlier) {
            const idx place = PLACE_OF(pixel, earlier);
            is_first = place < 0 || x(image * places + place) != value;
          }
          if (is_first) sum += dy(image * pixels + pixel);
        }
        set_y(i, sum);
      )");
}

}  // namespace

void add_pooling(KernelTable& table) {
  using enum KernelTable::Work;
  table.add("AveragePool", kComputes, average_pool);
  table.add("MaxPool", kComputes, max_pool);
  table.add(ops::kMaxPoolGradient, kComputes, max_pool_gradient);
}

}  // namespace onward::gpu
