#include "providers/cpu/lowering/backward.h"

#include "ops/attention/attention.h"
#include "ops/convolution/backward.h"
#include "ops/linear/matmul.h"
#include "ops/normalization/backward.h"
#include "ops/pooling/pooling.h"
#include "ops/registry.h"
#include "passes/queries.h"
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

Values inputs_with_channels_last(Builder& b, const Node& node, size_t images) {
  Values inputs = node.inputs();
  for (size_t i = 0; i < images; ++i)
    inputs[i] = b(inputs[i]).transpose(to_channels_last(inputs[i]->rank()));
  return inputs;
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

/// Each gradient is laid out like what its input is a Transpose of, so the Transposes after it
/// cancel.
Replacement lower_attention_gradient(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  Attributes attributes = node.attributes();
  std::array<Ints, 4> permutations;
  for (size_t i = 0; i < permutations.size(); ++i) {
    Value*& input = inputs[i < 3 ? i : ops::kAttentionDyInput];
    const auto transposed = as_transpose(*input);
    const bool is_taken = transposed && transposed->permutation[3] == 3;
    permutations[i] = is_taken ? transposed->permutation : iota(0, 4);
    if (is_taken) input = transposed->source;
    attributes.emplace_back(kPermutations[i],
                            i < 3 ? permutations[i] : inverse_permutation(permutations[i]));
  }
  Values results = b.node(kAttentionGradient, inputs, std::move(attributes), 3);
  for (size_t i = 0; i < results.size(); ++i) results[i] = b(results[i]).transpose(permutations[i]);
  return results;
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
