// The gradients of matrix products.

#include "ops/linear/matmul.h"

#include "ops/linear/projection.h"
#include "passes/queries.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

Expr transposed(Expr x) { return x.transpose(ops::swap_last_axes(std::ssize(x->shape()))); }

/// All of x is one tall matrix, whatever its rank.
void product_with_matrix(const Backward& g) {
  g.give(0, g.dy().with("MatMul", transposed(g.x(1))));
  const auto rows = [](Expr x) { return x->rank() == 2 ? x : x.then("Flatten", {{"axis", -1}}); };
  const auto a_transposed_times = [&](Expr a, Expr b) {
    return transposed(rows(a)).with("MatMul", rows(b));
  };
  // For weights that are stored transposed, this Transpose cancels the one that follows.
  g.give(1, as_transpose(*g.x(1)) ? transposed(a_transposed_times(g.dy(), g.x()))
                                  : a_transposed_times(g.x(), g.dy()));
}

void matmul(const Backward& g) {
  if (g.x(1)->rank() == 2) return product_with_matrix(g);
  Expr a = g.x();
  Expr b = g.x(1);
  Expr dy = g.dy();
  const Ints missing_row = a->shape().size() == 1 ? Ints{-2} : Ints();
  const Ints missing_column = b->shape().size() == 1 ? Ints{-1} : Ints();
  a = a.unsqueeze(missing_row);
  b = b.unsqueeze(missing_column);
  dy = dy.unsqueeze(missing_column).unsqueeze(missing_row);
  const auto give = [&](size_t i, Expr gradient, Expr operand, const Ints& added) {
    Dims from = ops::matmul_shape(a->shape(), b->shape());
    std::copy(operand->shape().end() - 2, operand->shape().end(), from.end() - 2);
    g.give(i, g.sum_to(gradient, from, operand).squeeze(added));
  };
  give(0, dy.with("MatMul", transposed(b)), a, missing_row);
  give(1, transposed(a).with("MatMul", dy), b, missing_column);
}

/// The weights are constants. Several experts may have read one row.
void projection(const Backward& g) {
  Value* choices = g.node.input(ops::kProjectChoices);
  const Expr dx = ops::Projection::of(g.node).apply_backward(g.dy(), choices);
  g.give(0, choices != nullptr ? g.sum_to(dx, dx->facts.shape, g.x()) : dx);
}

}  // namespace

void add_linear_gradients(Gradients& gradients) {
  gradients["MatMul"] = {matmul};
  gradients[ops::kProject] = {.rule = projection, .inputs = 1};
}

}  // namespace onward::training
