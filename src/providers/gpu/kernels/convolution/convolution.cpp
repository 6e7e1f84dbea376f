// Conv and ConvInteger, and the two gradients of a convolution. The first of those is
// ConvTranspose.

#include <algorithm>

#include "ops/convolution/backward.h"
#include "ops/convolution/conv_transpose.h"
#include "providers/gpu/kernels/convolution/folding.h"
#include "providers/gpu/kernels/convolution/windows.h"
#include "providers/gpu/kernels/elementwise/epilogue.h"
#include "providers/gpu/kernels/libraries.h"
#include "providers/gpu/kernels/linear/tiles.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// With fewer filters in a group, most of a tile would be wasted.
constexpr int64_t kLeastTiledFilters = 8;

bool is_pointwise(const Convolution& c) {
  return c.groups == 1 && std::ranges::all_of(c.window, [](const auto& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
         });
}

/// Defines X_AT, W_AT and Y_AT(outer, channel, pixel), which find an element in either layout. The
/// patches are never stored: each element is found as it is needed.
Task start_convolution(Task task, const Convolution& c) {
  for (const auto& [name, shape] : {std::pair{"X", &c.x}, {"W", &c.w}, {"Y", &c.y}}) {
    const Ints strides = c.strides(*shape);
    task.indices(text("{}_steps", name), {strides[0], strides[1], strides.back()})
        .define(text("{}_AT(outer, channel, pixel)", name),
                text("((outer) * {0}_steps[0] + (channel) * {0}_steps[1] + (pixel) * {0}_steps[2])",
                     name));
  }
  return windowed(task, c.window)
      .index("groups", c.groups)
      .index("channels", c.w[1])
      .index("filters", c.w[0] / c.groups);
}

constexpr std::string_view kEntryAndGroup =
    "const idx entry = batch / groups, group = batch % groups;";

Launch own_convolution(Setup& s, const Gpu& gpu, const Convolution& c, const Array& y) {
  const int64_t filters = c.w[0] / c.groups;
  const bool is_tiled = filters >= kLeastTiledFilters;
  const DType sum_type = wrapping(s.out_dtype());
  const auto has_zero = [&](size_t i) { return s.node.is("ConvInteger") && s.has(i); };
  Task task = start_convolution(gpu.task(is_tiled ? "convolution" : "narrow_convolution"), c);
  if (has_zero(2)) task.reads("x_zero", input(s, 2));
  if (has_zero(3)) task.reads("w_zero", input(s, 3)).index("w_zero_stride", s.size(3) > 1 ? 1 : 0);
  task.reads("x", input(s))
      .reads("w", input(s, 1))
      .writes("y", y)
      .define("IMAGE(channel, pixel)",
              text("((sum_t)x(X_AT(entry, group * channels + (channel), pixel)){})",
                   has_zero(2) ? " - x_zero(0)" : ""))
      .define("WEIGHT(filter, channel, tap)",
              text("((sum_t)w(W_AT(filter, channel, tap)){})",
                   has_zero(3) ? " - w_zero((filter) * w_zero_stride)" : ""));
  if (!is_tiled) {
    return task.define("sum_t", compute_type(sum_type)).for_each(y.size, R"(
      const idx entry = i / Y_steps[0];
      const idx filter = i / Y_steps[1] % (groups * filters);
      const idx group = filter / filters;
      sum_t sum = 0;
      for (idx tap = 0; tap < taps; ++tap) {
        const idx in_pixel = IN_PIXEL_OF(i / Y_steps[2] % out_pixels, tap);
        for (idx channel = 0; channel < channels && in_pixel >= 0; ++channel)
          sum += IMAGE(channel, in_pixel) * WEIGHT(filter, channel, tap);
      }
      set_y(i, sum);
    )");
  }
  task.define("PREPARE(batch)", kEntryAndGroup)
      .define("LOAD_A(row, depth, value)",
              "value = WEIGHT(group * filters + row, depth / taps, depth % taps);")
      .define("LOAD_B(depth, column, value)", R"(
        const idx in_pixel = IN_PIXEL_OF(column, depth % taps);
        if (in_pixel >= 0) value = IMAGE(depth / taps, in_pixel);
      )")
      .define("STORE(row, column, sum)", "set_y(Y_AT(entry, group * filters + row, column), sum);");
  return multiply_tiles(
      task, {c.x[0] * c.groups, filters, product(c.y, 2), product(c.w, 1), true, false, sum_type});
}

Launch own_image_gradient(Setup& s, const Gpu& gpu, const Convolution& c) {
  Task task = start_convolution(gpu.task("image_gradient"), c);
  task.reads("dy", input(s))
      .reads("w", input(s, 1))
      .writes("dx", output(s))
      .define("PREPARE(batch)", kEntryAndGroup)
      .define("LOAD_A(row, depth, value)",
              "value = w(W_AT(group * filters + depth / taps, row, depth % taps));")
      .define("LOAD_B(depth, column, value)", R"(
        const idx out_pixel = OUT_PIXEL_OF(column, depth % taps);
        if (out_pixel >= 0) value = dy(Y_AT(entry, group * filters + depth / taps, out_pixel));
      )")
      .define("STORE(row, column, sum)",
              "set_dx(X_AT(entry, group * channels + row, column), sum);");
  return multiply_tiles(task, {c.x[0] * c.groups, c.w[1], product(c.x, 2),
                               c.w[0] / c.groups * product(c.w, 2), true, false, widened(c.dtype)});
}

