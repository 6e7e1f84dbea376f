#include "ops/image/images.h"
#include "providers/gpu/kernels/table.h"

namespace onward::gpu {
namespace {

/// A point's taps are all combinations of those along each axis. A tap that lies in a border of
/// zeros is left out, and a position that is no number counts as one far outside.
Launch grid_sample(Setup& s, const Gpu& gpu) {
  const Shape image = ops::spatial(s.shape());
  const int64_t taps = int64_t{1} << static_cast<int>(ops::interpolation_of(s.node));
  int64_t combinations = product(image) > 0 ? 1 : 0;
  for (size_t axis = 0; axis < image.size(); ++axis) combinations *= taps;
  return gpu.task("grid_sample")
      .reads("x", input(s))
      .reads("grid", input(s, 1))
      .writes("y", output(s))
      .indices("sizes", image)
      .indices("strides", strides_of(image))
      .index("plane", product(image))
      .index("points", product(s.out_shape(), 2))
      .index("channels", s.shape()[1])
      .define("AXES", std::ssize(image))
      .define("TAPS", taps)
      .define("COMBINATIONS", combinations)
      .define("HAS_ZEROS", ops::border_of(s.node) == ops::Border::kZeros ? 1 : 0)
      .define("REFLECTS", ops::border_of(s.node) == ops::Border::kReflect ? 1 : 0)
      .define("ALIGNS", s.node.flag("align_corners") ? 1 : 0)
      .for_each(s.out_size(), R"(
        idx offsets[AXES][TAPS];
        x_t weights[AXES][TAPS];
        #pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
          const idx size = sizes[axis];
          const idx period = MAX(ALIGNS ? 2 * size - 2 : 2 * size, 1);
          // The grid lists the innermost axis first.
          const x_t unit = grid((i / points / channels * points + i % points) * AXES + AXES - 1 - axis) + 1;
          x_t at = ALIGNS ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
          if (REFLECTS) at = at - at == 0 ? fmod(at, (x_t)period) : 0;
          else at = at > -3 ? MIN(at, (x_t)(size + 2)) : -3;
          const x_t first = TAPS == 1 ? rint(at) : floor(at) - (TAPS / 2 - 1);
          #pragma unroll
          for (int tap = 0; tap < TAPS; ++tap) {
            const x_t gap = fabs(first + tap - at);
            weights[axis][tap] = TAPS == 1 ? 1 : TAPS == 2 ? 1 - gap
                : gap <= 1 ? (1.25f * gap - 2.25f) * gap * gap + 1 : -0.75f * (gap - 1) * (gap - 2) * (gap - 2);
            idx pixel = (idx)first + tap;
            const int is_outside = pixel < 0 || pixel >= size;
            if (REFLECTS) pixel = (pixel % period + period) % period;
            if (REFLECTS && pixel >= size) pixel = period - pixel - (ALIGNS ? 0 : 1);
            offsets[axis][tap] = HAS_ZEROS && is_outside ? -1 : MAX(MIN(pixel, size - 1), 0) * strides[axis];
          }
        }
        x_t sum = 0;
        #if COMBINATIONS <= 16
        #pragma unroll
        #endif
        for (int combination = 0; combination < COMBINATIONS; ++combination) {
          idx offset = i / points * plane;
          x_t weight = 1;
          int is_inside = 1;
          #pragma unroll
          for (int axis = AXES - 1, rest = combination; axis >= 0; --axis, rest /= TAPS) {
            is_inside &= offsets[axis][rest % TAPS] >= 0;
            offset += offsets[axis][rest % TAPS];
            weight *= weights[axis][rest % TAPS];
          }
          if (is_inside) sum += weight * x(offset);
        }
        set_y(i, sum);
      )");
}

}  // namespace

void add_grid_sample(KernelTable& table) {
  table.add("GridSample", KernelTable::Work::kComputes, grid_sample,
            [](const Node& node) { return node.input(0)->dtype() == node.input(1)->dtype(); });
}

}  // namespace onward::gpu
