// Matrix products with more folded in: an activation, transposes, or a choice of weights for each
// row. Each is a macro.

#include "ops/elementwise/activations.h"
#include "ops/families.h"
#include "ops/linear/matmul.h"

namespace onward::ops {
namespace {

Values fused_gemm(Builder& b, const Node& node) {
  return {activate(b.op("Gemm", node.inputs(), without_activation(node)), node)};
}

Values fused_matmul(Builder& b, const Node& node) {
  const auto operand = [&](size_t i, const char* batch_flag, const char* flag) {
    Expr x = b(node.input(i));
    if (node.flag(batch_flag)) {  // The first axis is really the last but one.
      Ints permutation = iota(0, std::ssize(x->shape()));
      require(permutation.size() >= 3, "'{}' needs three axes or more", batch_flag);
      std::rotate(permutation.begin(), permutation.begin() + 1, permutation.end() - 1);
      x = x.transpose(permutation);
    }
    return node.flag(flag) ? x.transpose(swap_last_axes(std::ssize(x->shape()))) : x;
  };
  const Expr left = operand(0, "transBatchA", "transA");
  const Expr y = left.with("MatMul", operand(1, "transBatchB", "transB"));
  return {node.real("alpha") == 1 ? y : y * node.real("alpha")};
}

/// Each group multiplies the rows that chose it, so no weights are copied for each token.
Values grouped_matmul(Builder& b, const Node& node) {
  const Expr x = with_rank(b(node.input(0)), 2);
  const Expr weights =
      with_rank(b(node.input(1)), 3).transpose(node.flag("transB") ? Ints{0, 2, 1} : Ints{0, 1, 2});
  const Expr choices = with_rank(b(node.input(2)), 2);
  const Expr groups =
      gather(positions(weights.dim(0)), choices).reshape({-1});  // Checks the range.
  const Expr empty = filled(b, x->dtype(), 0, {groups.dim(0), weights.dim(2)});
  const auto step = [](Builder& inner, Expr group, const Values& carried,
                       const Values& in) -> Values {
    const Expr chosen = inner(in[2]).with("Equal", group).then("NonZero").squeeze({0});
    Expr y =
        gather(inner(in[0]), chosen / inner(in[3])).with("MatMul", gather(inner(in[1]), group));
    if (in[4] != nullptr) y = y + gather(inner(in[4]), group);
    return {inner.op("ScatterND", {carried[0], chosen.unsqueeze({1}), y})};
  };
  const Values results = build_loop(b, weights.dim(0), {empty},
                                    {x, weights, groups, choices.dim(1), node.input(3)}, step);
  return {b(results[0]).reshape_to(b.concat({choices.dims(), weights.dim(2)}))};
}

}  // namespace

void define_fused_matmul(OpRegistry& ops) {
  add_macro(ops, "com.microsoft.FusedGemm", "T:float, T, T? -> T",
            {"alpha", "beta", "transA", "transB", "activation", "activation_alpha",
             "activation_beta", "activation_gamma"},
            fused_gemm);
  add_macro(ops, "com.microsoft.FusedMatMul", "T:float, T -> T",
            {{"alpha", 1.0F}, {"transA", 0}, {"transB", 0}, {"transBatchA", 0}, {"transBatchB", 0}},
            fused_matmul);
  add_macro(ops, "GroupedMatMul", "T:float, T, index, T? -> T", {{"transB", 0}}, grouped_matmul);
}

}  // namespace onward::ops
