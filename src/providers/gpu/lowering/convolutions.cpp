// Lowering convolutions, and keeping their images channels-last.

#include "ops/convolution/backward.h"
#include "ops/convolution/channels_last.h"
#include "ops/normalization/backward.h"
#include "ops/pooling/pooling.h"
#include "passes/queries.h"
#include "providers/common/channels_last.h"
#include "providers/gpu/lowering/lowering.h"

namespace onward::gpu {
namespace {

Expr plus_bias(Expr y, Value* bias) {
  if (bias == nullptr) return y;
  Builder& b = y.builder();
  Shape shape(y->rank() - 1, 1);
  shape[0] = bias->constant() != nullptr ? bias->constant()->size() : -1;
  return y + (bias->constant() != nullptr ? b.constant(bias->constant()->reshaped(shape))
                                          : b(bias).reshape(shape));
}

Replacement split_off_bias(Builder& b, const Node& conv) {
  if (conv.input(2) == nullptr) return {};
  return plus_bias(b.op("Conv", {conv.input(0), conv.input(1)}, conv.attributes()), conv.input(2));
}

/// Builds the private operator of the node's name, between Transposes.
Expr with_channels_last(Builder& b, const Node& node, const Values& inputs) {
  Attributes attributes = node.attributes();
  attributes.emplace_back("channels_last", 1);
  return b.op(private_name(node), inputs, std::move(attributes))
      .transpose(ops::to_channels_first(inputs[0]->rank()));
}

Replacement lower_convolution(Builder& b, const Node& node, bool has_channels_last) {
  if (node.input(0)->rank() < 3 || node.input(1)->rank() != node.input(0)->rank()) return {};
  Values inputs = has_channels_last ? inputs_with_channels_last(b, node, 2) : node.inputs();
  const bool leaves_bias = node.is("ConvTranspose");
  if (leaves_bias) inputs.resize(2);
  const Expr y = has_channels_last ? with_channels_last(b, node, inputs)
                                   : b.op(private_name(node), inputs, node.attributes());
  return leaves_bias ? plus_bias(y, node.input(2)) : y;
}

Replacement through_pool(Builder& b, const Node& node) {
  const bool is_gradient = node.is(ops::kMaxPoolGradient);
  const auto lacks_rank = [](const Value* x) { return x->rank() < 0; };
  if (node.outputs().size() > 1 || std::ranges::any_of(node.inputs(), lacks_rank) ||
      channels_last_source(node.input(is_gradient ? 1 : 0)) == nullptr)
    return {};
  return with_channels_last(b, node, inputs_with_channels_last(b, node, node.inputs().size()));
}

Replacement through_channel_sums(Builder& b, const Node& node) {
  const size_t images = node.is(ops::kChannelSums) ? 2 : 1;
  if (node.integer("axis") != 1 || node.input(0)->rank() < 0 ||
      channels_last_source(node.input(images - 1)) == nullptr)
    return {};
  return b.node(node.op().name, inputs_with_channels_last(b, node, images), {{"axis", -1}},
                node.outputs().size());
}

/// Returns the convolution that makes a value for the node alone, if it has no activation yet.
const Node* open_convolution(const Value* value, const Node& reader) {
  const Node* conv = value->produced_by(kConv);
  const bool is_open = conv != nullptr && conv->provider == reader.provider &&
                       has_one_reader(*value) && is_fusable_float(*value) &&
                       !conv->flag("activation");
  return is_open ? conv : nullptr;
}

Replacement fuse_residual(Builder& b, const Node& add) {
  for (const size_t i : {0, 1}) {
    const Node* conv = open_convolution(add.input(i), add);
    Value* residual = add.input(1 - i);
    if (conv != nullptr && conv->input(3) == nullptr &&
        is_likely_same_shape(*residual, *conv->output()))
      return b.op(kConv, {conv->input(0), conv->input(1), conv->input(2), residual},
                  conv->attributes());
  }
  return {};
}

Replacement fuse_relu(Builder& b, const Node& relu) {
  const Node* conv = open_convolution(relu.input(0), relu);
  if (conv == nullptr) return {};
  Attributes attributes = conv->attributes();
  attributes.emplace_back("activation", Activation::kRelu);
  return b.op(kConv, conv->inputs(), std::move(attributes));
}

}  // namespace

Rules convolution_rules(bool changes_layout, Rounding rounding) {
  const auto lower = [=](Builder& b, const Node& node) {
    const DType dtype = node.input(0)->dtype();
    const bool has_tensor_cores =
        size_of(dtype) == 2 || (dtype == DType::kFloat32 && rounding != Rounding::kNone);
    return lower_convolution(b, node, changes_layout && has_tensor_cores);
  };
  return {{"gpu_convolution", {"Conv", "ConvTranspose", ops::kConvWeightGradient}, lower}};
}

Rules bias_rules() { return {{"gpu_bias", {"Conv"}, split_off_bias}}; }

Rules image_layout_rules() {
  return {{"channels_last_pool", {"AveragePool", "MaxPool", ops::kMaxPoolGradient}, through_pool},
          {"channels_last_sums", {ops::kChannelMoments, ops::kChannelSums}, through_channel_sums}};
}

Rules convolution_epilogue_rules() {
  return {{"gpu_epilogue", {"Add"}, fuse_residual}, {"gpu_epilogue", {"Relu"}, fuse_relu}};
}

}  // namespace onward::gpu
