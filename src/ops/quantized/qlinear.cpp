// The quantized operators of the com.microsoft domain, all of them macros.

#include "ops/attention/multi_head_attention.h"
#include "ops/families.h"
#include "ops/quantized/quantization.h"

namespace onward::ops {
namespace {

using enum DType;

/// `operands` are MatMulInteger's inputs. The bias may be null.
Expr scaled_product(Builder& b, const Values& operands, Value* a_scale, Value* b_scale,
                    Value* bias) {
  const Expr sums = b.op("MatMulInteger", operands).cast(kFloat32);
  const Expr y = sums * (b(a_scale).cast(kFloat32) * b(b_scale).cast(kFloat32));
  return (bias != nullptr ? y + b(bias).cast(kFloat32) : y).cast(b_scale->dtype());
}

Values dynamic_matmul(Builder& b, const Node& node) {
  const Values a = b.node("DynamicQuantizeLinear", {node.input(0)}, {}, 3);
  return {scaled_product(b, {a[0], node.input(1), a[2], node.input(3)}, a[1], node.input(2),
                         node.input(4))};
}

Values matmul_to_float(Builder& b, const Node& node) {
  return {scaled_product(b, {node.input(0), node.input(1), node.input(4), node.input(5)},
                         node.input(2), node.input(3), node.input(6))};
}

Values attention(Builder& b, const Node& node) {
  const Values operands = {with_rank(b(node.input(0)), 3), with_rank(b(node.input(1)), 2),
                           node.input(6), node.input(7)};
  const Expr qkv =
      scaled_product(b, operands, b(node.input(3)).reshape({}), node.input(4), node.input(2));
  return attend_projected(b, node, qkv, node.input(5), node.input(8), nullptr);
}

Values gemm(Builder& b, const Node& node) {
  const auto operand = [&](size_t i, const char* flag) {
    return with_rank(b(node.input(i)), 2).transpose(node.flag(flag) ? Ints{1, 0} : Ints{0, 1});
  };
  Expr sums = b.op("MatMulInteger",
                   {operand(0, "transA"), operand(3, "transB"), node.input(2), node.input(5)});
  if (node.input(6) != nullptr) sums = sums + b(node.input(6));
  const Expr scale = b(node.input(1)).reshape({}) * node.real("alpha") * b(node.input(4));
  require((node.input(7) == nullptr) == (node.input(8) == nullptr),
          "expected both the output's scale and its zero point, or neither");
  if (node.input(7) == nullptr) return {sums.cast(kFloat32) * scale};
  return {rounded_to_codes(sums.cast(kFloat32) * (scale / b(node.input(7)).reshape({})),
                           node.input(8))};
}

Values embed_norm(Builder& b, const Node& node) {
  // Inputs 2 to 6 have their scales six places on, and their zero points eleven.
  const auto real = [&](size_t i, Value* indices) {
    const Expr table = b(node.input(i));
    return dequantized(indices != nullptr ? gather(table, indices) : table, node.input(i + 6),
                       node.input(i + 11));
  };
  const Expr ids = with_rank(b(node.input(0)), 2);
  Expr sum = real(2, ids) + real(3, positions(ids.dim(1)));
  if (node.input(1) != nullptr) {
    require(node.input(4) != nullptr, "segment ids need a segment embedding");
    sum = sum + real(4, node.input(1));
  }
  const Expr y = b.op("LayerNormalization", {sum, real(5, nullptr), real(6, nullptr)},
                      {{"epsilon", node.real("epsilon")}});
  if (node.input(7) == nullptr) return {y, filled(b, kInt32, 0, {ids.dim(0)})};
  const Expr kept = b(node.input(7)).with("Equal", b.scalar(kInt32, 1));
  return {y, kept.cast(kInt32).reduce("ReduceSum", {1}, false)};
}

// The QLinear family follows each tensor of codes with its scale and its zero point.

Expr real_input(Builder& b, const Node& node, size_t i) {
  return dequantized(b(node.input(i)), node.input(i + 1), node.input(i + 2));
}

Values coded_output(Expr y, const Node& node, size_t scale) {
  return {quantized(y, node.input(scale), node.input(scale + 1), node.output()->dtype())};
}

Attributes without_layout(const Node& node) {
  Attributes attributes = node.attributes();
  std::erase_if(attributes, [](const Attribute& a) { return a.name == "channels_last"; });
  return attributes;
}

/// Applies `op`, which wants channels first, to `x`, which is laid out as the node says.
/// `same_rank` is a value that has as many axes as `x`.
Expr in_layout_of(const Node& node, Expr x, const Value* same_rank, FunctionRef<Expr(Expr)> op) {
  if (!node.flag("channels_last")) return op(x);
  const int64_t rank = std::ssize(same_rank->shape());
  require(rank >= 3, "'channels_last' needs an input with three axes or more");
  Ints permutation = iota(-1, rank - 1);
  permutation[0] = 0;
  permutation[1] = rank - 1;
  return op(x.transpose(permutation)).transpose(inverse_permutation(permutation));
}

Values conv(Builder& b, const Node& node) {
  return {in_layout_of(node, b(node.input(0)), node.input(3), [&](Expr x) {
    Values inputs = node.inputs();
    inputs[0] = x;
    return b.op("QLinearConv", inputs, without_layout(node));
  })};
}

Values concat(Builder& b, const Node& node) {
  const size_t count = node.inputs().size();
  require(count % 3 == 2, "expected codes, a scale and a zero point for each part, got {} inputs",
          count);
  Values parts;
  parts.reserve(count / 3);
  for (size_t i = 2; i < count; i += 3) parts.push_back(real_input(b, node, i));
  return coded_output(b.concat(parts, node.integer("axis")), node, 0);
}

Expr softmax(Expr x, const Node& node) {
  const Attributes axis = {{"axis", node.integer("axis")}};
  if (node.integer("opset") >= 13) return x.then("Softmax", axis);
  return x.then("Flatten", axis).then("Softmax").reshape_to(x.dims());
}

void add_unary(OpRegistry& ops, const char* name, Attributes attributes,
               std::function<Expr(Expr, const Node&)> apply) {
  add_macro(ops, name, "T:int, float32, T?, float32, T? -> T", std::move(attributes),
            [apply = std::move(apply)](Builder& b, const Node& node) {
              return coded_output(apply(real_input(b, node, 0), node), node, 3);
            });
}

void add_pool(OpRegistry& ops, const char* name, const char* op) {
  Attributes attributes = ops.get(op).attributes;
  attributes.emplace_back("channels_last", 0);
  add_unary(ops, name, std::move(attributes), [op](Expr x, const Node& node) {
    return in_layout_of(node, x, x,
                        [&](Expr image) { return image.then(op, without_layout(node)); });
  });
}

void add_binary(OpRegistry& ops, const char* name, const char* op) {
  add_macro(
      ops, name, "T:int, float32, T?, T, float32, T?, float32, T? -> T", {},
      [op](Builder& b, const Node& node) {
        return coded_output(b.op(op, {real_input(b, node, 0), real_input(b, node, 3)}), node, 6);
      });
}

void define_qlinear_family(OpRegistry& ops) {
  add_binary(ops, "com.microsoft.QLinearAdd", "Add");
  add_binary(ops, "com.microsoft.QLinearMul", "Mul");
  add_pool(ops, "com.microsoft.QLinearAveragePool", "AveragePool");
  add_pool(ops, "com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool");
  add_unary(ops, "com.microsoft.QLinearSigmoid", {},
            [](Expr x, const Node&) { return x.then("Sigmoid"); });
  add_unary(ops, "com.microsoft.QLinearLeakyRelu", {"alpha"},
            [](Expr x, const Node& node) { return x.then("LeakyRelu", node.attributes()); });
  add_unary(ops, "com.microsoft.QLinearSoftmax", {{"axis", -1}, "opset"}, softmax);
  add_unary(ops, "com.microsoft.QLinearReduceMean", {"axes", {"keepdims", 1}},
            [](Expr x, const Node& node) {
              Builder& b = x.builder();
              return b.op("ReduceMean", {x, b.ints(node.ints("axes"))},
                          {{"keepdims", node.integer("keepdims")}});
            });
  add_macro(ops, "com.microsoft.QLinearConcat", "float32, T:int, any... -> T", {"axis"}, concat);
  add_macro(ops, "com.microsoft.QLinearWhere",
            "bool, T:int, float32, T, T, float32, T, float32, T -> T", {},
            [](Builder& b, const Node& node) {
              const Values inputs = {node.input(0), real_input(b, node, 1), real_input(b, node, 4)};
              return coded_output(b.op("Where", inputs), node, 7);
            });
  OpDef either_layout = ops.get("QLinearConv");
  either_layout.name = "com.microsoft.QLinearConv";
  either_layout.attributes.emplace_back("channels_last", 0);
  either_layout.traits = kMacro;
  either_layout.shapes = {};
  either_layout.decompose = conv;
  ops.add(std::move(either_layout));
}

}  // namespace

void define_contrib_quantization(OpRegistry& ops) {
  const auto add_alias = [&](const char* name, const char* signature, const char* op) {
    add_macro(ops, name, signature, {"axis"}, [op](Builder& b, const Node& node) -> Values {
      return {b.op(op, node.inputs(), node.attributes())};
    });
  };
  add_alias("com.microsoft.QuantizeLinear", "T:float, T, int? -> *", "QuantizeLinear");
  add_alias("com.microsoft.DequantizeLinear", "T:int, S:float, T? -> S", "DequantizeLinear");
  add_macro(ops, "com.microsoft.DynamicQuantizeMatMul",
            "float32, W:int, float32, W?, float32? -> float32", {}, dynamic_matmul);
  add_macro(ops, "com.microsoft.MatMulIntegerToFloat", "A:int, B:int, T:float, T, A?, B?, T? -> T",
            {}, matmul_to_float);
  add_macro(ops, "com.microsoft.QAttention",
            "A:int, W:int, T:float, T, T, int32?, A?, W?, T? -> T, T",
            projected_attention_attributes(), attention);
  add_macro(ops, "com.microsoft.QGemm",
            "A:int, float32, A, B:int, float32, B, int32?, float32?, int? -> *",
            {{"alpha", 1.0F}, {"transA", 0}, {"transB", 0}}, gemm);
  add_macro(ops, "com.microsoft.QEmbedLayerNormalization",
            "int32, int32?, Q:int, Q, Q?, Q, Q, int32?, float32, float32, float32?, float32, "
            "float32, Q, Q, Q?, Q, Q -> float32, int32",
            {{"epsilon", 1e-12F}}, embed_norm);
  define_qlinear_family(ops);
}

}  // namespace onward::ops
