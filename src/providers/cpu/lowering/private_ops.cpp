#include "providers/cpu/lowering/private_ops.h"

#include <cmath>
#include <map>

#include "graph/inference.h"
#include "ops/attention/attention.h"
#include "ops/convolution/conv_transpose.h"
#include "ops/convolution/convolution.h"
#include "ops/elementwise/activations.h"
#include "ops/linear/matmul.h"
#include "ops/normalization/group_norm.h"
#include "ops/per_axis.h"
#include "ops/pooling/pooling.h"
#include "ops/registry.h"
#include "ops/training/training.h"
#include "providers/common/folded_transposes.h"
#include "providers/cpu/lowering/backward.h"
#include "providers/cpu/lowering/fused_chain_op.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/separable.h"
#include "providers/cpu/lowering/stored_packing.h"

namespace onward::cpu {
namespace {

double size_as_double(const Dims& shape) { return static_cast<double>(product(shape).value()); }

Attributes with_epilogue(Attributes attributes) {
  attributes.insert(attributes.end(), {"weight_shape",
                                       "activation",
                                       {"bf16", 0},
                                       {"weight_type", 0},
                                       {"winograd_tile", 0},
                                       {"allows_winograd", 0},
                                       {"transposed", 0}});
  return attributes;
}

Dims weight_shape(const Inference& c) {
  Dims shape = c.node.has("weight_shape") ? to_dims(c.node.ints("weight_shape")) : c.shape(1);
  if (!c.node.flag("transposed")) return shape;
  const int64_t groups = c.node.is(kConv) ? c.node.integer("group") : 1;
  shape[1] = std::exchange(shape[0], shape[1] * groups) / groups;
  return shape;
}

void finish_product(Inference& c, Dims shape) {
  if (c.has(kBiasInput) && c.in(kBiasInput).shape) {
    c.require_shape(kBiasInput, {shape.back()}, "the bias");
  }
  c.set_shape(c.has(kResidualInput) ? broadcast(shape, c.shape(kResidualInput)) : std::move(shape));
}

/// Applies a channels-first shape function to a channels-last input.
Dims with_channels_last(const Inference& c, FunctionRef<Dims(const Dims&)> shape_of) {
  const int64_t rank = c.rank(0);
  return permute(shape_of(permute(c.shape(0), to_channels_first(rank))), to_channels_last(rank));
}

void conv_shapes(Inference& c) {
  finish_product(c, with_channels_last(c, [&](const Dims& input) {
                   return ops::convolution_shape(c.node, input, weight_shape(c));
                 }));
}

void planar_conv_shapes(Inference& c) {
  c.set_shape(ops::convolution_shape(c.node, c.shape(0), weight_shape(c)));
  if (c.has(kBiasInput)) c.require_shape(kBiasInput, {weight_shape(c)[0]}, "the bias");
}

void depthwise_transpose_shapes(Inference& c) {
  finish_product(c, with_channels_last(c, [&](const Dims& input) {
                   return ops::transposed_shape(c.node, input,
                                                to_dims(c.node.ints("weight_shape")));
                 }));
}

void pool_shapes(Inference& c) {
  c.set_shape(
      with_channels_last(c, [&](const Dims& input) { return ops::pool_shape(c.node, input); }));
  c.set_shape(*c.out().shape, 1);
}

Dims attention_operand(const Inference& c, size_t i) {
  c.require_rank(i, 4, "each of Q, K and V");
  Dims shape = folded_shape(c, i);
  if (i == 0 || !c.node.is(kAttention)) return shape;
  shape[1] = shape[1] * c.node.integer("group");
  if (!c.has(kKeyCountInput)) return shape;
  const auto count = c.elements(kKeyCountInput + i - 1);
  shape[2] = count ? min(count->at(0), shape[2]) : Dim::unknown();
  return shape;
}

Dims attention_result(const Inference& c) {
  return ops::attention_shape(attention_operand(c, 0), attention_operand(c, 1),
                              attention_operand(c, 2), c.has(3) ? c.shape(3) : Dims());
}

void attention_shapes(Inference& c) {
  c.set_shape(permute(attention_result(c), c.node.ints(kPermutations[kResultPermutation])));
}

void attention_gradient_shapes(Inference& c) {
  set_attention_gradient_shapes(c, attention_result(c));
}

double attention_flops(const Inference& c) {
  const Dims v = attention_operand(c, 2);
  const double rows = size_as_double(attention_result(c)) / std::max(size_as_double({v[3]}), 1.0);
  return 2 * rows * size_as_double({v[2], attention_operand(c, 0)[3] + v[3]});
}

}  // namespace

ops::Window likely_window(const Node& conv, const Shape& weights) {
  const size_t axes = weights.size() - 2;
  const Ints strides = ops::per_axis(conv, "strides", axes, 1);
  const Ints dilations = ops::per_axis(conv, "dilations", axes, 1);
  ops::Window window;
  for (size_t i = 0; i < axes; ++i) {
    const Dim size = conv.output()->shape()[2 + i];
    window.push_back({0, size.is_constant() ? size.value() : -1, weights[2 + i], 0, 0, strides[i],
                      dilations[i]});
  }
  return window;
}

void define_private_ops(OpRegistry& ops) {
  const char* product = "float32, float32, float32?, float32? -> float32";
  OpDef linear = {
      .name = kLinear,
      .signature = product,
      .attributes = with_epilogue({}),
      .shapes =
          [](Inference& c) { finish_product(c, ops::matmul_shape(c.shape(0), weight_shape(c))); },
      .flops =
          [](const Inference& c) {
            return 2 * size_as_double(*c.out().shape) * size_as_double({weight_shape(c)[0]});
          }};
  ops.add(linear);
  linear.name = kBlockLinear;
  linear.signature = "float32, int32, float32?, float32?, int32? -> float32";
  linear.flops = [once = linear.flops](const Inference& c) {
    return (c.has(kGateInput) ? 2 : 1) * once(c);
  };
  linear.attributes =
      with_epilogue({"bits", "block_size", "has_zeros", "narrow_scales", "rounds_input"});
  ops.add(std::move(linear));
  OpDef conv = {.name = kConv,
                .signature = product,
                .attributes = with_epilogue(ops::convolution_attributes()),
                .shapes = conv_shapes,
                .flops = [](const Inference& c) {
                  const Dims weights = weight_shape(c);
                  return 2 * size_as_double(*c.out().shape) *
                         size_as_double({weights.begin() + 1, weights.end()});
                }};
  ops.add(conv);
  conv.name = kPlanarConv;
  conv.shapes = planar_conv_shapes;
  ops.add(std::move(conv));
  ops.add({.name = kDepthwiseTranspose,
           .signature = product,
           .attributes = ops::convolution_attributes(
               {Attribute("output_padding"), Attribute("output_shape"), Attribute("weight_shape")}),
           .shapes = depthwise_transpose_shapes});
  ops.add({.name = kGroupNorm,
           .signature = "float32, float32, float32 -> float32",
           .attributes = {"epsilon", "num_groups", "activation", {"channels_last", 0}},
           .shapes = [](Inference& c) {
             ops::group_norm_shapes(c, c.node.flag("channels_last") ? -1 : 1);
           }});
  for (const auto& [name, standard] :
       {std::pair{kMaxPool, "MaxPool"}, {kAveragePool, "AveragePool"}}) {
    const OpDef& original = standard_ops()->get(standard);
    ops.add({.name = name,
             .signature = original.signature,
             .attributes = original.attributes,
             .shapes = pool_shapes});
  }
  OpDef attention = {
      .name = kAttention,
      .signature =
          "float32, float32, float32, float32?, bool?, uint32?, #int64?, #int64? -> float32",
      .attributes = standard_ops()->get(ops::kScaledAttention).attributes,
      .shapes = attention_shapes,
      .flops = attention_flops};
  attention.attributes.emplace_back("group", 1);
  for (const char* name : kPermutations) attention.attributes.emplace_back(name, iota(0, 4));
  ops.add({.name = kAttentionGradient,
           .signature = "T:float32, T, T, T?, bool?, uint32?, T -> T, T, T",
           .attributes = attention.attributes,
           .shapes = attention_gradient_shapes,
           .flops = [](const Inference& c) { return 2.5 * attention_flops(c); }});
  ops.add(std::move(attention));
  define_backward_ops(ops);
  define_fused_chain(ops);
  define_integer_ops(ops);
  define_separable(ops);
  define_stored_ops(ops);
}

std::optional<simd::Activation> as_activation(const Node& node) {
  using enum simd::Function;
  using simd::Activation;
  static const std::map<std::string_view, simd::Function> plain = {{"Abs", kAbs},
                                                                   {"Cos", kCos},
                                                                   {"Log", kLog},
                                                                   {"Sin", kSin},
                                                                   {"Erf", kErf},
                                                                   {"Exp", kExp},
                                                                   {"HardSwish", kHardSwish},
                                                                   {"Neg", kNeg},
                                                                   {"Reciprocal", kReciprocal},
                                                                   {"Sigmoid", kSigmoid},
                                                                   {"Sqrt", kSqrt},
                                                                   {"Tanh", kTanh},
                                                                   {"Acos", kAcos},
                                                                   {"Acosh", kAcosh},
                                                                   {"Asin", kAsin},
                                                                   {"Asinh", kAsinh},
                                                                   {"Atan", kAtan},
                                                                   {"Atanh", kAtanh},
                                                                   {"Ceil", kCeil},
                                                                   {"Cosh", kCosh},
                                                                   {"Expm1", kExpm1},
                                                                   {"Floor", kFloor},
                                                                   {"Log1p", kLog1p},
                                                                   {"Round", kRound},
                                                                   {"Sinh", kSinh},
                                                                   {"Tan", kTan}};
  if (node.input(0) == nullptr || node.input(0)->dtype() != DType::kFloat32) return std::nullopt;
  if (const auto it = plain.find(node.op().name); it != plain.end()) return Activation{it->second};
  if (node.is("Relu")) return Activation{kClamp, 0, HUGE_VALF};
  if (node.is("LeakyRelu")) return Activation{kLeakyRelu, node.real("alpha")};
  if (node.is("Swish")) return Activation{kSwish, node.real("alpha")};
  if (node.is("HardSigmoid"))
    return Activation{kHardSigmoid, node.real("alpha"), node.real("beta")};
  if (node.is("Gelu") || node.is(ops::kGeluSlope)) {
    const bool is_exact = node.choice("approximate", {"none", "tanh"}) == 0;
    if (node.is("Gelu")) return Activation{is_exact ? kGelu : kTanhGelu};
    return Activation{is_exact ? kGeluSlope : kTanhGeluSlope};
  }
  if (node.is(ops::kRoundTo)) {
    return Activation{node.dtype("to") == DType::kFloat16 ? kRoundToFloat16 : kRoundToBFloat16};
  }
  if (!node.is("Clip")) return std::nullopt;
  const auto low = node.input(1) != nullptr ? node.input(1)->scalar() : -HUGE_VAL;
  const auto high = node.input(2) != nullptr ? node.input(2)->scalar() : HUGE_VAL;
  if (!low || !high || std::isnan(*low) || std::isnan(*high)) return std::nullopt;
  return Activation{kClamp, static_cast<float>(*low), static_cast<float>(*high)};
}

simd::Activation activation_of(const Node& node, std::string_view attribute) {
  const Floats& numbers = node.floats(attribute);
  if (numbers.empty()) return {};
  return {static_cast<simd::Function>(numbers[0]), numbers[1], numbers[2]};
}

Attribute activation_attribute(const char* name, simd::Activation activation) {
  return {name, Floats{static_cast<float>(activation.function), activation.a, activation.b}};
}

}  // namespace onward::cpu
