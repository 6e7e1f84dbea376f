// Norms, their gradient, and softmax.

#include "ops/normalization/backward.h"
#include "providers/common/strided_walk.h"
#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/elementwise/chain_kernel.h"
#include "providers/gpu/kernels/reduction/rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// The largest terms, which are 1, are counted apart, so that they do not absorb the small ones.
Launch softmax(Setup& s, const Gpu& gpu) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  const int64_t length = s.shape()[axis];
  const int64_t inner = product(s.shape(), axis + 1);
  s.allow_in_place(0);
  return for_rows(gpu.task("softmax")
                      .reads("x", input(s))
                      .writes("y", output(s))
                      .index("inner", inner)
                      .define("IS_LOG", s.node.is("LogSoftmax") ? 1 : 0),
                  {s.size() / length, length, inner == 1}, s.dtype(), R"(
    const idx origin = row / inner * row_length * inner + row % inner;
    sum_t top = MINUS_INFINITY;
    EACH(j) top = LARGER(top, x(origin + j * inner));
    SHARE(top, LARGER);
    sum_t rest = 0;
    sum_t ties = 0;
    EACH(j) {
      const sum_t shifted = x(origin + j * inner) - top;
      if (IS_LOG && shifted == 0) ties += 1;
      else rest += exp(shifted);
    }
    SHARE(rest, PLUS);
    #if IS_LOG
    SHARE(ties, PLUS);
    rest = log1p(rest + (ties - 1));
    #endif
    EACH(j) {
      const sum_t shifted = x(origin + j * inner) - top;
      set_y(origin + j * inner, IS_LOG ? shifted - rest : exp(shifted) / rest);
    }
  )");
}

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

/// Gives the kernel of CUDA's tier, if the node's weights lie along its last axis. It reads a row
/// once, into its lanes' registers.
std::optional<Command> wide_norm(Setup& s, const Gpu& gpu) {
  constexpr int64_t kMostInLane = 32;
  const bool has_residual = s.node.is(kResidualNorm);
  const Shape shape = s.out_shape();
  const int64_t length = shape.back();
  const int64_t width = std::max(wide_count(s.dtype()), wide_count(s.out_dtype()));
  const auto is_row = [&](size_t i) { return !s.has(i) || s.shape(i) == Shape{length}; };
  if (!gpu.abilities.has_warps || !up_to_float32(s.node) || size_of(s.out_dtype()) > 4 ||
      length % width != 0 || length > kMostInLane * kGroupSize || !is_row(1) || !is_row(2))
    return std::nullopt;
  if (has_residual
          ? s.shape() != s.shape(3)
          : s.output_count() > 1 || resolve_axis(s.node.integer("axis"), s.rank()) != s.rank() - 1)
    return std::nullopt;

  const int64_t lanes = length <= kMostInLane * kWarp ? kWarp : kGroupSize;
  Task task = gpu.task("wide_norm");
  if (has_residual) task.reads("residual", input(s, 3)).writes("total", output(s, 1));
  task.include(warp_helpers())
      .reads("x", input(s))
      .reads("scale", input(s, 1))
      .reads_if_given("bias", s, 2)
      .writes("y", output(s))
      .real("epsilon", s.node.real("epsilon"))
      .define("HAS_residual", has_residual ? 1 : 0)
      .define("CENTRES", centres(s.node) ? 1 : 0)
      .define("WIDTH", width)
      .define("PIECES", ceil_div(length, lanes * width));
  return for_rows(task, {s.size() / length, length, true, lanes}, DType::kFloat32, R"(
    #define EACH_PIECE UNROLL for (int piece = 0; piece < PIECES; ++piece) \
        if (const idx j = (piece * LANES + lane) * WIDTH; is_live && j < row_length)
    #define EACH_NUMBER UNROLL for (int p = 0; p < WIDTH; ++p)
    const idx origin = row * row_length;
    float numbers[PIECES][WIDTH];
    float more[PIECES][WIDTH];
    EACH_PIECE LOAD_WIDE(x, origin + j, numbers[piece])
    #if HAS_residual
    EACH_PIECE LOAD_WIDE(residual, origin + j, more[piece])
    EACH_PIECE {
      EACH_NUMBER numbers[piece][p] = decode_total(encode_total(numbers[piece][p] + more[piece][p]));
      STORE_WIDE(total, origin + j, numbers[piece])
    }
    #endif
    float mean = 0;
    #if CENTRES
    EACH_PIECE EACH_NUMBER mean += numbers[piece][p];
    SHARE(mean, PLUS);
    mean /= row_length;
    #endif
    float factor = 0;
    EACH_PIECE EACH_NUMBER factor = fma(numbers[piece][p] - mean, numbers[piece][p] - mean, factor);
    SHARE(factor, PLUS);
    factor = 1 / sqrt(factor / row_length + epsilon);
    EACH_PIECE {
      LOAD_WIDE(scale, j, more[0])
      EACH_NUMBER numbers[piece][p] = (numbers[piece][p] - mean) * factor * more[0][p];
      #if HAS_bias
      LOAD_WIDE(bias, j, more[0])
      EACH_NUMBER numbers[piece][p] += more[0][p];
      #endif
      STORE_WIDE(y, origin + j, numbers[piece])
    }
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
    for (const size_t result : {0, 1}) s.allow_in_place(i, result);
  }
  if (auto wide = wide_norm(s, gpu)) return *std::move(wide);
  const Shape shape = s.out_shape();
  return in_order({evaluate_chain(gpu, s.node, {"result = v0 + v1;\n"},
                                  {shaped_input(s, 0), shaped_input(s, 3)}, {output(s, 1)}, shape),
                   normalize(s, gpu, output(s, 1), std::ssize(shape) - 1, 0)});
}

