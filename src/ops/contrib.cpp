// Operators that onnxruntime's optimizers write. Each is a fusion of standard ones, so each is a
// macro, and Onward's own rules fuse the parts again.

#include "ops/convolution/convolution.h"
#include "ops/families.h"
#include "ops/linear/matmul.h"
#include "ops/training/training.h"

namespace onward::ops {
namespace {

Expr plus(Expr x, Value* optional) { return optional != nullptr ? x + x.builder()(optional) : x; }

/// The node's attributes, but for those about its activation.
Attributes without_activation(const Node& node) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [](const Attribute& a) { return a.name.starts_with("activation"); });
  return attributes;
}

/// FusedConv lists the activation's attributes in order, and FusedGemm names each.
Expr activate(Expr x, const Node& node) {
  if (!node.has("activation")) return x;
  const Floats& parameters = node.floats("activation_params");
  const std::string& name = node.string("activation");
  node.choice("activation", {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish",
                             "Clip", "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"});
  if (name == "Clip") {
    require(parameters.size() >= 2, "Clip needs two 'activation_params'");
    return x.builder().op(name, {x, x.like(parameters[0]), x.like(parameters[1])});
  }
  Attributes attributes = x.builder().graph().ops()->get(name).attributes;
  for (size_t i = 0; i < attributes.size(); ++i) {
    const std::string named = "activation_" + attributes[i].name;
    if (node.has(named)) attributes[i].content = node.real(named);
    if (i < parameters.size()) attributes[i].content = parameters[i];
  }
  return x.then(name, std::move(attributes));
}

Values fused_conv(Builder& b, const Node& node) {
  const Expr y =
      b.op("Conv", {node.input(0), node.input(1), node.input(2)}, without_activation(node));
  return {activate(plus(y, node.input(3)), node)};
}

Values fused_gemm(Builder& b, const Node& node) {
  return {activate(b.op("Gemm", node.inputs(), without_activation(node)), node)};
}

Values fused_matmul(Builder& b, const Node& node) {
  const auto operand = [&](size_t i, const char* batch_flag, const char* flag) {
    Expr x = b(node.input(i));
    if (node.flag(batch_flag)) {  // The first axis is really the last but one.
      Ints permutation = iota(0, std::ssize(x->shape()));
      require(permutation.size() >= 3, "'{}' needs three axes or more", batch_flag);
      std::rotate(permutation.begin(), permutation.begin() + 1, permutation.end() - 1);
      x = x.transpose(permutation);
    }
    return node.flag(flag) ? x.transpose(swap_last_axes(std::ssize(x->shape()))) : x;
  };
  const Expr left = operand(0, "transBatchA", "transA");
  const Expr y = left.with("MatMul", operand(1, "transBatchB", "transB"));
  return {node.real("alpha") == 1 ? y : y * node.real("alpha")};
}