Launch own_weight_gradient(Setup& s, const Gpu& gpu, const Convolution& c) {
  Task task = start_convolution(gpu.task("weight_gradient"), c);
  task.reads("dy", input(s))
      .reads("x", input(s, 1))
      .writes("dw", output(s))
      .define("PREPARE(batch)", "")
      .define("LOAD_A(row, depth, value)",
              "value = dy(Y_AT(depth / out_pixels, batch * filters + row, depth % out_pixels));")
      .define("LOAD_B(depth, column, value)", R"(
        const idx in_pixel = IN_PIXEL_OF(depth % out_pixels, column % taps);
        if (in_pixel >= 0) value = x(X_AT(depth / out_pixels, batch * channels + column / taps, in_pixel));
      )")
      .define("STORE(row, column, sum)",
              "set_dw(W_AT(batch * filters + row, column / taps, column % taps), sum);");
  return multiply_tiles(task, {c.groups, c.w[0] / c.groups, product(c.w, 1),
                               c.y[0] * product(c.y, 2), true, true, widened(c.dtype)});
}

Convolution convolution_of(const Setup& s, const Gpu& gpu, Convolution::Pass pass) {
  const auto image = [&](size_t i) { return channels_first(s.node, s.shape(i)); };
  const Shape result = channels_first(s.node, s.out_shape());
  using enum Convolution::Pass;
  Convolution c = {pass,
                   s.dtype(),
                   pass == kImageGradient ? result : image(pass == kForward ? 0 : 1),
                   pass == kWeightGradient ? result : image(1),
                   image(0),
                   {},
                   s.node.integer("group"),
                   has_channels_last(s.node),
                   gpu.rounding};
  c.window = pass == kImageGradient
                 ? ops::transposed_window(s.node, ops::spatial(c.y), ops::spatial(c.w))
                 : ops::window_of(s.node, ops::spatial(c.x), ops::spatial(c.w));
  if (pass != kForward) return c;
  // The node's own result is larger if a residual makes it broadcast.
  c.y = {c.x[0], c.w[0]};
  for (const auto& axis : c.window) c.y.push_back(axis.output);
  return c;
}

Launch convolution(Setup& s, const Gpu& gpu) {
  const Convolution c = convolution_of(s, gpu, Convolution::Pass::kForward);
  Convolution problem = c;
  std::array factors = {input(s), input(s, 1)};
  std::vector<Launch> launches;
  if (FoldedConvolution::suits(c)) {
    const FoldedConvolution folded(s, c);
    launches = {folded.fold_weights(gpu, factors[1]), folded.fold_image(gpu, factors[0])};
    problem = folded.problem;
    factors = {folded.x, folded.w};
  }
  const auto convolve = [&](const Array& y) {
    const auto own = [&] { return own_convolution(s, gpu, c, y); };
    if (!is_float(c.dtype) || s.size() == 0) return own();
    if (gpu.abilities.has_network_libraries || !is_pointwise(c))
      return library_or_own(s, gpu, problem, {factors[0], factors[1], y}, own);
    const int64_t out_pixels = product(c.x, 2);
    return multiply(
        s, gpu,
        {c.dtype, c.x[0], c.w[0], out_pixels, c.w[1], {}, {false, c.w[1] * out_pixels}, c.rounding},
        input(s, 1), input(s), y);
  };
  Convolution whole = problem;
  whole.epilogue = epilogue_of(s);
  const int64_t rank = s.rank();
  Shape bias(c.has_channels_last ? 1 : rank - 1, 1);
  bias[0] = c.w[0];
  launches.push_back(with_epilogue(
      s, gpu, s.size() > 0 ? std::optional<Problem>(whole) : std::nullopt, factors,
      c.has_channels_last ? permute(c.y, ops::to_channels_last(rank)) : c.y, bias, convolve));
  return in_order(std::move(launches));
}

Launch convolution_gradient(Setup& s, const Gpu& gpu) {
  using enum Convolution::Pass;
  const Convolution c =
      convolution_of(s, gpu, s.node.is(kConvTranspose) ? kImageGradient : kWeightGradient);
  const auto own = [&] {
    return c.pass == kImageGradient ? own_image_gradient(s, gpu, c)
                                    : own_weight_gradient(s, gpu, c);
  };
  if (s.size() == 0 || s.size(1) == 0) return own();
  if (!FoldedConvolution::suits(c))
    return library_or_own(s, gpu, c, {input(s), input(s, 1), output(s)}, own);
  const FoldedConvolution folded(s, c);
  Offer offer = ask_library(gpu, folded.problem);
  if (auto* refusal = std::get_if<Refusal>(&offer))
    return fall_back(gpu, std::move(*refusal), own());
  return in_order(
      {folded.fold_image(gpu, input(s, 1)),
       run_routine(s, gpu, std::get<Routine>(std::move(offer)), {input(s), folded.x, folded.w}),
       folded.unfold_weights(gpu, output(s))});
}

}  // namespace

void add_convolution(KernelTable& table) {
  using enum KernelTable::Work;
  // Lowering adds the bias, for which it needs the rank.
  table.add("Conv", kComputes, convolution,
            [](const Node& node) { return node.input(2) == nullptr || node.output()->rank() > 0; });
  table.add("ConvInteger", kComputes, convolution);
  // Without a library, the gradients are faster as the products that they decompose into.
  if (!table.gpu().abilities.has_network_libraries) return;
  table.add(kConv, kComputes, convolution);
  for (const char* op : {"ConvTranspose", ops::kConvWeightGradient}) {
    table.add_lowered(op, kComputes, [](const Node& node) {
      return node.input(0)->rank() >= 3 && node.input(1)->rank() == node.input(0)->rank();
    });
  }
  for (const char* op : {kConvTranspose, kConvWeightGradient})
    table.add(op, kComputes, convolution_gradient);
}

}  // namespace onward::gpu