Launch norm_gradient(Setup& s, const Gpu& gpu) {
  const int64_t length = s.size(2);
  const int64_t count = s.size() / length;
  const Array moments = scratch(s, widened(s.dtype()), 2 * count);
  const auto start = [&](const char* name) {
    return gpu.task(name).reads("dy", input(s)).reads("x", input(s, 1)).writes("moments", moments);
  };
  std::vector<Launch> launches = {for_rows(start("norm_gradient")
                                               .reads("scale", input(s, 2))
                                               .writes("dx", output(s))
                                               .real("epsilon", s.node.real("epsilon"))
                                               .define("CENTRES", s.node.flag("centres") ? 1 : 0),
                                           {count, length}, s.dtype(), std::string(kMoments) + R"(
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
    if (is_leader) {
      set_moments(2 * row, mean);
      set_moments(2 * row + 1, factor);
    }
  )")};
  for (size_t i = 1; i < s.output_count(); ++i) {
    Task task = start("norm_weight_gradient")
                    .writes("y", output(s, i))
                    .index("width", length)
                    .define("OF_SCALE", i == 1 ? 1 : 0)
                    .define("PREPARE(row)", "")
                    .define("TERM(row, j, term)", R"(
                      term = dy(j * width + row);
                      if (OF_SCALE) term *= (x(j * width + row) - moments(2 * j)) * moments(2 * j + 1);
                    )")
                    .define("STORE(row, sum)", "set_y(row, sum);");
    launches.push_back(reduce_rows(s, task, {length, count, false}, s.dtype(), "PLUS"));
  }
  return in_order(std::move(launches));
}

}  // namespace

void add_normalization(KernelTable& table) {
  using enum KernelTable::Work;
  table.add("Softmax", kComputes, softmax);
  table.add("LogSoftmax", kComputes, softmax);
  table.add("LayerNormalization", kComputes, norm);
  table.add("RMSNormalization", kComputes, norm);
  table.add(kResidualNorm, kComputes, residual_norm);
  table.add(ops::kNormGradient, kComputes, norm_gradient);
}

}  // namespace onward::gpu
