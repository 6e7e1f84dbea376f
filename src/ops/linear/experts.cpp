#include "ops/linear/experts.h"

#include <bit>

#include "ops/families.h"
#include "ops/linear/projection.h"

namespace onward::ops {
namespace {

using Activation = Mixture::Activation;
using Fusion = Mixture::Fusion;

/// Returns the gates and the factors that they multiply, which may be null.
std::pair<Expr, Value*> gates_and_factors(Fusion fusion, Expr first, Value* third) {
  if (fusion == Fusion::kNone) return {first, third};
  Builder& b = first.builder();
  if (fusion == Fusion::kHalves) {
    const Values halves = b.node("Split", {first}, {{"axis", 2}, {"num_outputs", 2}}, 2);
    return {b(halves[0]), halves[1]};
  }
  const auto every_other = [&](int64_t start) {
    return b.op("Slice", {first, b.ints({start}), b.ints({INT64_MAX}), b.ints({2}), b.ints({2})});
  };
  return {every_other(0), every_other(1)};
}

Expr activate_expert(const Mixture& m, Expr gate, Value* factor) {
  Builder& b = gate.builder();
  if (m.activation == Activation::kSwiGlu) {
    require(factor != nullptr, "'swiglu' needs 'swiglu_fusion', or the weights of a third layer");
    if (m.limit) {
      gate = b.op("Clip", {gate, nullptr, gate.like(*m.limit)});
      factor = b.op("Clip", {factor, gate.like(-*m.limit), gate.like(*m.limit)});
    }
    return gate.then("Swish", {{"alpha", m.alpha}}) *
           (m.beta != 0 ? b(factor) + m.beta : b(factor));
  }
  if (m.activation == Activation::kRelu) gate = gate.then("Relu");
  if (m.activation == Activation::kSilu) gate = gate.then("Swish");
  if (m.activation == Activation::kGelu || m.activation == Activation::kGeGlu)
    gate = gate.then("Gelu", {{"approximate", "tanh"}});
  return factor != nullptr ? gate * b(factor) : gate;
}

Mixture mixture_of(const Node& node) {
  refuse(node.flag("use_sparse_mixer"), "'use_sparse_mixer'");
  refuse(node.flag("swiglu_limit_after_activation"), "'swiglu_limit_after_activation'");
  const auto activation = static_cast<Activation>(
      node.choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu", "geglu"}));
  const int64_t fusion = activation >= Activation::kSwiGlu ? node.integer("swiglu_fusion") : 0;
  require(fusion >= 0 && fusion <= 2, "expected 'swiglu_fusion' to be 0, 1 or 2, got {}", fusion);
  require(node.integer("k") > 0, "expected 'k' to be above 0, got {}", node.integer("k"));
  return {node.integer("k"),
          node.flag("normalize_routing_weights"),
          activation,
          static_cast<Fusion>(fusion),
          node.real("activation_alpha"),
          node.real("activation_beta"),
          node.has("swiglu_limit") ? std::optional(node.real("swiglu_limit")) : std::nullopt};
}

/// Returns the constant that a value is, or that it is cast from without loss.
const Tensor* stored_constant(const Value* value) {
  const Node* cast = value->produced_by("Cast");
  return (cast != nullptr && value->dtype() == DType::kFloat32 ? cast->input(0) : value)
      ->constant();
}

/// Views the matrices of all experts as one.
Value* with_experts_joined(Builder& b, const Tensor& stack) {
  const Shape& shape = stack.shape();
  return b.constant(stack.reshaped({shape[0] * shape[1], product(shape, 2)}));
}

void mixture_shapes(Inference& c) {
  const bool is_quantized = c.node.is(kQuantizedMoE);
  require(c.rank(0) == 2 || c.rank(0) == 3, "expected an input of rank 2 or 3, got shape {}",
          c.shape(0));
  c.require_rank(1, 2, "the router's logits");
  for (size_t i = 2, step = is_quantized ? 3 : 2; i < 2 + 3 * step; i += step) {
    if (!c.has(i)) continue;
    c.require_rank(i, 3, "the experts' weights");
    const Dims& weights = c.shape(i);
    c.require_shape(i, {c.shape(1)[1], weights[1], weights[2]}, "the experts' weights");
    if (c.has(i + step - 1))
      c.require_shape(i + step - 1, {weights[0], weights[1]}, "the experts' biases");
  }
  same_shape(c);
}

Values decompose_mixture(Builder& b, const Node& node, ApplyExperts experts) {
  const Expr x = b(node.input(0));
  const Expr given = b(node.input(1)).cast(DType::kFloat32);
  // The reshape refuses logits for another number of experts.
  const Expr logits = given.reshape_to(b.concat({given.dim(0), b(node.input(2)).dim(0)}));
  return {mixture_of(node).apply(x.cast(DType::kFloat32), logits, experts).cast(x->dtype())};
}

Values decompose_moe(Builder& b, const Node& node) {
  return decompose_mixture(b, node, [&](ExpertLayer layer, Expr x, Expr choices) -> Value* {
    const size_t i = 2 + 2 * static_cast<size_t>(layer);
    if (node.input(i) == nullptr) return nullptr;
    if (const Tensor* stack = stored_constant(node.input(i));
        stack != nullptr && stack->rank() == 3 && stack->size() > 0) {
      const Projection p = {.tensors = {with_experts_joined(b, *stack)},
                            .experts = stack->shape()[0]};
      return with_expert_bias(p.apply(x, choices), node.input(i + 1), choices);
    }
    const Expr chosen = gather(b(node.input(i)), choices).cast(DType::kFloat32);
    return with_expert_bias(chosen.with("MatMul", x.unsqueeze({3})).squeeze({3}), node.input(i + 1),
                            choices);
  });
}

Projection quantized_experts(Builder& b, const Node& node, size_t layer) {
  const auto constant = [&](size_t i) -> const Tensor& {
    require(node.input(i) != nullptr, "expected the experts' weights to have scales");
    refuse(stored_constant(node.input(i)) == nullptr, "quantized experts that are not constants");
    return *stored_constant(node.input(i));
  };
  const std::string own_bits = text("fc{}_expert_weight_bits", layer + 1);
  const int64_t bits = node.integer(node.has(own_bits) ? own_bits : "expert_weight_bits");
  refuse(bits != 2 && bits != 4 && bits != 8, text("experts of {} bits", bits));
  const Tensor& codes = constant(2 + 3 * layer);
  const Tensor& scales = constant(3 + 3 * layer);
  require(codes.rank() == 3 && codes.size() > 0, "expected the experts' weights to be matrices");
  const int64_t depth = codes.shape()[2] * 8 / bits;
  const int64_t blocks = scales.rank() == 3 ? std::max<int64_t>(scales.shape()[2], 1) : 1;
  const int64_t size = blocks == 1               ? 0
                       : node.flag("block_size") ? node.integer("block_size")
                                                 : depth / blocks;
  require(size == 0 || (size >= 16 && size <= depth && std::has_single_bit<uint64_t>(size)),
          "expected 'block_size' to be a power of two from 16 to {}, got {}", depth, size);
  Shape wanted = {codes.shape()[0], codes.shape()[1]};
  if (scales.rank() == 3) wanted.push_back(size > 0 ? ceil_div(depth, size) : 1);
  require(scales.shape() == wanted, "expected the scales to have shape {}, got {}", wanted,
          scales.shape());
  Projection p = {.tensors = {with_experts_joined(b, codes), with_experts_joined(b, scales)},
                  .coding = StoredMatrix::Coding::kIntegers,
                  .bits = static_cast<int>(bits),
                  .block_size = size,
                  .rounds_input = node.integer("accuracy_level") == 4,
                  .experts = codes.shape()[0]};
  if (node.input(11 + layer) != nullptr) {
    p.tensors.push_back(
        with_experts_joined(b, unpacked_zero_points(constant(11 + layer), wanted, p.bits)));
  }
  return p;
}

Values decompose_quantized_moe(Builder& b, const Node& node) {
  refuse(node.string("quant_type") != "int", text("experts in {}", node.string("quant_type")));
  refuse(node.integer("weights_prepacked") == 1, "weights in a layout of onnxruntime's kernels");
  refuse(node.input(14) != nullptr, "the input router_weights");
  return decompose_mixture(b, node, [&](ExpertLayer layer, Expr x, Expr choices) -> Value* {
    const auto i = static_cast<size_t>(layer);
    if (node.input(2 + 3 * i) == nullptr) return nullptr;
    return with_expert_bias(quantized_experts(b, node, i).apply(x, choices), node.input(4 + 3 * i),
                            choices);
  });
}

}  // namespace

Expr with_expert_bias(Expr y, Value* bias, Expr choices) {
  return bias != nullptr ? y + gather(y.builder()(bias).cast(DType::kFloat32), choices) : y;
}

Expr Mixture::apply(Expr x, Expr logits, ApplyExperts experts) const {
  Builder& b = x.builder();
  const Values best =
      b.node("TopK", {normalizes ? logits : logits.then("Softmax"), b.ints({k})}, {}, 2);
  const Expr weights = normalizes ? b(best[0]).then("Softmax") : b(best[0]);
  const Expr choices = b(best[1]);
  const Expr rows = x.reshape_to(b.concat({logits.dim(0), b.ints({1}), x.dim(-1)}));
  const auto [gates, factors] =
      gates_and_factors(fusion, b(experts(ExpertLayer::kFirst, rows, choices)),
                        experts(ExpertLayer::kThird, rows, choices));
  const Expr y = b(experts(ExpertLayer::kSecond, activate_expert(*this, gates, factors), choices));
  return (y * weights.unsqueeze({2})).reduce("ReduceSum", {1}, false).reshape_to(x.dims());
}

void define_experts(OpRegistry& ops) {
  Attributes attributes = {{"k", 1},
                           {"normalize_routing_weights", 0},
                           {"use_sparse_mixer", 0},
                           {"activation_type", "relu"},
                           {"activation_alpha", 1.0F},
                           {"activation_beta", 0.0F},
                           {"swiglu_fusion", 0},
                           "swiglu_limit",
                           {"swiglu_limit_after_activation", 0}};
  ops.add({.name = kMoE,
           .signature = "T:float, T, T, T?, T, T?, T?, T? -> T",
           .attributes = attributes,
           .shapes = mixture_shapes,
           .decompose = decompose_moe});
  attributes.insert(attributes.end(), {{"expert_weight_bits", 4},
                                       "fc1_expert_weight_bits",
                                       "fc2_expert_weight_bits",
                                       "fc3_expert_weight_bits",
                                       {"block_size", 0},
                                       {"quant_type", "int"},
                                       {"weights_prepacked", -1},
                                       {"accuracy_level", 0}});
  ops.add({.name = kQuantizedMoE,
           .signature = "T:float, T, uint8, float?, T?, uint8, float?, T?, uint8?, float?, T?, "
                        "uint8?, uint8?, uint8?, any?... -> T",
           .attributes = attributes,
           .shapes = mixture_shapes,
           .decompose = decompose_quantized_moe});
}

}  // namespace onward::ops
