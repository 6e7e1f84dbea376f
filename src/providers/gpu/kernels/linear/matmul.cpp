// Matrix products, of numbers and of 8-bit codes.

#include "providers/common/folded_transposes.h"
#include "providers/common/strided_walk.h"
#include "providers/gpu/kernels/elementwise/epilogue.h"
#include "providers/gpu/kernels/libraries.h"
#include "providers/gpu/kernels/linear/tiles.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// Matrices sees a node's operands as matrices. A vector is one row or one column.
struct Matrices {
  explicit Matrices(const Setup& s) : a(s.shape(0)), b(s.shape(1)) {
    if (a.size() == 1) a.insert(a.begin(), 1);
    if (b.size() == 1) b.push_back(1);
    const size_t rank = std::max(a.size(), b.size());
    a.insert(a.begin(), rank - a.size(), 1);
    b.insert(b.begin(), rank - b.size(), 1);
    for (size_t axis = 0; axis + 2 < rank; ++axis)
      batch.push_back(a[axis] != 1 ? a[axis] : b[axis]);
    transposes_a = s.node.has(kPermutations[0]);
    transposes_b = s.node.has(kPermutations[1]);
    m = a[rank - (transposes_a ? 1 : 2)];
    k = a[rank - (transposes_a ? 2 : 1)];
    n = b[rank - (transposes_b ? 2 : 1)];
  }

  Ints strides(const Shape& operand) const { return broadcast_strides(operand, std::ssize(a)); }

  Shape a;
  Shape b;
  Shape batch;
  bool transposes_a;
  bool transposes_b;
  int64_t m;
  int64_t n;
  int64_t k;
};

/// For batches that no single stride describes, and for codes with zero points.
Launch general_product(Setup& s, const Gpu& gpu, const Matrices& p, const Array& y) {
  const auto has_zero = [&](size_t i) { return s.node.is("MatMulInteger") && s.has(i); };
  std::vector<Ints> strides = {p.strides(p.a), p.strides(p.b)};
  for (const size_t i : {2, 3}) {
    Shape zero = has_zero(i) ? s.shape(i) : Shape();
    if (i == 2 && zero.size() == 1) zero.push_back(1);
    strides.push_back(p.strides(zero));
  }
  const StridedWalk walk(p.batch, strides);
  Task task = gpu.task("general_product");
  const std::array names = {"a", "b", "a_zero", "b_zero"};
  for (size_t i = 0; i < names.size(); ++i) {
    Ints steps(strides[i].end() - 2, strides[i].end());
    if ((i == 0 && p.transposes_a) || (i == 1 && p.transposes_b)) std::swap(steps[0], steps[1]);
    if (i < 2 || has_zero(i)) task.reads_if_given(names[i], s, i);
    task.indices(text("{}_batches", names[i]), walk.strides[i])
        .indices(text("{}_steps", names[i]), steps);
  }
  task.writes("y", y)
      .indices("sizes", walk.sizes)
      .define("AT(x, down, across)",
              "(sum_t)x(OFFSET(batch, sizes, x##_batches) + down * x##_steps[0] + across * "
              "x##_steps[1])")
      .define("PREPARE(batch)", "")
      .define("LOAD_A(row, depth, value)", p.k == 0 ? ""
                                           : has_zero(2)
                                               ? "value = AT(a, row, depth) - AT(a_zero, row, 0);"
                                               : "value = AT(a, row, depth);")
      .define("LOAD_B(depth, column, value)",
              p.k == 0      ? ""
              : has_zero(3) ? "value = AT(b, depth, column) - AT(b_zero, 0, column);"
                            : "value = AT(b, depth, column);")
      .define("STORE(row, column, sum)", "set_y((batch * m + row) * n + column, sum);");
  return multiply_tiles(task, {product(p.batch), p.m, p.n, p.k, !p.transposes_a, p.transposes_b,
                               wrapping(s.out_dtype())});
}

Launch matmul(Setup& s, const Gpu& gpu) {
  const Matrices p(s);
  const StridedWalk walk(p.batch, {p.strides(p.a), p.strides(p.b)});
  const Shape shape = s.out_shape();
  if (walk.sizes.size() > 1 || !s.node.op().is_private()) {
    return with_epilogue(
        s, gpu, std::nullopt, {input(s), input(s, 1)}, shape, {p.n}, [&](const Array& y) {
          Launch own = general_product(s, gpu, p, y);
          if (!is_float(s.dtype())) return own;
          return fall_back(gpu, {"a library needs matrices that lie one stride apart"},
                           std::move(own));
        });
  }
  Product problem = {s.dtype(),
                     walk.sizes[0],
                     p.m,
                     p.n,
                     p.k,
                     {p.transposes_a, walk.strides[0][0]},
                     {p.transposes_b, walk.strides[1][0]},
                     s.node.flag("bf16") ? Rounding::kBFloat16 : gpu.rounding};
  if (problem.b.batch_stride == 0 && !p.transposes_a) problem.m *= std::exchange(problem.batch, 1);
  Product whole = problem;
  whole.epilogue = epilogue_of(s);
  return with_epilogue(s, gpu, p.k > 0 ? std::optional<Problem>(whole) : std::nullopt,
                       {input(s), input(s, 1)}, shape, {p.n}, [&](const Array& y) {
                         return multiply(s, gpu, problem, input(s, 0), input(s, 1), y);
                       });
}

}  // namespace

void add_matmul(KernelTable& table) {
  for (const char* op : {"MatMul", "MatMulInteger", kProduct, kByteProduct})
    table.add(op, KernelTable::Work::kComputes, matmul);
}

}  // namespace onward::gpu
