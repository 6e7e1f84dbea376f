// Operators that combine the elements along some axes.

#include "ops/reduction/reductions.h"
#include "ops/geometry.h"
#include "providers/common/strided_walk.h"
#include "providers/gpu/kernels/reduction/channel_sums.h"
#include "providers/gpu/kernels/reduction/rows.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

Launch reduce(Setup& s, const Gpu& gpu) {
  const Shape shape = s.shape();
  const Ints axes = is_kind(s.node, "SumToShape") ? ops::broadcast_axes(shape, s.out_shape())
                                                  : ops::reduced_axes(s.node, s.ints(1), s.rank());
  const auto [rows, terms] = reduction_walks(shape, axes);
  const int64_t divisor = is_kind(s.node, "ReduceMean") ? product(terms.sizes) : 1;
  const bool is_sum = is_kind(s.node, "ReduceSum") || is_kind(s.node, "SumToShape") || divisor > 1;
  if (is_sum && up_to_float32(s.node) && rows.strides[0] == Ints{1} &&
      terms.strides[0] == Ints{s.out_size()}) {
    return sum_channels(
        s, gpu.task("sum_channels").define("TERM_OF(which, a, b, outer, channel)", "(a)"),
        {terms.sizes[0], s.out_size(), 1}, input(s), input(s), {output(s)}, divisor);
  }

  const bool is_order = s.node.is("ReduceMax") || s.node.is("ReduceMin");
  const char* combine = s.node.is("ReduceMax")    ? "LARGER"
                        : s.node.is("ReduceMin")  ? "SMALLER"
                        : s.node.is("ReduceProd") ? "TIMES"
                                                  : "PLUS";
  Task task = gpu.task("reduce")
                  .reads("x", input(s))
                  .writes("y", output(s))
                  .indices("row_sizes", rows.sizes)
                  .indices("row_strides", rows.strides[0])
                  .indices("term_sizes", terms.sizes)
                  .indices("term_strides", terms.strides[0])
                  .index("divisor", divisor)
                  .define("SQUARES", s.node.is("ReduceSumSquare") ? 1 : 0)
                  .define("PREPARE(row)", "const idx origin = OFFSET(row, row_sizes, row_strides);")
                  .define("TERM(row, j, term)", R"(
                    term = x(origin + OFFSET(j, term_sizes, term_strides));
                    if (SQUARES) term *= term;
                  )")
                  .define("STORE(row, sum)", "set_y(row, sum / divisor);");
  return reduce_rows(s, task, {s.out_size(), product(terms.sizes), terms.strides[0].back() == 1},
                     is_order ? s.dtype() : wrapping(s.dtype()), combine);
}

/// Finds the extreme, and then the first or last position that holds it. A NaN is the most extreme.
Launch arg_extreme(Setup& s, const Gpu& gpu) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  const int64_t inner = product(s.shape(), axis + 1);
  const Rows rows = {s.out_size(), s.shape()[axis], inner == 1};
  const Array extremes = scratch(s, widened(s.dtype()), rows.count);
  const bool is_last = s.node.flag("select_last_index");
  Task find =
      gpu.task("find_extreme")
          .reads("x", input(s))
          .writes("extremes", extremes)
          .index("size", rows.length)
          .index("inner", inner)
          .define("PREPARE(row)", "const idx origin = row / inner * size * inner + row % inner;");
  Task locate = find;
  find.define("TERM(row, j, term)", "term = x(origin + j * inner);")
      .define("STORE(row, sum)", "set_extremes(row, sum);");
  locate.writes("y", output(s))
      .define("TERM(row, j, term)", R"(
        const x_t value = x(origin + j * inner);
        term = value == extremes(row) || value != value ? j : IDENTITY;
      )")
      .define("STORE(row, sum)", "set_y(row, sum);");
  return in_order(
      {reduce_rows(s, find, rows, s.dtype(), s.node.is("ArgMax") ? "LARGER" : "SMALLER"),
       reduce_rows(s, locate, rows, DType::kInt64, is_last ? "MAX" : "MIN")});
}

Launch cumulative(Setup& s, const Gpu& gpu) {
  const int64_t axis = resolve_axis(s.contents(1).to_int(), s.rank());
  const bool is_sum = s.node.is("CumSum");
  return gpu.task("running_total")
      .reads("x", input(s))
      .writes("y", output(s))
      .define("sum_t", compute_type(wrapping(s.dtype())))
      .define("COMBINE", is_sum ? "PLUS" : "TIMES")
      .define("IDENTITY", is_sum ? 0 : 1)
      .index("is_exclusive", s.node.integer("exclusive"))
      .index("is_reversed", s.node.integer("reverse"))
      .index("size", s.shape()[axis])
      .index("inner", product(s.shape(), axis + 1))
      .for_each(s.size() / s.shape()[axis], R"(
        sum_t total = IDENTITY;
        for (idx j = 0; j < size; ++j) {
          const idx position = (i / inner * size + (is_reversed ? size - 1 - j : j)) * inner + i % inner;
          const sum_t next = COMBINE(total, (sum_t)x(position));
          set_y(position, is_exclusive ? total : next);
          total = next;
        }
      )");
}

}  // namespace

void add_reductions(KernelTable& table) {
  using enum KernelTable::Work;
  for (const char* op : {"ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare",
                         ops::kSumToShape, kReduceMean, kReduceSum, kSumToShape}) {
    table.add(op, kComputes, reduce);
  }
  table.add("ReduceMean", kComputes, reduce,
            [](const Node& node) { return is_float(node.input(0)->dtype()); });
  table.add("ArgMax", kComputes, arg_extreme);
  table.add("ArgMin", kComputes, arg_extreme);
  table.add("CumProd", kComputes, cumulative);
  table.add("CumSum", kComputes, cumulative);
}

}  // namespace onward::gpu
