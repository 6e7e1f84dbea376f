// Norms over the last axes, and their gradient.

#include "ops/normalization/backward.h"
#include "providers/common/strided_walk.h"
#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/elementwise/chain_kernel.h"
#include "providers/gpu/kernels/reduction/channel_sums.h"
#include "providers/gpu/kernels/reduction/rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// Sets `mean` and `factor` for the row of x at `origin`. The variance is taken about the mean, in
/// a second pass, so it does not cancel.
constexpr std::string_view kMoments = R"(
  const idx origin = row * row_length;
  sum_t mean = 0;
  #if CENTRES
  EACH(j) mean += x(origin + j);
  SHARE(mean, PLUS);
  mean /= row_length;
  #endif
  sum_t factor = 0;
  EACH(j) factor += (x(origin + j) - mean) * (x(origin + j) - mean);
  SHARE(factor, PLUS);
  factor = 1 / sqrt(factor / row_length + epsilon);
)";

bool centres(const Node& node) {
  return node.is(kResidualNorm) ? node.flag("centres") : node.is("LayerNormalization");
}

/// On CUDA's tier, a row is read once, into its lanes' registers. HELD_MOMENTS(numbers) sets `mean`
/// and `factor` from those.
constexpr std::string_view kHeldRows = R"(
#define EACH_PIECE UNROLL for (int piece = 0; piece < PIECES; ++piece) \
    if (const idx j = (piece * LANES + lane) * WIDTH; is_live && j < row_length)
#define HELD_MOMENTS(numbers)                                                                   \
  float mean = 0;                                                                               \
  if (CENTRES) {                                                                                \
    EACH_PIECE EACH_NUMBER mean += numbers[piece][p];                                           \
    SHARE(mean, PLUS);                                                                          \
    mean /= row_length;                                                                         \
  }                                                                                             \
  float factor = 0;                                                                             \
  EACH_PIECE EACH_NUMBER factor = fma(numbers[piece][p] - mean, numbers[piece][p] - mean, factor); \
  SHARE(factor, PLUS);                                                                          \
  factor = 1 / sqrt(factor / row_length + epsilon)
)";

/// Gives the task kHeldRows, and returns its rows, if the node's suit that.
std::optional<Rows> hold_rows(Task& task, const Setup& s, int64_t length) {
  constexpr int64_t kMostInLane = 32;
  const int64_t width = std::max(wide_count(s.dtype()), wide_count(s.out_dtype()));
  if (!task.has_warps() || !up_to_float32(s.node) || size_of(s.out_dtype()) > 4 ||
      length % width != 0 || length > kMostInLane * kGroupSize)
    return std::nullopt;
  const int64_t lanes = length <= kMostInLane * kWarp ? kWarp : kGroupSize;
  task.include(warp_helpers())
      .include(kHeldRows)
      .define("WIDTH", width)
      .define("PIECES", ceil_div(length, lanes * width));
  return Rows{s.size() / length, length, true, lanes};
}

