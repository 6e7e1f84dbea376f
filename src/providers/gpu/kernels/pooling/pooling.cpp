// Pooling, and the gradient of MaxPool.

#include <algorithm>

#include "ops/pooling/pooling.h"
#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/convolution/windows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// A window with up to this many taps gets a kernel of its own, in which all its loads overlap.
constexpr int64_t kMostUnrolledTaps = 32;

/// A Pool is a task in which a thread takes WIDTH channels of a pixel, from element `first` on.
/// That lies in an image of `own` pixels. PIXEL(own) is its pixel there, and AT(pixel, own, pixels)
/// is a pixel of the same channel in an image of `pixels`. FOR_WINDOW(numbers, statements) runs
/// statements with the numbers at each `in_pixel` of an output's window that is no padding.
struct Pool {
  Pool(const Gpu& gpu, const Setup& s, const char* name, size_t image) : task(gpu.task(name)) {
    const Shape shape = channels_first(s.node, s.shape(image));
    const Ints& kernel = s.node.ints("kernel_shape");
    const bool is_fixed = gpu.abilities.has_warps && element_count(kernel) <= kMostUnrolledTaps;
    task = windowed(task, ops::window_of(s.node, ops::spatial(shape), kernel), is_fixed);
    const int64_t inner = has_channels_last(s.node) ? shape[1] : 1;
    width = with_packs(task, s.dtype(), s.output_count() > 1 ? 1 : inner);
    if (inner > 1) {
      task.index("inner", inner);
    } else {
      task.define("inner", 1);
    }
    task.reads("x", input(s, image))
        .writes("y", output(s))
        .define("first", "(i * WIDTH)")
        .define("PIXEL(own)", "(first / inner % (own))")
        .define("AT(pixel, own, pixels)",
                "((first / inner / (own) * (pixels) + (pixel)) * inner + first % inner)")
        .define("EACH_TAP",
                text("{}for (idx tap = 0; tap < taps; ++tap)", is_fixed ? "UNROLL " : ""))
        .define("FOR_WINDOW(numbers, statements)", R"(EACH_TAP {
          const idx in_pixel = IN_PIXEL_OF(PIXEL(out_pixels), tap);
          x_t numbers[WIDTH] = {0};
          if (in_pixel >= 0) LOAD_WIDE(x, AT(in_pixel, out_pixels, in_pixels), numbers)
          if (in_pixel >= 0) { statements }
        })");
  }

  Command for_each(int64_t elements, std::string_view body) const {
    return Task(task).for_each(elements / width, body);
  }

  Task task;
  int64_t width;
};

Launch max_pool(Setup& s, const Gpu& gpu) {
  Pool pool(gpu, s, "max_pool", 0);
  pool.task.define("LOWEST", lowest(s.dtype())).define("HAS_indices", s.output_count() > 1 ? 1 : 0);
  if (s.output_count() > 1) {
    Ints order = iota(0, s.rank() - 2);
    if (s.node.flag("storage_order")) std::ranges::reverse(order);
    pool.task.writes("indices", output(s, 1))
        .indices("numbering", permute(strides_of(permute(ops::spatial(s.shape()), order)), order));
  }
  return pool.for_each(s.out_size(), R"(
    idx best = -1;
    x_t tops[WIDTH];
    EACH_NUMBER tops[p] = LOWEST;
    FOR_WINDOW(numbers,
      if (best < 0 || numbers[0] > tops[0] || numbers[0] != numbers[0]) best = in_pixel;
      EACH_NUMBER tops[p] = LARGER(tops[p], numbers[p]);
    )
    STORE_WIDE(y, first, tops)
    #if HAS_indices
    set_indices(i, best < 0 ? -1 : AT(OFFSET(best, inputs, numbering), out_pixels, in_pixels));
    #endif
  )");
}

Launch average_pool(Setup& s, const Gpu& gpu) {
  Pool pool(gpu, s, "average_pool", 0);
  pool.task.index("counts_pads", s.node.integer("count_include_pad"))
      .index("counts_overhang", ops::counts_overhang(s.node) ? 1 : 0);
  return pool.for_each(s.out_size(), R"(
    x_t sums[WIDTH] = {0};
    idx count = 0;
    FOR_WINDOW(numbers, ++count; EACH_NUMBER sums[p] += numbers[p];)
    if (counts_pads) {
      count = 1;
      idx out_pixel = PIXEL(out_pixels);
      for (int axis = COUNT(inputs) - 1; axis >= 0; out_pixel /= outputs[axis--]) {
        const idx room = pads[axis] + inputs[axis] + end_pads[axis] - out_pixel % outputs[axis] * strides[axis];
        count *= counts_overhang ? extents[axis] : MIN(extents[axis], room);
      }
    }
    EACH_NUMBER sums[p] /= count;
    STORE_WIDE(y, first, sums)
  )");
}

/// A first kernel finds each window's winner, which is the tap of its first maximum. Each element
/// then gathers from the windows that it has won.
Launch max_pool_gradient(Setup& s, const Gpu& gpu) {
  Pool pool(gpu, s, "max_pool_gradient", 1);
  const bool has_few_taps = element_count(s.node.ints("kernel_shape")) <= UINT8_MAX;
  pool.task.reads("dy", input(s))
      .reads("tops", input(s, 2))
      .writes("winners", scratch(s, has_few_taps ? DType::kUInt8 : DType::kInt64, s.size()));
  return in_order({pool.for_each(s.size(), R"(
    x_t top[WIDTH];
    winners_t winner[WIDTH];
    LOAD_WIDE(tops, first, top)
    EACH_NUMBER winner[p] = taps;
    FOR_WINDOW(numbers, EACH_NUMBER {
      if (winner[p] == taps && (numbers[p] == top[p] || numbers[p] != numbers[p])) winner[p] = tap;
    })
    STORE_WIDE(winners, first, winner)
  )"),
                   pool.for_each(s.out_size(), R"(
    y_t sums[WIDTH] = {0};
    EACH_TAP {
      const idx out_pixel = OUT_PIXEL_OF(PIXEL(in_pixels), tap);
      if (out_pixel < 0) continue;
      winners_t winner[WIDTH];
      y_t slopes[WIDTH];
      LOAD_WIDE(winners, AT(out_pixel, in_pixels, out_pixels), winner)
      LOAD_WIDE(dy, AT(out_pixel, in_pixels, out_pixels), slopes)
      EACH_NUMBER sums[p] += winner[p] == tap ? slopes[p] : 0;
    }
    STORE_WIDE(y, first, sums)
  )")});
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
