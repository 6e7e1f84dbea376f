// Recognising layer, RMS and group normalization, and softmax.

#include <algorithm>

#include "graph/pattern.h"
#include "ops/geometry.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace onward {
namespace {

/// If `mean` is a ReduceMean that keeps its dimensions and covers just the last axes, returns the
/// first of them, counted from the end.
std::optional<int64_t> first_trailing_axis(const Value& mean) {
  const Node& node = *mean.producer();
  if (!node.flag("keepdims")) return std::nullopt;
  Ints axes = node.input(1)->constant()->to_ints();
  for (int64_t& axis : axes) {
    if (axis >= 0 && mean.rank() < 0) return std::nullopt;
    if (axis >= 0) axis -= mean.rank();
  }
  std::ranges::sort(axes);
  if (axes.empty() || axes != iota(-std::ssize(axes), 0)) return std::nullopt;
  return axes[0];
}

Pattern mean_of(const Pattern& x) { return call("ReduceMean", {x, Pattern::constant()}); }

/// Builds a norm with a scale of one. `absorb_affine` brings in the real one.
Expr plain_norm(Builder& b, std::string_view op, Value* x, int64_t axis, const Value& epsilon) {
  Shape shape;
  for (int64_t i = axis; i < 0; ++i)
    shape.push_back(x->dim(i).is_constant() ? x->dim(i).value() : 1);
  const Expr ones = b.op("Expand", {b(x).like(1), b.ints(shape)});
  return b.op(op, {x, ones}, {{"axis", axis}, {"epsilon", *epsilon.scalar()}});
}

/// x / sqrt(mean(x * x) + epsilon), which is a layer norm if x was centred first.
Replacement find_norm(Builder& b, const Node& node) {
  static const Pattern x = Pattern::any();
  static const Pattern epsilon = Pattern::scalar();
  static const Pattern power = mean_of(x * x);
  static const Pattern root = call("Sqrt", {power + epsilon});
  static const Pattern sought =
      one_of({x / root, x * one_of({call("Reciprocal", {root}), 1 / root})});
  static const Pattern source = Pattern::any();
  static const Pattern mean = mean_of(source);
  static const Pattern centred = source - mean;

  const Match found = is_fusable_float(*node.output()) ? match(sought, node.output()) : Match();
  const auto axis = found ? first_trailing_axis(*found[power]) : std::nullopt;
  if (!axis) return {};
  if (const Match layer = match(centred, found[x]);
      layer && first_trailing_axis(*layer[mean]) == axis) {
    return plain_norm(b, "LayerNormalization", layer[source], *axis, *found[epsilon]);
  }
  return plain_norm(b, "RMSNormalization", found[x], *axis, *found[epsilon]);
}

/// Returns the one axis that a reduction covers and keeps, if that is what it does.
std::optional<int64_t> single_kept_axis(const Value& reduced) {
  const auto axes = ops::reduced_axes(*reduced.producer());
  if (!axes || axes->size() != 1 || !reduced.producer()->flag("keepdims")) return std::nullopt;
  return axes->front();
}

Replacement find_softmax(Builder& b, const Node& node) {
  static const Pattern x = Pattern::any();
  static const Pattern top = call("ReduceMax", {x, Pattern::constant()});
  static const Pattern shifted = x - top;
  static const Pattern powers = call("Exp", {shifted});
  static const Pattern total = call("ReduceSum", {powers, Pattern::constant()});
  static const Pattern sought = one_of({powers / total, shifted - call("Log", {total})});

  const Match found = match(sought, node.output());
  const auto axis = found ? single_kept_axis(*found[top]) : std::nullopt;
  if (!axis || single_kept_axis(*found[total]) != axis) return {};
  return b.op(node.is("Div") ? "Softmax" : "LogSoftmax", {found[x]}, {{"axis", *axis}});
}

bool is_all_ones(const Value& scale) {
  const Node* expand = scale.produced_by("Expand");
  return is_filled_with(expand != nullptr ? *expand->input(0) : scale, 1);
}

/// Absorbs the scale in norm(x) * scale, and the bias in layer_norm(x, scale) + bias.
Replacement absorb_affine(Builder& b, const Node& node) {
  for (const int i : {0, 1}) {
    Value* y = node.input(i);
    Value* operand = node.input(1 - i);
    const Node* layer = y->produced_by("LayerNormalization");
    const Node* norm = layer != nullptr ? layer : y->produced_by("RMSNormalization");
    if (norm == nullptr || norm->outputs().size() > 1 || norm->input(2) != nullptr ||
        !has_one_reader(*y) || y->rank() < 0 || !broadcasts_into(*operand, *y)) {
      continue;
    }
    if (operand->rank() > y->rank() - resolve_axis(norm->integer("axis"), y->rank())) continue;
    if (node.is("Add") && layer != nullptr) {
      return b.copy(*norm, {norm->input(0), norm->input(1), operand}).output();
    }
    if (node.is("Mul") && is_all_ones(*norm->input(1))) {
      return b.copy(*norm, {norm->input(0), operand}).output();
    }
  }
  return {};
}

/// PyTorch exports a group norm as an InstanceNormalization between two Reshapes.
Replacement find_group_norm(Builder& b, const Node& node) {
  const Node* norm = node.input(0)->produced_by("InstanceNormalization");
  const Node* view = norm != nullptr ? norm->input(0)->produced_by("Reshape") : nullptr;
  if (view == nullptr || !has_one_reader(*norm->output())) return {};
  Value* x = view->input(0);
  const Value& rows = *view->output();
  if (x->rank() < 2 || rows.rank() < 2 || !have_same_shape(*x, *node.output()) ||
      rows.dim(0) != x->dim(0) || !x->dim(1).is_constant() || !rows.dim(1).is_constant()) {
    return {};
  }
  const int64_t channels = x->dim(1).value();
  const int64_t groups = rows.dim(1).value();
  if (groups == 0 || channels % groups != 0) return {};
  const auto per_channel = [&](size_t i) {
    return b(norm->input(i))
        .unsqueeze({1})
        .with("Expand", b.ints({1, channels / groups}))
        .reshape({-1});
  };
  return b.op("GroupNormalization", {x, per_channel(1), per_channel(2)},
              {{"epsilon", norm->real("epsilon")}, {"num_groups", groups}});
}

/// Absorbs the constant scale or bias of each channel that follows such a norm.
Replacement absorb_channel_affine(Builder& b, const Node& node) {
  for (const int i : {0, 1}) {
    const Node* norm = node.input(i)->produced_by("GroupNormalization");
    Value* operand = node.input(1 - i);
    if (norm == nullptr || !has_one_reader(*norm->output()) ||
        !is_constant_along(*operand, *norm->output(), 1) || !is_finite(*operand))
      continue;
    const Expr vector = b(operand).reshape({-1});
    const Expr scale = node.is("Mul") ? b(norm->input(1)) * vector : b(norm->input(1));
    return b.copy(*norm, {norm->input(0), scale, b(norm->input(2)).with(node.op().name, vector)})
        .output();
  }
  return {};
}

}  // namespace

Rules norm_rules() {
  return {
      {"find_norm", {"Div", "Mul"}, find_norm},
      {"find_softmax", {"Div", "Sub"}, find_softmax},
      {"find_group_norm", {"Reshape"}, find_group_norm},
      {"absorb_channel_affine", {"Mul", "Add"}, absorb_channel_affine},
      {"absorb_affine", {"Mul", "Add"}, absorb_affine},
  };
}

}  // namespace onward
