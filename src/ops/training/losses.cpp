// Classification losses.

#include "ops/families.h"
#include "ops/training/training.h"

namespace onward::ops {
namespace {

Expr reduce_losses(const Node& node, Expr losses, Expr weights) {
  const int reduction = node.choice("reduction", {"none", "sum", "mean"});
  if (reduction == 0) return losses;
  const auto total = [](Expr x) { return x.then("ReduceSum", {{"keepdims", 0}}); };
  return reduction == 1 ? total(losses) : total(losses) / total(weights);
}

/// `log_probabilities` has the classes on axis 1.
Expr negative_log_likelihood(const Node& node, Expr log_probabilities) {
  Builder& b = log_probabilities.builder();
  const Expr zero = log_probabilities.like(0);
  Expr labels = b(node.input(1)).cast(DType::kInt64);
  const Expr ignored = node.has("ignore_index")
                           ? labels.with("Equal", b.integer(node.integer("ignore_index")))
                           : labels.with("Less", labels);
  labels = b.where(ignored, b.integer(0), labels);
  const Expr chosen =
      b.op("GatherElements", {log_probabilities, labels.unsqueeze({1})}, {{"axis", 1}})
          .squeeze({1});
  const Expr weights = b.where(
      ignored, zero, node.input(2) != nullptr ? gather(b(node.input(2)), labels) : zero.like(1));
  return reduce_losses(node, b.where(ignored, zero, chosen.then("Neg") * weights), weights);
}

/// onnxruntime's two older losses have the classes last. One's labels are classes, with a weight
/// for each example, and the other's are distributions.
Values older_cross_entropy(Builder& b, const Node& node) {
  const Expr logs = b.op("LogSoftmax", {node.input(0)});
  const Expr labels = b(node.input(1));
  const Expr chosen =
      is_float(labels->dtype())
          ? (logs * labels).reduce("ReduceSum", {-1}, false)
          : b.op("GatherElements", {logs, labels.unsqueeze({-1})}, {{"axis", -1}}).squeeze({-1});
  const Expr weights =
      node.input(2) != nullptr ? b(node.input(2)) : chosen.like(1).with("Expand", chosen.dims());
  return {reduce_losses(node, chosen.then("Neg") * weights, weights), logs};
}

void cross_entropy_shapes(Inference& c) {
  Dims shape = c.shape(0);
  shape.erase(shape.begin() + resolve_axis(c.node.integer("axis"), c.rank(0)));
  c.require_shape(1, shape, "the labels");
  c.set_shape(std::move(shape));
}

Values smoothed_cross_entropy(Builder& b, const Node& node) {
  const int64_t axis = node.integer("axis");
  const Expr logs = b.op("LogSoftmax", {node.input(0)}, {{"axis", axis}});
  const Expr is_ignored = b(node.input(1)).with("Less", b.integer(0));
  const Expr labels = b.where(is_ignored, b.integer(0), node.input(1));
  Value* weights = node.input(2);
  Expr losses = b.op("GatherElements", {logs, labels.unsqueeze({axis})}, {{"axis", axis}})
                    .squeeze({axis})
                    .then("Neg");
  if (weights != nullptr) losses = losses * gather(b(weights), labels);
  if (const double share = node.real("smoothing"); share > 0) {
    const int64_t after = logs->rank() - 1 - resolve_axis(axis, logs->rank());
    const Expr all = weights != nullptr ? logs * b(weights).unsqueeze(iota(1, after + 1)) : logs;
    losses = losses * (1 - share) - all.reduce("ReduceMean", {axis}, false) * share;
  }
  return {b.where(is_ignored, losses.like(0), losses)};
}

}  // namespace

void define_losses(OpRegistry& ops) {
  ops.add({.name = kCrossEntropy,
           .signature = "T:float, int64, T? -> T",
           .attributes = {{"axis", -1}, {"smoothing", 0.0F}},
           .shapes = cross_entropy_shapes,
           .decompose = smoothed_cross_entropy});
  const Attributes attributes = {"ignore_index", {"reduction", "mean"}};
  add_macro(ops, "NegativeLogLikelihoodLoss", "T:float, index, T? -> T", attributes,
            [](Builder& b, const Node& node) -> Values {
              return {negative_log_likelihood(node, b(node.input(0)))};
            });
  add_macro(ops, "SoftmaxCrossEntropyLoss", "T:float, index, T? -> T, T", attributes,
            [](Builder& b, const Node& node) -> Values {
              const Expr logs = b.op("LogSoftmax", {node.input(0)}, {{"axis", 1}});
              return {negative_log_likelihood(node, logs), logs};
            });
  add_macro(ops, "com.microsoft.SoftmaxCrossEntropy", "T:float, T -> T, T", {{"reduction", "mean"}},
            older_cross_entropy);
  // onnxruntime puts this one in the default domain.
  add_macro(ops, "SparseSoftmaxCrossEntropy", "T:float, index, T? -> T, T", {{"reduction", "mean"}},
            older_cross_entropy);
}

}  // namespace onward::ops
