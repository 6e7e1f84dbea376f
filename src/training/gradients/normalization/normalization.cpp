#include "ops/normalization/backward.h"
#include "training/gradients/backward.h"

namespace onward::training {
namespace {

Expr sum_along_axis(const Backward& g, Expr x) {
  return x.reduce("ReduceSum", {g.node.integer("axis")});
}

/// Returns whether the node has one type throughout, and a gradient only for its first output.
bool is_plain(const Node& node, Gradient::OnPath is_on_path) {
  const auto has_type = [&](const Value* x) { return x->dtype() == node.output()->dtype(); };
  return std::ranges::all_of(node.inputs(), has_type) &&
         std::none_of(node.outputs().begin() + 1, node.outputs().end(), is_on_path);
}

bool is_row_norm(const Node& node, Gradient::OnPath is_on_path) {
  const int64_t rank = node.input(0)->rank();
  if (rank < 0 || !is_plain(node, is_on_path)) return false;
  const int64_t axes = rank - resolve_axis(node.integer("axis"), rank);
  return std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                     [&](const Value* x) { return x->rank() >= 0 && x->rank() <= axes; });
}

void row_norm(const Backward& g) {
  const int64_t axis = resolve_axis(g.node.integer("axis"), g.x()->rank());
  const Expr scale = g.x(1).with("Expand", g.shape_of(g.x()).slice(0, axis, INT64_MAX));
  const Values results = g.b.node(
      ops::kNormGradient, {g.dy(), g.x(), scale},
      {{"centres", g.node.is("LayerNormalization")}, {"epsilon", g.node.real("epsilon")}}, 3);
  g.give(0, results[0]);
  for (const size_t i : {1, 2}) {
    if (g.wants(i)) g.give(i, g.sum_to(g.b(results[i]), scale->facts.shape, g.x(i)));
  }
}

bool uses_batch_moments(const Node& node, Gradient::OnPath is_on_path) {
  return node.flag("training_mode") && node.input(0)->rank() >= 2 && is_plain(node, is_on_path) &&
         is_native_number(node.output()->dtype());
}

/// The moments are merged with those of the forward pass. x - mean is not formed, since it would be
/// too, and then have to be stored.
void batch_norm(const Backward& g) {
  const Expr x = g.x();
  const Values moments = g.b.node(ops::kChannelMoments, {x}, {}, 2);
  const Values sums = g.b.node(ops::kChannelSums, {g.dy(), x, moments[0]}, {}, 2);
  const Expr variance = g.b(moments[1]) + g.node.real("epsilon");
  const Expr deviation = variance.then("Sqrt");
  g.give(1, g.b(sums[1]) / deviation);
  g.give(2, sums[0]);

  const Expr shape = g.shape_of(x);
  const Expr count =
      (shape.slice(0, 0, 1) * shape.slice(0, 2, INT64_MAX).then("ReduceProd")).cast(x->dtype());
  const Expr factor = g.x(1) / deviation;
  const Expr slope = factor * g.b(sums[1]) / (variance * count);
  const Expr shift = slope * g.b(moments[0]) - factor * g.b(sums[0]) / count;
  g.give(0, g.dy() * ops::per_channel(factor, x) +
                (ops::per_channel(shift, x) - x * ops::per_channel(slope, x)));
}

}  // namespace

void add_normalization_gradients(Gradients& gradients) {
  gradients["Softmax"] = {
      [](const Backward& g) { g.give(0, g.y() * (g.dy() - sum_along_axis(g, g.dy() * g.y()))); }};
  gradients["LogSoftmax"] = {
      [](const Backward& g) { g.give(0, g.dy() - g.y().then("Exp") * sum_along_axis(g, g.dy())); }};
  gradients["LayerNormalization"] = gradients["RMSNormalization"] = {row_norm, is_row_norm};
  gradients["BatchNormalization"] = {batch_norm, uses_batch_moments};
}

}  // namespace onward::training