/// The mean and the inverse deviation from `axis` on, which a norm may be asked for. One that does
/// not centre its input takes the mean to be 0. If nothing reads them, they are never computed.
Values norm_statistics(Expr x, int64_t axis, double epsilon, bool centres) {
  x = x.cast(DType::kFloat32);
  const Expr mean = reduce_from_axis(x, "ReduceMean", axis);
  const Expr centred = centres ? x - mean : x;
  const Expr variance = reduce_from_axis(centred * centred, "ReduceMean", axis);
  return {centres ? mean : filled(x.builder(), DType::kFloat32, 0, {mean.dims()}),
          (variance + epsilon).then("Sqrt").then("Reciprocal")};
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

/// Rounds as quantization would. Within the codes' range the gradient passes straight through.
Values fake_quant(Builder& b, const Node& node) {
  const Expr x = b(node.input(0));
  const Expr scale = b.op(kStopGradient, {node.input(1)});
  const Expr zero = b.op(kStopGradient, {node.input(2)});
  const Expr fixed = x.then(kStopGradient);
  const Expr code = (fixed / scale).then("Round") + zero;
  const auto bound = [&](const char* name) {
    return x.like(static_cast<double>(node.integer(name)));
  };
  const Expr kept = b.op("Clip", {code, bound("quant_min"), bound("quant_max")});
  const Expr is_within = kept.with("Equal", code);
  return {(kept - zero) * scale + b.where(is_within, x - fixed, x.like(0)), is_within};
}

Values scaled_sum(Builder& b, const Node& node) {
  const auto term = [&](size_t i) { return b(node.input(i)) * node.real(text("scale_{}", i)); };
  const Expr two = term(0) + term(1);
  return {node.input(2) != nullptr ? two + term(2) : two};
}

void define_gelus(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* signature, const char* approximation) {
    add_macro(ops, name, signature, {}, [approximation](Builder& b, const Node& node) -> Values {
      return {plus(b(node.input(0)), node.input(1)).then("Gelu", {{"approximate", approximation}})};
    });
  };
  add("com.microsoft.Gelu", "T:float -> T", "none");
  add("com.microsoft.BiasGelu", "T:float, T -> T", "none");
  add("com.microsoft.FastGelu", "T:float, T? -> T", "tanh");
  add_macro(ops, "com.microsoft.QuickGelu", "T:float -> T", {{"alpha", 1.702F}},
            [](Builder& b, const Node& node) -> Values {
              return {b.op("Swish", node.inputs(), {{"alpha", node.real("alpha")}})};
            });
  add_macro(ops, "com.microsoft.BiasSplitGelu", "T:float, T -> T", {},
            [](Builder& b, const Node& node) -> Values {
              const Expr sum = plus(b(node.input(0)), node.input(1));
              const Values halves = b.node("Split", {sum}, {{"axis", -1}, {"num_outputs", 2}}, 2);
              return {b(halves[0]) * b(halves[1]).then("Gelu")};
            });
}

}  // namespace

void define_contrib(OpRegistry& ops) {
  define_gelus(ops);
  Attributes conv = convolution_attributes();
  conv.insert(conv.end(), {"activation", "activation_params"});
  add_macro(ops, "com.microsoft.FusedConv", "T:float, T, T?, T? -> T", conv, fused_conv);
  add_macro(ops, "com.microsoft.FusedGemm", "T:float, T, T? -> T",
            {"alpha", "beta", "transA", "transB", "activation", "activation_alpha",
             "activation_beta", "activation_gamma"},
            fused_gemm);
  add_macro(ops, "com.microsoft.FusedMatMul", "T:float, T -> T",
            {{"alpha", 1.0F}, {"transA", 0}, {"transB", 0}, {"transBatchA", 0}, {"transBatchB", 0}},
            fused_matmul);
  add_macro(ops, "com.microsoft.FakeQuant", "T:float, T, T -> T, bool",
            {{"quant_min", 0}, {"quant_max", 255}}, fake_quant);
  add_macro(ops, "com.microsoft.ScaledSum", "T:float, T, T? -> T",
            {"scale_0", "scale_1", {"scale_2", 1.0F}}, scaled_sum);
  const Attribute epsilon = {"epsilon", 1e-12F};
  add_macro(ops, "com.microsoft.SkipLayerNormalization",
            "T:float, T, T, T?, T? -> T, float32, float32, T", {epsilon}, skip_norm);
  add_macro(ops, "com.microsoft.SkipSimplifiedLayerNormalization",
            "T:float, T, T, T? -> T, float32, float32, T", {epsilon}, skip_norm);
  add_macro(ops, "com.microsoft.EmbedLayerNormalization",
            "index, index?, T:float, T, T?, T, T, index?, index? -> T, int32, T",
            {epsilon, "mask_index_type"}, embed_norm);
  // onnxruntime puts this one in the default domain.
  add_macro(ops, "SimplifiedLayerNormalization", "float, V:float -> V, float32",
            {{"axis", -1}, {"epsilon", 1e-5F}, "stash_type"}, simplified_norm);
}

}  // namespace onward::ops