/// Gives the kernel of CUDA's tier, if the node's weights lie along its last axis.
std::optional<Command> wide_norm(Setup& s, const Gpu& gpu) {
  const bool has_residual = s.node.is(kResidualNorm);
  const int64_t length = s.out_shape().back();
  const auto is_row = [&](size_t i) { return !s.has(i) || s.shape(i) == Shape{length}; };
  if (has_residual
          ? s.shape() != s.shape(3)
          : s.output_count() > 1 || resolve_axis(s.node.integer("axis"), s.rank()) != s.rank() - 1)
    return std::nullopt;
  Task task = gpu.task("wide_norm");
  const std::optional<Rows> rows = hold_rows(task, s, length);
  if (!rows || !is_row(1) || !is_row(2)) return std::nullopt;

  if (has_residual) task.reads("residual", input(s, 3));
  if (s.output_count() > 1) task.writes("total", output(s, 1));
  task.reads("x", input(s))
      .reads("scale", input(s, 1))
      .reads_if_given("bias", s, 2)
      .writes("y", output(s))
      .real("epsilon", s.node.real("epsilon"))
      .define("HAS_residual", has_residual ? 1 : 0)
      .define("HAS_total", s.output_count() > 1 ? 1 : 0)
      .define("CENTRES", centres(s.node) ? 1 : 0);
  return for_rows(task, *rows, DType::kFloat32, R"(
    // With few rows, the time is mostly waiting for memory, so the waits should overlap.
    if (row == 0 && lane == 0) prefetch(scale_data, row_length);
    const idx origin = row * row_length;
    float numbers[PIECES][WIDTH];
    float more[PIECES][WIDTH];
    EACH_PIECE LOAD_WIDE(x, origin + j, numbers[piece])
    #if HAS_residual
    EACH_PIECE LOAD_WIDE(residual, origin + j, more[piece])
    EACH_PIECE EACH_NUMBER numbers[piece][p] = decode_y(encode_y(numbers[piece][p] + more[piece][p]));
    #endif
    #if HAS_total
    EACH_PIECE STORE_WIDE(total, origin + j, numbers[piece])
    #endif
    EACH_PIECE LOAD_WIDE(scale, j, more[piece])
    HELD_MOMENTS(numbers);
    EACH_PIECE EACH_NUMBER numbers[piece][p] = (numbers[piece][p] - mean) * factor * more[piece][p];
    #if HAS_bias
    EACH_PIECE LOAD_WIDE(bias, j, more[piece])
    EACH_PIECE EACH_NUMBER numbers[piece][p] += more[piece][p];
    #endif
    EACH_PIECE STORE_WIDE(y, origin + j, numbers[piece])
  )");
}

/// Normalizes x, which has the result's shape, from `axis` on. The node has this many statistics
/// after its result.
Command normalize(Setup& s, const Gpu& gpu, const Array& x, int64_t axis, int64_t statistics) {
  const Shape shape = s.out_shape();
  const int64_t rank = std::ssize(shape);
  const StridedWalk walk(shape, {broadcast_strides(s.shape(1), rank),
                                 broadcast_strides(s.shape(s.has(2) ? 2 : 1), rank)});
  Task task = gpu.task("norm")
                  .reads("x", x)
                  .reads("scale", input(s, 1))
                  .reads_if_given("bias", s, 2)
                  .writes("y", output(s))
                  .indices("sizes", walk.sizes)
                  .indices("scale_strides", walk.strides[0])
                  .indices("bias_strides", walk.strides[1])
                  .real("epsilon", s.node.real("epsilon"))
                  .define("CENTRES", centres(s.node) ? 1 : 0)
                  .define("STATISTICS", statistics);
  if (statistics > 0) task.writes("means", output(s, 1));
  if (statistics > 1) task.writes("factors", output(s, 2));
  return for_rows(task, {product(shape, 0, axis), product(shape, axis)}, s.dtype(),
                  std::string(kMoments) + R"(
    EACH(j) {
      y_t value = (x(origin + j) - mean) * factor * scale(OFFSET(origin + j, sizes, scale_strides));
      #if HAS_bias
      value += bias(OFFSET(origin + j, sizes, bias_strides));
      #endif
      set_y(origin + j, value);
    }
    #if STATISTICS > 0
    if (is_leader) set_means(row, mean);
    #endif
    #if STATISTICS > 1
    if (is_leader) set_factors(row, factor);
    #endif
  )");
}

Launch norm(Setup& s, const Gpu& gpu) {
  if (s.dtype() == s.out_dtype()) s.allow_in_place(0);
  if (s.size() > 0) {
    if (auto wide = wide_norm(s, gpu)) return *std::move(wide);
  }
  return normalize(s, gpu, input(s), resolve_axis(s.node.integer("axis"), s.rank()),
                   static_cast<int64_t>(s.output_count()) - 1);
}

Launch residual_norm(Setup& s, const Gpu& gpu) {
  for (const size_t i : {0, 3}) {
    for (size_t result = 0; result < s.output_count(); ++result) s.allow_in_place(i, result);
  }
  if (auto wide = wide_norm(s, gpu)) return *std::move(wide);
  const Shape shape = s.out_shape();
  const Array total = output(s, s.output_count() - 1);
  return in_order({evaluate_chain(gpu, s.node, {"result = v0 + v1;\n"},
                                  {shaped_input(s, 0), shaped_input(s, 3)}, {total}, shape),
                   normalize(s, gpu, total, std::ssize(shape) - 1, 0)});
}

