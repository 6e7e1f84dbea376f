// The norms that onnxruntime's optimizers write, with a residual or an embedding folded in. Each is
// a macro, and Onward's own rules fuse the parts again.

#include "ops/families.h"
#include "ops/normalization/statistics.h"

namespace onward::ops {
namespace {

/// Returns the mean and the inverse deviation from `axis` on, which a norm may be asked for. One
/// that does not centre its input takes the mean to be 0. If nothing reads them, they are never
/// computed.
Values norm_statistics(Expr x, int64_t axis, double epsilon, bool centres) {
  x = x.cast(DType::kFloat32);
  const Expr mean = reduce_from_axis(x, "ReduceMean", axis);
  const Expr deviation = root_mean_square(centres ? x - mean : x, axis, epsilon);
  return {centres ? mean : filled(x.builder(), DType::kFloat32, 0, {mean.dims()}),
          deviation.then("Reciprocal")};
}

Values simplified_norm(Builder& b, const Node& node) {
  const Expr y = b.op("RMSNormalization", node.inputs(), node.attributes());
  if (node.outputs().size() == 1) return {y};
  return {y,
          norm_statistics(b(node.input(0)), node.integer("axis"), node.real("epsilon"), false)[1]};
}

Values skip_norm(Builder& b, const Node& node) {
  const bool centres = node.is("com.microsoft.SkipLayerNormalization");
  const Expr sum = plus(b(node.input(0)), node.input(centres ? 4 : 3)) + b(node.input(1));
  const Attributes attributes = {{"epsilon", node.real("epsilon")}};
  const Expr y = centres
                     ? b.op("LayerNormalization", {sum, node.input(2), node.input(3)}, attributes)
                     : b.op("RMSNormalization", {sum, node.input(2)}, attributes);
  if (node.outputs().size() == 1) return {y};
  const Values statistics = norm_statistics(sum, -1, node.real("epsilon"), centres);
  return {y, statistics[0], statistics[1], sum};
}

Values embed_norm(Builder& b, const Node& node) {
  const Expr ids = with_rank(b(node.input(0)), 2);
  Expr sum =
      gather(b(node.input(2)), ids) +
      gather(b(node.input(3)), node.input(8) != nullptr ? node.input(8) : positions(ids.dim(1)));
  if (node.input(1) != nullptr) {
    require(node.input(4) != nullptr, "segment ids need a segment embedding");
    sum = sum + gather(b(node.input(4)), node.input(1));
  }
  const Expr y = b.op("LayerNormalization", {sum, node.input(5), node.input(6)},
                      {{"epsilon", node.real("epsilon")}});
  if (node.input(7) == nullptr) return {y, filled(b, DType::kInt32, 0, {ids.dim(0)}), sum};
  const Expr kept = b(node.input(7)).with("Equal", b(node.input(7)).like(1));
  return {y, kept.cast(DType::kInt32).reduce("ReduceSum", {1}, false), sum};
}

/// Each run of as many numbers as the scale has is normalized by itself.
Values gated_rms_norm(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr scale = widened(b(node.input(1)));
  const Expr groups =
      widened(x).reshape_to(b.concat({x.dims(0, -1), x.dim(-1) / scale.dims(), scale.dims()}));
  const Expr y = b.op("RMSNormalization", {groups, scale}, {{"epsilon", node.real("epsilon")}});
  const bool is_sigmoid = node.choice("activation", {"sigmoid", "silu", "swish"}) == 0;
  const Expr gate = widened(b(node.input(2))).then(is_sigmoid ? "Sigmoid" : "Swish");
  return {(y.reshape_to(x.dims()) * gate).cast(x->dtype())};
}

}  // namespace

void define_fused_norms(OpRegistry& ops) {
  const Attribute epsilon = {"epsilon", 1e-12F};
  add_macro(ops, "com.microsoft.SkipLayerNormalization",
            "T:float, T, T, T?, T? -> T, float32, float32, T", {epsilon}, skip_norm);
  add_macro(ops, "com.microsoft.SkipSimplifiedLayerNormalization",
            "T:float, T, T, T? -> T, float32, float32, T", {epsilon}, skip_norm);
  add_macro(ops, "com.microsoft.EmbedLayerNormalization",
            "index, index?, T:float, T, T?, T, T, index?, index? -> T, int32, T",
            {epsilon, "mask_index_type"}, embed_norm);
  add_macro(ops, "com.microsoft.GatedRMSNorm", "T:float, T, T -> T",
            {{"epsilon", 1e-5F}, {"activation", "silu"}}, gated_rms_norm);
  // onnxruntime puts this one in the default domain.
  add_macro(ops, "SimplifiedLayerNormalization", "float, V:float -> V, float32",
            {{"axis", -1}, {"epsilon", 1e-5F}, "stash_type"}, simplified_norm);
}

}  // namespace onward::ops
