// The CPU's own choices between channels first and channels last.

#include "ops/per_axis.h"
#include "passes/queries.h"
#include "providers/common/channels_last.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

/// Vectors run along the rows of a plane, so shorter ones would waste them.
constexpr int64_t kMinPlanarWidth = 24;
/// Enough channels fill vectors too, and those kernels are faster but for the Transposes.
constexpr int64_t kMinDepthwiseWidth = 128;

Replacement channels_last_group_norm(Builder& b, const Node& norm) {
  Value* source = channels_last_source(norm.input(0));
  if (source == nullptr || norm.flag("channels_last")) return {};
  Attributes attributes = norm.attributes();
  set_attribute(attributes, {"channels_last", 1});
  return b.op(kGroupNorm, {source, norm.input(1), norm.input(2)}, std::move(attributes))
      .transpose(to_channels_first(source->rank()));
}

/// Returns a window operator's input with its channels first, if that costs no Transpose and its
/// rows are long enough.
Value* planes_of(Builder& b, const Node& node, int64_t least_width) {
  Value* x = node.input(0);
  const int64_t rank = x->rank();
  if (x->dtype() != DType::kFloat32 || rank < 3 ||
      (x->dim(-2).is_constant() && x->dim(-2).value() < least_width))
    return nullptr;
  const auto transposed = as_transpose(*x);
  if (transposed && transposed->permutation == to_channels_last(rank) && has_one_reader(*x))
    return transposed->source;
  return x->dim(-1) == 1 ? b(x).transpose(to_channels_first(rank)) : static_cast<Value*>(nullptr);
}

/// Each plane is an image of one channel.
Replacement planar_pool(Builder& b, const Node& pool) {
  if (pool.outputs().size() != 1 || pool.input(0)->rank() < 0 || pool.input(0)->dim(-1) == 1)
    return {};
  Value* planes = planes_of(b, pool, kMinPlanarWidth);
  if (planes == nullptr) return {};
  const Expr x = b(planes);
  const Expr images = x.reshape_to(b.concat({x.dim(0) * x.dim(1), x.dims(2), b.ints({1})}));
  const Expr y = b(b.copy(pool, {images}).output());
  return y.reshape_to(b.concat({x.dims(0, 2), y.dims(1, -1)}))
      .transpose(to_channels_last(x->rank()));
}

/// A convolution with one filter in each group does too little to repay two Transposes.
Replacement planar_conv(Builder& b, const Node& conv) {
  const Shape& weights = conv.ints("weight_shape");
  const Value& y = *conv.output();
  if (weights.empty() || weights[0] != conv.integer("group") || conv.flag("transposed") ||
      conv.flag("bf16") || conv.input(kResidualInput) != nullptr ||
      !ops::is_everywhere(conv, "strides", 1) || y.rank() < 0) {
    return {};
  }
  const bool is_wanted_first =
      weights[0] == 1 || std::ranges::all_of(y.uses(), [](const auto& use) {
        return use.node->op().is(kReadsShape) ||
               (use.node->is("Transpose") && channels_last_source(use.node->output()) != nullptr);
      });
  Value* planes = is_wanted_first
                      ? planes_of(b, conv, weights[0] < 8 ? kMinPlanarWidth : kMinDepthwiseWidth)
                      : nullptr;
  if (planes == nullptr) return {};
  return b.op(kPlanarConv, {planes, conv.input(1), conv.input(kBiasInput)}, conv.attributes())
      .transpose(to_channels_last(y.rank()));
}

}  // namespace

Rules norm_layout_rules() {
  return {{"channels_last_group_norm", {kGroupNorm}, channels_last_group_norm}};
}

Rules planar_rules() {
  return {{"planar_pool", {kMaxPool, kAveragePool}, planar_pool},
          {"planar_conv", {kConv}, planar_conv}};
}

}  // namespace onward::cpu
