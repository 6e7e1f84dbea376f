#include "providers/cpu/lowering/backward.h"

#include "ops/attention/attention.h"
#include "ops/convolution/backward.h"
#include "ops/linear/matmul.h"
#include "ops/normalization/backward.h"
#include "ops/pooling/pooling.h"
#include "ops/registry.h"
#include "passes/queries.h"
#include "providers/common/channels_last.h"
#include "providers/common/folded_transposes.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

/// Returns the definition of `portable`, for when its first `images` inputs have their channels
/// last.
OpDef backward_with_channels_last(const char* name, const char* portable, size_t images) {
  OpDef op = standard_ops()->get(portable);
  op.name = name;
  op.decompose = nullptr;
  op.shapes = [images, shapes = op.shapes](Inference& c) {
    std::vector<Facts> facts(c.input_count());
    std::vector<const Facts*> inputs;
    for (size_t i = 0; i < facts.size(); ++i) {
      inputs.push_back(&(facts[i] = c.in(i)));
      if (i < images) facts[i].shape = permute(c.shape(i), to_channels_first(c.rank(i)));
    }
    Inference inner(c.node, inputs, {&c.out(), 1});
    shapes(inner);
    if (c.node.is(kMaxPoolGradient)) c.set_shape(c.shape(1));
  };
  return op;
}

Replacement lower_channel_sums(Builder& b, const Node& node) {
  if (node.integer("axis") != 1) return {};
  const size_t images = node.is(ops::kChannelSums) ? 2 : 1;
  return b.node(node.op().name, inputs_with_channels_last(b, node, images), {{"axis", -1}}, 2);
}

Replacement lower_max_pool_gradient(Builder& b, const Node& node) {
  return b.op(kMaxPoolGradient, inputs_with_channels_last(b, node, 3), node.attributes())
      .transpose(to_channels_first(node.output()->rank()));
}

Replacement lower_attention_gradient(Builder& b, const Node& node) {
  return fold_attention_gradient(b, node, kAttentionGradient);
}

}  // namespace

void define_backward_ops(OpRegistry& ops) {
  const auto size = [](const Dims& shape) { return static_cast<double>(product(shape).value()); };
  ops.add(
      {.name = kTransposedProduct,
       .signature = "float32, float32 -> float32",
       .attributes = {{"bf16", 0}},
       .shapes =
           [](Inference& c) {
             c.set_shape(ops::matmul_shape({c.shape(0)[1], c.shape(0)[0]}, c.shape(1)));
           },
       .flops =
           [size](const Inference& c) { return 2 * size(c.shape(0)) * size({c.shape(1)[1]}); }});
  OpDef weights = backward_with_channels_last(kConvWeightGradient, ops::kConvWeightGradient, 2);
  weights.attributes.insert(weights.attributes.end(), {{"bf16", 0}, {"allows_winograd", 0}});
  weights.flops = [size](const Inference& c) {
    return 2 * size(c.shape(0)) * size({c.out().shape->begin() + 1, c.out().shape->end()});
  };
  ops.add(std::move(weights));
  ops.add(backward_with_channels_last(kMaxPoolGradient, ops::kMaxPoolGradient, 3));
}

bool is_lowered_backward(const Node& node) {
  const bool is_named = node.is(ops::kChannelMoments) || node.is(ops::kChannelSums) ||
                        node.is(ops::kConvWeightGradient) || node.is(ops::kMaxPoolGradient) ||
                        (node.is(ops::kAttentionGradient) && node.outputs().size() == 3);
  return is_named && node.input(0)->dtype() == DType::kFloat32 && node.output()->rank() >= 0;
}

Rules backward_rules(bool in_bf16, bool allows_winograd) {
  const auto lower_weight_gradient = [=](Builder& b, const Node& node) -> Replacement {
    Attributes attributes = node.attributes();
    attributes.insert(attributes.end(), {{"bf16", in_bf16}, {"allows_winograd", allows_winograd}});
    return b.op(kConvWeightGradient, inputs_with_channels_last(b, node, 2), std::move(attributes));
  };
  return {
      {"lower_channel_sums", {ops::kChannelMoments, ops::kChannelSums}, lower_channel_sums},
      {"lower_weight_gradient", {ops::kConvWeightGradient}, lower_weight_gradient},
      {"lower_max_pool_gradient", {ops::kMaxPoolGradient}, lower_max_pool_gradient},
      {"lower_attention_gradient", {ops::kAttentionGradient}, lower_attention_gradient},
  };
}

}  // namespace onward::cpu
