// onnxruntime's operators that take codes and give floats, or that fuse a quantized product with
// its neighbours. Each is a macro.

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

Values quantized_embed_norm(Builder& b, const Node& node) {
  // Inputs 2 to 6 have their scales six inputs later, and their zero points eleven later.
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

}  // namespace

void define_fused_quantized(OpRegistry& ops) {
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
            {{"epsilon", 1e-12F}}, quantized_embed_norm);
}

}  // namespace onward::ops
