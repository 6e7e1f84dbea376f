// Matrix products, and the determinant.

#include "ops/linear/matmul.h"

#include "ops/families.h"

namespace onward::ops {

Dims matmul_shape(const Dims& a, const Dims& b) {
  require(
      !a.empty() && !b.empty() && !differ(a.back(), b[b.size() - std::min<size_t>(b.size(), 2)]),
      "cannot multiply matrices of shapes {} and {}", a, b);
  const auto batch = [](const Dims& x) {
    return Dims(x.begin(), x.end() - std::min<int64_t>(std::ssize(x), 2));
  };
  Dims shape = broadcast(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

Ints swap_last_axes(int64_t rank) {
  Ints permutation = iota(0, rank);
  if (rank >= 2) std::swap(permutation[rank - 2], permutation[rank - 1]);
  return permutation;
}

namespace {

void gemm_shapes(Inference& c) {
  c.require_rank(1, 2, "B");
  const auto oriented = [&](size_t i, const char* flag) {
    return c.node.flag(flag) ? permute(c.shape(i), swap_last_axes(c.rank(i))) : c.shape(i);
  };
  Dims shape = matmul_shape(oriented(0, "transA"), oriented(1, "transB"));
  if (c.has(2)) require_broadcasts_to(c, 2, shape, "C");
  c.set_shape(std::move(shape));
}

Expr times(Expr x, double factor) {
  if (factor == 1) return x;
  return is_float(x->dtype()) ? x * factor : (x.cast(DType::kFloat64) * factor).cast(x->dtype());
}

/// Swaps the last two axes, whether or not the rank is known.
Expr transposed_matrices(Expr x) {
  if (x->rank() >= 0) return x.transpose(swap_last_axes(x->rank()));
  Builder& b = x.builder();
  const Expr batch = x.dims(0, -2);
  return x.reshape_to(b.concat({batch.then("ReduceProd"), x.dims(-2)}))
      .transpose({0, 2, 1})
      .reshape_to(b.concat({batch, x.dim(-1), x.dim(-2)}));
}

Values decompose_gemm(Builder& b, const Node& node) {
  Expr left = b(node.input(0));
  Expr right = b(node.input(1));
  if (node.flag("transA")) left = transposed_matrices(left);
  if (node.flag("transB")) right = right.transpose({1, 0});
  const Expr result = times(left.with("MatMul", right), node.real("alpha"));
  if (node.input(2) == nullptr || node.real("beta") == 0) return {result};
  return {result + times(b(node.input(2)), node.real("beta"))};
}

}  // namespace

void define_matmul(OpRegistry& ops) {
  ops.add({.name = "Det", .since = 11, .signature = "T:float -> T", .shapes = [](Inference& c) {
             const Dims& shape = c.shape(0);
             require(shape.size() >= 2 && !differ(shape.back(), shape[shape.size() - 2]),
                     "expected square matrices, got shape {}", shape);
             c.set_shape({shape.begin(), shape.end() - 2});
           }});
  ops.add({.name = "MatMul",
           .signature = "T:number, T -> T",
           .shapes = [](Inference& c) { c.set_shape(matmul_shape(c.shape(0), c.shape(1))); },
           .flops =
               [](const Inference& c) {
                 return 2 * output_size(c) * static_cast<double>(c.shape(0).back().value());
               }});
  ops.add({.name = "Gemm",
           .since = 11,
           .signature = "T:number, T, T? -> T",
           .attributes = {{"alpha", 1.0F}, {"beta", 1.0F}, {"transA", 0}, {"transB", 0}},
           .shapes = gemm_shapes,
           .decompose = decompose_gemm});
}

}  // namespace onward::ops
