#include "providers/cpu/lowering/separable.h"

#include "graph/inference.h"
#include "ops/convolution/convolution.h"
#include "ops/per_axis.h"
#include "passes/queries.h"
#include "providers/cpu/compute/convolution/depthwise_rows.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {
namespace {

/// A pointwise convolution's weights are read again for each row, so they must stay in the L2
/// cache.
constexpr int64_t kMaxPointwiseWeights = 64 << 10;
/// Shorter rows would leave its tiles part empty.
constexpr int64_t kMinRowPixels = 20;

void separable_shapes(Inference& c) {
  const Shape& weights = c.node.ints("weight_shape");
  c.require_rank(0, 4, "the input");
  Dims input = permute(c.shape(0), to_channels_first(4));
  unify(input[1], c.node.integer("input_channels"), "the input's channels and the weights'");
  input[1] = weights[0];
  Dims shape =
      permute(ops::convolution_shape(c.node, input, to_dims(weights)), to_channels_last(4));
  shape[3] = c.node.integer("filters");
  c.set_shape(c.has(kResidualInput) ? broadcast(shape, c.shape(kResidualInput)) : shape);
}

double separable_flops(const Inference& c) {
  const auto size = [](const Dims& shape) { return static_cast<double>(product(shape).value()); };
  const Shape& weights = c.node.ints("weight_shape");
  const auto filters = static_cast<double>(c.node.integer("filters"));
  const double per_pixel =
      static_cast<double>(product(weights, 2)) + (c.has(kProjectionInput) ? filters : 0);
  const double per_channel =
      size(*c.out().shape) / filters * per_pixel + (c.has(kExpansionInput) ? size(c.shape(0)) : 0);
  return 2 * static_cast<double>(weights[0]) * per_channel;
}

bool is_packed_as_is(const Node& conv) {
  return conv.has("weight_shape") && !conv.flag("transposed");
}

/// Returns whether the node is a plain 1x1 convolution that is worth doing a row at a time.
bool is_small_pointwise(const Node* conv) {
  if (conv == nullptr || !conv->is(kConv) || !is_packed_as_is(*conv) || conv->flag("bf16"))
    return false;
  const Shape& weights = conv->ints("weight_shape");
  const Dim width = conv->output()->dim(2);
  return weights.size() == 4 && product(weights, 2) == 1 && conv->integer("group") == 1 &&
         product(weights) > 0 && product(weights) <= kMaxPointwiseWeights &&
         ops::is_everywhere(*conv, "strides", 1) && ops::is_everywhere(*conv, "pads", 0) &&
         (!width.is_constant() || width.value() >= kMinRowPixels);
}

/// A Draft is a Separable node that is still being built.
struct Draft {
  explicit Draft(const Node& node) : inputs(node.inputs()), attributes(node.attributes()) {
    inputs.resize(kProjectionInput + 2);
  }

  void set(Attribute attribute) { set_attribute(attributes, std::move(attribute)); }
  void take_weights(const Node& pointwise, size_t index) {
    inputs[index] = pointwise.input(1);
    inputs[index + 1] = pointwise.input(kBiasInput);
  }
  Replacement build(Builder& b) const { return b.op(kSeparable, inputs, attributes); }

  Values inputs;
  Attributes attributes;
};

Replacement lower_depthwise(Builder& b, const Node& conv) {
  if (!is_packed_as_is(conv) || conv.input(kResidualInput) != nullptr) return {};
  const Shape& weights = conv.ints("weight_shape");
  const int64_t channels = conv.integer("group");
  if (channels == 1 || weights[0] != channels || weights[1] != 1 ||
      !DepthwiseRows::suits({weights.begin() + 2, weights.end()}, conv.ints("strides"),
                            conv.ints("dilations"))) {
    return {};
  }
  Draft draft(conv);
  draft.set({"input_channels", channels});
  draft.set({"filters", channels});
  draft.set(activation_attribute("depthwise_activation", activation_of(conv)));
  draft.set(activation_attribute("activation", {}));

  const Value& x = *conv.input(0);
  if (const auto codes = as_dequantized(x)) {
    draft.inputs[0] = codes->source;
    draft.set(coding_attribute("input_coding", codes->coding));
  } else if (const Node* before = x.producer(); is_small_pointwise(before) && has_one_reader(x) &&
                                                before->input(kResidualInput) == nullptr) {
    draft.inputs[0] = before->input(0);
    draft.take_weights(*before, kExpansionInput);
    draft.set({"input_channels", before->ints("weight_shape")[1]});
    draft.set(activation_attribute("expansion_activation", activation_of(*before)));
  }
  return draft.build(b);
}

/// Returns the Separable node that makes the first input of `node`, if it lacks the third step.
const Node* unfinished_before(const Node& node) {
  const Node* before = node.input(0)->produced_by(kSeparable);
  const bool is_open = before != nullptr && before->input(kProjectionInput) == nullptr &&
                       !coding_of(*before, "result_coding") && has_one_reader(*node.input(0));
  return is_open ? before : nullptr;
}

Replacement fuse_projection(Builder& b, const Node& conv) {
  const Node* before = unfinished_before(conv);
  if (before == nullptr || !is_small_pointwise(&conv)) return {};
  Draft draft(*before);
  draft.take_weights(conv, kProjectionInput);
  draft.inputs[kResidualInput] = conv.input(kResidualInput);
  draft.set({"filters", conv.ints("weight_shape")[0]});
  draft.set(activation_attribute("activation", activation_of(conv)));
  return draft.build(b);
}

Replacement fuse_encoding(Builder& b, const Node& quantize) {
  const Node* before = unfinished_before(quantize);
  const simd::ByteCoding coding = constant_coding(quantize);
  if (before == nullptr || !coding) return {};
  Draft draft(*before);
  draft.set(coding_attribute("result_coding", coding));
  return draft.build(b);
}

}  // namespace

void define_separable(OpRegistry& ops) {
  OpDef op = ops.get(kConv);
  op.name = kSeparable;
  op.signature = "*, float32, float32?, float32?, float32?, float32?, float32?, float32? -> *";
  op.attributes.insert(op.attributes.end(),
                       {"input_channels", "filters", "input_coding", "result_coding",
                        "expansion_activation", "depthwise_activation"});
  op.types = [](Inference& c) {
    c.out().type.dtype = dtype_of_codes(coding_of(c.node, "result_coding"));
  };
  op.shapes = separable_shapes;
  op.flops = separable_flops;
  ops.add(std::move(op));
}

Rules separable_rules() {
  return {
      {"lower_depthwise", {kConv}, lower_depthwise},
      {"fuse_projection", {kConv}, fuse_projection},
      {"fuse_encoding", {"QuantizeLinear"}, fuse_encoding},
  };
}

}  // namespace onward::cpu