/// Both kernels for x's gradient also store each row's moments, for the gradient of the scale.
constexpr std::string_view kPlainNormGradient = R"(
  #define UNIT(j) ((x(origin + j) - mean) * factor)
  #define SCALED(j) (dy(origin + j) * scale(j))
  sum_t shift = 0;
  #if CENTRES
  EACH(j) shift += SCALED(j);
  SHARE(shift, PLUS);
  #endif
  sum_t slope = 0;
  EACH(j) slope += SCALED(j) * UNIT(j);
  SHARE(slope, PLUS);
  EACH(j) set_dx(origin + j, (SCALED(j) - (shift + UNIT(j) * slope) / row_length) * factor);
  if (is_leader) set_moments(2 * row, mean), set_moments(2 * row + 1, factor);
)";

constexpr std::string_view kWideNormGradient = R"(
  const idx origin = row * row_length;
  float units[PIECES][WIDTH];
  float scaled[PIECES][WIDTH];
  EACH_PIECE LOAD_WIDE(x, origin + j, units[piece])
  EACH_PIECE LOAD_WIDE(dy, origin + j, scaled[piece])
  HELD_MOMENTS(units);
  float shift = 0;
  float slope = 0;
  EACH_PIECE {
    float scales[WIDTH];
    LOAD_WIDE(scale, j, scales)
    EACH_NUMBER {
      units[piece][p] = (units[piece][p] - mean) * factor;
      scaled[piece][p] *= scales[p];
      shift += CENTRES ? scaled[piece][p] : 0;
      slope = fma(scaled[piece][p], units[piece][p], slope);
    }
  }
  SHARE(shift, PLUS);
  SHARE(slope, PLUS);
  shift /= row_length;
  slope /= row_length;
  EACH_PIECE {
    EACH_NUMBER scaled[piece][p] = (scaled[piece][p] - fma(units[piece][p], slope, shift)) * factor;
    STORE_WIDE(dx, origin + j, scaled[piece])
  }
  if (is_leader) set_moments(2 * row, mean), set_moments(2 * row + 1, factor);
)";

Launch norm_gradient(Setup& s, const Gpu& gpu) {
  const int64_t length = s.size(2);
  const int64_t count = s.size() / length;
  const Array moments = scratch(s, widened(s.dtype()), 2 * count);
  Task task = gpu.task("norm_gradient")
                  .reads("dy", input(s))
                  .reads("x", input(s, 1))
                  .reads("scale", input(s, 2))
                  .writes("dx", output(s))
                  .writes("moments", moments)
                  .real("epsilon", s.node.real("epsilon"))
                  .define("CENTRES", s.node.flag("centres") ? 1 : 0);
  const std::optional<Rows> held = hold_rows(task, s, length);
  Launch of_x =
      held ? for_rows(task, *held, DType::kFloat32, kWideNormGradient)
           : for_rows(task, {count, length}, s.dtype(), text("{}{}", kMoments, kPlainNormGradient));
  if (s.output_count() == 1) return of_x;
  std::vector<Array> results;
  for (size_t i = 1; i < s.output_count(); ++i) results.push_back(output(s, i));
  const Task of_weights =
      gpu.task("norm_weight_gradient")
          .reads("moments", moments)
          .define(
              "TERM_OF(which, dy, x, row, channel)",
              "((which) == 1 ? (dy) : (dy) * ((x) - moments(2 * (row))) * moments(2 * (row) + 1))");
  return in_order({std::move(of_x), sum_channels(s, of_weights, {count, length, 1}, input(s),
                                                 input(s, 1), results)});
}

}  // namespace

void add_normalization(KernelTable& table) {
  using enum KernelTable::Work;
  table.add("LayerNormalization", kComputes, norm);
  table.add("RMSNormalization", kComputes, norm);
  table.add(kResidualNorm, kComputes, residual_norm);
  table.add(ops::kNormGradient, kComputes, norm_gradient);
}

}  // namespace onward::gpu
