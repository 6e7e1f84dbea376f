// Between real numbers and integer codes.

#include "providers/gpu/kernels/reduction/rows.h"

namespace onward::gpu {
namespace {

/// `which` is the index of element i's scale and zero point: per tensor, per axis or per block.
Command for_each_code(Setup& s, Task task, std::string_view body) {
  const Shape shape = s.shape();
  const bool is_single = s.size(1) == 1;
  const int64_t axis = is_single ? 0 : resolve_axis(s.node.integer("axis"), s.rank());
  const int64_t size = is_single ? 1 : shape[axis];
  const int64_t block = is_single ? 0 : std::min(s.node.integer("block_size"), size);
  return task.reads("x", input(s))
      .reads("scales", input(s, 1))
      .reads_if_given("zeros", s, 2)
      .writes("y", output(s))
      .define("ZERO", s.has(2) ? "zeros(which)" : "0")
      .index("size", size)
      .index("inner", is_single ? 1 : product(shape, axis + 1))
      .index("block", block)
      .for_each(s.size(), std::string(R"(
        idx which = i / inner % size;
        if (block > 0)
          which = (i / inner / size * ((size + block - 1) / block) + which / block) * inner + i % inner;
      )")
                              .append(body));
}

Launch quantize(Setup& s, const Gpu& gpu) {
  const Task task = gpu.task("quantize")
                        .define("LOW", lowest(s.out_dtype()))
                        .define("HIGH", highest(s.out_dtype()));
  return for_each_code(s, task, R"(
    const float code = rint(x(i) / scales(which)) + ZERO;
    set_y(i, (i32)(code > LOW ? MIN(code, HIGH) : LOW));
  )");
}

Launch dequantize(Setup& s, const Gpu& gpu) {
  return for_each_code(s, gpu.task("dequantize"),
                       "set_y(i, (y_t)((i64)x(i) - ZERO) * scales(which));");
}

Launch dynamic_quantize(Setup& s, const Gpu& gpu) {
  const Array bounds = scratch(s, DType::kFloat32, 2);
  const auto bound = [&](int64_t which, const char* combine) {
    const Task task = gpu.task("find_bound")
                          .reads("x", input(s))
                          .writes("bounds", bounds)
                          .index("which", which)
                          .define("PREPARE(row)", "")
                          .define("TERM(row, j, term)", "term = x(j);")
                          .define("STORE(row, sum)", "set_bounds(which, COMBINE(0, sum));");
    return reduce_rows(s, task, {1, s.size()}, DType::kFloat32, combine);
  };
  const auto statistic = [&](size_t i, DType dtype) {
    return i < s.output_count() ? output(s, i) : scratch(s, dtype, 1);
  };
  return in_order({bound(0, "MIN"), bound(1, "MAX"),
                   gpu.task("dynamic_quantize")
                       .reads("x", input(s))
                       .reads("bounds", bounds)
                       .writes("y", output(s))
                       .writes("scales", statistic(1, DType::kFloat32))
                       .writes("zeros", statistic(2, DType::kUInt8))
                       .index("count", s.size())
                       .for_each(s.size() + 1, R"(
    const float scale = bounds(1) == bounds(0) ? 1 : (bounds(1) - bounds(0)) / 255;
    const float ideal = -bounds(0) / scale;
    const float zero = ideal > 0 ? rint(MIN(ideal, 255.0f)) : 0;
    if (i < count) {
      const float code = rint(x(i) / scale) + zero;
      set_y(i, code > 0 ? MIN(code, 255.0f) : 0);
    } else {
      set_scales(0, scale);
      set_zeros(0, zero);
    }
  )")});
}

}  // namespace

void add_quantization(KernelTable& table) {
  using enum KernelTable::Work;
  table.add("QuantizeLinear", kConverts, quantize, [](const Node& node) {
    return up_to_float32(node) && widened(node.input(1)->dtype()) == DType::kFloat32 &&
           (!node.flag("precision") || node.dtype("precision") == DType::kFloat32);
  });
  table.add("DequantizeLinear", kConverts, dequantize);
  table.add("DynamicQuantizeLinear", kComputes, dynamic_quantize);
}

}  // namespace onward::gpu
