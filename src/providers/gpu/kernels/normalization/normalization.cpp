// Norms, their gradient, and softmax.

#include "ops/normalization/backward.h"
#include "providers/common/strided_walk.h"
#include "providers/gpu/kernels/reduction/rows.h"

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

Launch norm(Setup& s, const Gpu& gpu) {
  const Shape shape = s.shape();
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  const StridedWalk walk(shape, {broadcast_strides(s.shape(1), s.rank()),
                                 broadcast_strides(s.shape(s.has(2) ? 2 : 1), s.rank())});
  if (s.dtype() == s.out_dtype()) s.allow_in_place(0);
  Task task = gpu.task("norm")
                  .reads("x", input(s))
                  .reads("scale", input(s, 1))
                  .reads_if_given("bias", s, 2)
                  .writes("y", output(s))
                  .indices("sizes", walk.sizes)
                  .indices("scale_strides", walk.strides[0])
                  .indices("bias_strides", walk.strides[1])
                  .real("epsilon", s.node.real("epsilon"))
                  .define("CENTRES", s.node.is("LayerNormalization") ? 1 : 0)
                  .define("OUTPUTS", static_cast<int64_t>(s.output_count()));
  if (s.output_count() > 1) task.writes("means", output(s, 1));
  if (s.output_count() > 2) task.writes("factors", output(s, 2));
  return for_rows(task, {product(shape, 0, axis), product(shape, axis)}, s.dtype(),
                  std::string(kMoments) + R"(
    EACH(j) {
      y_t value = (x(origin + j) - mean) * factor * scale(OFFSET(origin + j, sizes, scale_strides));
      #if HAS_bias
      value += bias(OFFSET(origin + j, sizes, bias_strides));
      #endif
      set_y(origin + j, value);
    }
    #if OUTPUTS > 1
    if (is_leader) set_means(row, mean);
    #endif
    #if OUTPUTS > 2
    if (is_leader) set_factors(row, factor);
    #endif
  )");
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
  table.add(ops::kNormGradient, kComputes, norm_gradient);
}

}  // namespace onward::gpu
