// Normalization and softmax. All are composites.

#include "ops/families.h"
#include "ops/normalization/backward.h"
#include "ops/normalization/group_norm.h"
#include "ops/normalization/statistics.h"

namespace onward::ops {
namespace {

void softmax_shapes(Inference& c) {
  resolve_axis(c.node.integer("axis"), c.rank(0));
  same_shape(c);
}

Values decompose_softmax(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Ints axes = {node.integer("axis")};
  const Expr shifted = x - x.reduce("ReduceMax", axes);
  const Expr powers = shifted.then("Exp");
  if (node.is("Softmax")) return {powers / powers.reduce("ReduceSum", axes)};
  // The largest term, which is 1, is left out of the sum, so that it does not absorb the small
  // ones.
  const Expr is_top = shifted.with("Equal", x.like(0)).cast(x->dtype());
  const Expr rest =
      (powers - is_top).reduce("ReduceSum", axes) + (is_top.reduce("ReduceSum", axes) - 1);
  return {shifted - rest.then("Log1p")};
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
  const Expr deviation = root_mean_square(centred, axis, node.real("epsilon"));
  Expr y = (centred / deviation).cast(node.output()->dtype()) * b(node.input(1));
  if (node.input(2) != nullptr) y = y + b(node.input(2));
  const DType stash = node.dtype("stash_type");
  return {y, mean.cast(stash), deviation.then("Reciprocal").cast(stash)};
}

Values decompose_rms_norm(Builder& b, const Node& node) {
  const Expr x = widened(b(node.input(0)));
  const Expr unit = x / root_mean_square(x, node.integer("axis"), node.real("epsilon"));
  return {unit.cast(node.output()->dtype()) * b(node.input(1))};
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

/// Returns `x` with a known rank, and with an axis 1 that is as long as `scale`.
Expr with_channel_axis(Expr x, Expr scale) {
  if (x->rank() >= 0) return x->rank() == 1 ? x.unsqueeze({1}) : x;
  const Expr shape = x.builder().concat({x.dim(0), scale.dim(0), x.dims(2).then("ReduceProd")});
  return with_rank(x.reshape_to(shape), 3);
}

Values decompose_batch_norm(Builder& b, const Node& node) {
  const Expr x = widened(b(node.input(0)));
  const auto input = [&](size_t i) { return b(node.input(i)).cast(x->dtype()); };
  const double epsilon = node.real("epsilon");
  if (!node.flag("training_mode")) {
    // This order lets all but one product and one sum fold into constants.
    const Expr factor = input(1) / (input(4) + epsilon).then("Sqrt");
    const Expr shift = input(2) - input(3) * factor;
    return {(x * per_channel(factor, x) + per_channel(shift, x)).cast(node.output()->dtype())};
  }
  const Values moments = b.node(kChannelMoments, {with_channel_axis(x, input(1))}, {}, 2);
  const Expr mean = b(moments[0]);
  const Expr variance = b(moments[1]);
  const Expr centred = x - per_channel(mean, x);
  const Expr factor = input(1) / (variance + epsilon).then("Sqrt");
  const Expr y = centred * per_channel(factor, x) + per_channel(input(2), x);
  const double momentum = node.real("momentum");
  const auto running = [&](size_t i, Expr current) {
    return (input(i) * momentum + current * (1 - momentum)).cast(node.input(i)->dtype());
  };
  return {y.cast(node.output()->dtype()), running(3, mean), running(4, variance)};
}

/// Normalizes each group of channels in each sample, and then scales each channel.
Values normalize_groups(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr groups =
      node.is("GroupNormalization") ? b.ints({node.integer("num_groups")}) : x.dim(1);
  const Expr length = x.dims(1).then("ReduceProd") / groups;
  const Expr rows = x.reshape_to(b.concat({x.dim(0) * groups, length}));
  const Expr unit = b.op("LayerNormalization", {rows, filled(b, x->dtype(), 1, {length})},
                         {{"epsilon", node.real("epsilon")}});
  return {unit.reshape_to(x.dims()) * per_channel(b(node.input(1)), x) +
          per_channel(b(node.input(2)), x)};
}

Values lp_normalization(Builder& b, const Node& node) {
  const int64_t p = node.integer("p");
  require(p == 1 || p == 2, "expected 'p' to be 1 or 2, got {}", p);
  const Expr x = b(node.input(0));
  const Expr norm = x.reduce(p == 1 ? "ReduceL1" : "ReduceL2", {node.integer("axis")});
  return {x / b.where(norm.with("Equal", x.like(0)), x.like(1), norm)};
}

Values mean_variance_normalization(Builder& b, const Node& node) {
  const Expr x = widened(b(node.input(0)));
  const auto mean = [&](Expr y) { return y.with("ReduceMean", b.ints(node.ints("axes"))); };
  const Expr centred = x - mean(x);
  const Expr deviation = mean(centred * centred).then("Sqrt") + node.real("epsilon");
  return {(centred / deviation).cast(node.input(0)->dtype())};
}

/// The sum over neighbouring channels is a pool, in which the pixels play the part of channels.
Values local_response_normalization(Builder& b, const Node& node) {
  const Expr x = widened(b(node.input(0)));
  const int64_t size = node.integer("size");
  require(size > 0, "expected a positive 'size', got {}", size);
  const Expr squares = (x * x).reshape_to(b.concat({x.dims(0, 2), x.dims(2).then("ReduceProd")}));
  const Expr means = squares.transpose({0, 2, 1})
                         .then("AveragePool", {{"kernel_shape", Ints{size}},
                                               {"pads", Ints{(size - 1) / 2, size / 2}},
                                               {"count_include_pad", 1}})
                         .transpose({0, 2, 1});
  const Expr base = means.reshape_to(x.dims()) * node.real("alpha") + node.real("bias");
  return {(x / base.with("Pow", x.like(node.real("beta")))).cast(node.input(0)->dtype())};
}

void define_norm_macros(OpRegistry& ops) {
  add_macro(ops, "LpNormalization", "T:float -> T", {{"axis", -1}, {"p", 2}}, lp_normalization);
  add_macro(ops, "MeanVarianceNormalization", "T:float -> T",
            {{"axes", Ints{0, 2, 3}}, {"epsilon", 1e-9F}}, mean_variance_normalization);
  add_macro(ops, "LRN", "T:float -> T", {{"alpha", 1e-4F}, {"beta", 0.75F}, {"bias", 1.0F}, "size"},
            local_response_normalization);
}

}  // namespace

void group_norm_shapes(Inference& c, int64_t axis) {
  require(c.rank(0) >= 2, "expected batch and channel axes, got shape {}", c.shape(0));
  const Dim channels = c.shape(0)[resolve_axis(axis, c.rank(0))];
  c.require_shape(1, {channels}, "the scale");
  c.require_shape(2, {channels}, "the bias");
  if (c.node.is("GroupNormalization") ||
      (!c.node.is("InstanceNormalization") && c.node.has("num_groups"))) {
    const int64_t groups = c.node.integer("num_groups");
    require(groups > 0 && (!channels.is_constant() || channels.value() % groups == 0),
            "expected 'num_groups' to divide the {} channels, got {}", channels, groups);
  }
  same_shape(c);
}

void define_normalization(OpRegistry& ops) {
  define_norm_macros(ops);
  OpDef by_groups = {.name = "InstanceNormalization",
                     .since = 6,
                     .signature = "T:float, T, T -> T",
                     .attributes = {{"epsilon", 1e-5F}},
                     .shapes = [](Inference& c) { group_norm_shapes(c, 1); },
                     .decompose = normalize_groups};
  ops.add(by_groups);
  by_groups.name = "GroupNormalization";
  by_groups.since = 21;
  by_groups.attributes.insert(by_groups.attributes.end(), {"num_groups", "stash_type"});
  ops.add(std::move(by_groups));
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
