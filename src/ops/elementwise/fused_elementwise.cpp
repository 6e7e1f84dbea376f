// Operators that stand for a few elementwise ones: onnxruntime's variants of Gelu, gated linear
// units, and the scalings that ONNX dropped after opset 9. Each is a macro.

#include "ops/families.h"

namespace onward::ops {
namespace {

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

void define_gated_units(OpRegistry& ops) {
  const auto add_gated = [&](const char* name, const char* gate, Attribute attribute) {
    add_macro(ops, name, "T:float, T -> T", {std::move(attribute)},
              [gate](Builder& b, const Node& node) -> Values {
                return {b.op(gate, {node.input(0)}, node.attributes()) * b(node.input(1))};
              });
  };
  add_gated("GeGLU", "Gelu", {"approximate", "none"});
  add_gated("SwiGLU", "Swish", {"alpha", 1.0F});
}

void define_scalings(OpRegistry& ops) {
  const auto add_unary = [&](const char* name, Attributes attributes,
                             Expr (*apply)(Expr, const Node&)) {
    add_macro(ops, name, "T:float -> T", std::move(attributes),
              [apply](Builder& b, const Node& node) -> Values {
                return {apply(b(node.input(0)), node)};
              });
  };
  add_unary("Affine", {{"alpha", 1.0F}, {"beta", 0.0F}},
            [](Expr x, const Node& node) { return x * node.real("alpha") + node.real("beta"); });
  add_unary("ParametricSoftplus", {"alpha", "beta"}, [](Expr x, const Node& node) {
    return (x * node.real("beta")).then("Softplus") * node.real("alpha");
  });
  add_unary("Scale", {{"scale", 1.0F}},
            [](Expr x, const Node& node) { return x * node.real("scale"); });
  add_unary("ScaledTanh", {"alpha", "beta"}, [](Expr x, const Node& node) {
    return (x * node.real("beta")).then("Tanh") * node.real("alpha");
  });
}

}  // namespace

void define_fused_elementwise(OpRegistry& ops) {
  define_gelus(ops);
  define_gated_units(ops);
  define_scalings(ops);
  add_macro(ops, "com.microsoft.ScaledSum", "T:float, T, T? -> T",
            {"scale_0", "scale_1", {"scale_2", 1.0F}}, scaled_sum);
  add_macro(ops, "com.microsoft.GatedAdd", "T:float, T, T -> T", {},
            [](Builder& b, const Node& node) -> Values {
              return {b(node.input(0)) + b(node.input(1)) * b(node.input(2))};
            });
}

}  // namespace onward::ops
