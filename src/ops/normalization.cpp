// Normalization and softmax. All are composites.

#include "ops/families.h"

namespace onward::ops {
namespace {

/// Statistics are kept in float32 at least, whatever `stash_type` allows.
Expr widened(Expr x) { return x->dtype() == DType::kFloat64 ? x : x.cast(DType::kFloat32); }

void softmax_shapes(Inference& c) {
  resolve_axis(c.node.integer("axis"), c.rank(0));
  same_shape(c);
}

Values decompose_softmax(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Ints axes = {node.integer("axis")};
  const Expr shifted = x - x.reduce("ReduceMax", axes);
  const Expr powers = shifted.then("Exp");
  const Expr total = powers.reduce("ReduceSum", axes);
  return {node.is("Softmax") ? powers / total : shifted - total.then("Log")};
}

void layer_norm_shapes(Inference& c) {
  Dims statistics = c.shape(0);
  std::fill(statistics.begin() + resolve_axis(c.node.integer("axis"), c.rank(0)), statistics.end(),
            1);
  require_broadcasts_to(c, 1, c.shape(0), "the scale");
  if (c.has(2)) require_broadcasts_to(c, 2, c.shape(0), "the bias");
  same_shape(c);
  c.set_shape(statistics, 1);
  c.set_shape(statistics, 2);
}

Values decompose_layer_norm(Builder& b, const Node& node) {
  const int64_t axis = node.integer("axis");
  const Expr x = widened(b(node.input(0)));
  const Expr mean = reduce_from_axis(x, "ReduceMean", axis);
  const Expr centred = x - mean;
  const Expr variance = reduce_from_axis(centred * centred, "ReduceMean", axis);
  const Expr deviation = (variance + node.real("epsilon")).then("Sqrt");
  Expr y = (centred / deviation).cast(node.output()->dtype()) * b(node.input(1));
  if (node.input(2) != nullptr) y = y + b(node.input(2));
  const DType stash = node.dtype("stash_type");
  return {y, mean.cast(stash), deviation.then("Reciprocal").cast(stash)};
}

Values decompose_rms_norm(Builder& b, const Node& node) {
  const Expr x = widened(b(node.input(0)));
  const Expr power = reduce_from_axis(x * x, "ReduceMean", node.integer("axis"));
  const Expr unit = x / (power + node.real("epsilon")).then("Sqrt");
  return {unit.cast(node.output()->dtype()) * b(node.input(1))};
}

/// A vector with one number for each channel of `x`, shaped to broadcast along axis 1.
Expr per_channel(Expr vector, Expr x) {
  if (x->rank() >= 0) return vector.unsqueeze(iota(1, x->rank() - 1));
  Builder& b = x.builder();
  return vector.with("Reshape", b.concat({b.ints({-1}), x.dims(2) * 0 + 1}));
}

void batch_norm_shapes(Inference& c) {
  const Dim channels = c.rank(0) >= 2 ? c.shape(0)[1] : Dim(1);
  for (size_t i = 1; i < 5; ++i) c.require_shape(i, {channels}, "each of the channels' vectors");
  require(c.output_count() == 1 || c.node.flag("training_mode"),
          "only training mode has more than one output");
  same_shape(c);
  c.set_shape({channels}, 1);
  c.set_shape({channels}, 2);
}

Values decompose_batch_norm(Builder& b, const Node& node) {
  const Expr x = widened(b(node.input(0)));
  const auto input = [&](size_t i) { return b(node.input(i)).cast(x->dtype()); };
  const double epsilon = node.real("epsilon");
  if (!node.flag("training_mode")) {
    // Arranged so that all but one product and one sum fold into constants.
    const Expr factor = input(1) / (input(4) + epsilon).then("Sqrt");
    const Expr shift = input(2) - input(3) * factor;
    return {(x * per_channel(factor, x) + per_channel(shift, x)).cast(node.output()->dtype())};
  }
  Ints axes = iota(0, std::ssize(x->shape()));
  std::erase(axes, 1);
  const Expr mean = x.reduce("ReduceMean", axes, false);
  const Expr centred = x - per_channel(mean, x);
  const Expr variance = (centred * centred).reduce("ReduceMean", axes, false);
  const Expr factor = input(1) / (variance + epsilon).then("Sqrt");
  const Expr y = centred * per_channel(factor, x) + per_channel(input(2), x);
  const double momentum = node.real("momentum");
  const auto running = [&](size_t i, Expr current) {
    return (input(i) * momentum + current * (1 - momentum)).cast(node.input(i)->dtype());
  };
  return {y.cast(node.output()->dtype()), running(3, mean), running(4, variance)};
}

}  // namespace

void define_normalization(OpRegistry& ops) {
  for (const char* name : {"Softmax", "LogSoftmax"}) {
    ops.add({.name = name,
             .since = 13,
             .signature = "T:float -> T",
             .attributes = {{"axis", -1}},
             .shapes = softmax_shapes,
             .decompose = decompose_softmax});
  }
  const Attributes norm_attributes = {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}};
  ops.add({.name = "LayerNormalization",
           .since = 17,
           .signature = "T:float, T, T? -> T, *, *",
           .attributes = norm_attributes,
           .types =
               [](Inference& c) {
                 for (size_t i = 1; i < c.output_count(); ++i) {
                   c.out(i).type.dtype = c.node.dtype("stash_type");
                 }
               },
           .shapes = layer_norm_shapes,
           .decompose = decompose_layer_norm});
  ops.add({.name = "RMSNormalization",
           .since = 23,
           .signature = "float, V:float -> V",
           .attributes = norm_attributes,
           .shapes = layer_norm_shapes,
           .decompose = decompose_rms_norm});
  ops.add({.name = "BatchNormalization",
           .since = 15,
           .signature = "T:float, S:float, S, M:float, M -> T, M, M",
           .attributes = {{"epsilon", 1e-5F}, {"momentum", 0.9F}, {"training_mode", 0}},
           .shapes = batch_norm_shapes,
           .decompose = decompose_batch_norm});
}

}  // namespace onward::ops
