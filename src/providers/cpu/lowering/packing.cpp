#include "ops/attention.h"
#include "providers/cpu/compute/conv_weights.h"
#include "providers/cpu/compute/gemm.h"
#include "providers/cpu/compute/winograd.h"
#include "providers/cpu/lowering/lowering.h"
#include "providers/cpu/lowering/weight_pool.h"

namespace onward::cpu {
namespace {

/// A smaller convolution waits for its images, not for its arithmetic.
constexpr int64_t kMinBf16ConvWeights = 8 << 10;

bool is_float32(const Node& node) { return node.input(0)->dtype() == DType::kFloat32; }

bool has_constant_matrix(const Node& node) {
  return is_float32(node) && node.input(1)->constant() != nullptr && node.input(1)->rank() == 2;
}

/// Others are decomposed first.
bool is_plain_gemm(const Node& node) {
  return has_constant_matrix(node) && !node.flag("transA") && node.real("alpha") == 1 &&
         (node.input(2) == nullptr || node.real("beta") == 1);
}

/// Packs each constant once, straight from where the file was mapped.
class Packer {
 public:
  Packer(const simd::Kernels& simd, const Lowering& lowering, Team& team)
      : simd_(simd), lowering_(lowering), team_(team) {}

  Replacement linear(Builder& b, const Node& node) {
    if (!has_constant_matrix(node)) return {};
    const Tensor& weights = *node.input(1)->constant();
    const Shape& shape = weights.shape();
    const bool transposed = node.is("Gemm") && node.flag("transB");
    const float* data = weights.data<float>();
    const MatrixView matrix = transposed ? MatrixView{data, shape[1], shape[0], 1, shape[1]}
                                         : MatrixView{data, shape[0], shape[1], shape[1], 1};
    const Words words = words_for(matrix.rows);
    Value* packed =
        pool_.pack_once<float>(b.graph(), node.input(1), transposed ? -1 : 0,
                               packed_size(simd_, words_in(matrix.rows, words), matrix.columns),
                               [&](float* target) { pack(simd_, matrix, target, team_, words); });
    const Expr y = b.op(kLinear, {node.input(0), packed},
                        {{"weight_shape", Ints{matrix.rows, matrix.columns}},
                         {"bf16", words == Words::kBf16Pairs}});
    return node.input(2) != nullptr ? y + b(node.input(2)) : y;
  }

  Replacement conv(Builder& b, const Node& node) {
    const int64_t rank = node.output()->rank();
    if (!is_float32(node) || rank < 0) return {};
    Value* weights = node.input(1);
    Attributes attributes = node.attributes();
    if (const Tensor* constant = weights->constant()) {
      const ConvWeights layout = layout_for(node, constant->shape());
      attributes.emplace_back("weight_shape", constant->shape());
      attributes.emplace_back("bf16", layout.words == Words::kBf16Pairs);
      attributes.emplace_back("winograd_tile", layout.winograd_tile);
      weights = pool_.pack_once<float>(
          b.graph(), weights, layout.kind(), layout.size(),
          [&](float* target) { layout.pack(constant->data<float>(), target, team_); });
    }
    const Expr x = b(node.input(0)).transpose(to_channels_last(rank));
    const Expr y = b.op(kConv, {x, weights, node.input(2)}, std::move(attributes));
    return y.transpose(to_channels_first(rank));
  }

 private:
  /// A product of odd depth, such as that of an image's three colours, stays in float32.
  Words words_for(int64_t depth) const {
    const bool narrows =
        lowering_.precision == Precision::kBFloat16 && simd_.bf16.multiply_panel != nullptr;
    return narrows && depth % 2 == 0 ? Words::kBf16Pairs : Words::kFloat32;
  }

  ConvWeights layout_for(const Node& conv, const Shape& shape) const {
    const int64_t groups = conv.integer("group");
    const Words words =
        product(shape) >= kMinBf16ConvWeights ? words_for(shape[1]) : Words::kFloat32;
    if (lowering_.level == OptimizationLevel::kAll && lowering_.options.allows("winograd") &&
        groups == 1 && Ints(shape.begin() + 2, shape.end()) == Ints{3, 3} &&
        product(conv.ints("strides")) == 1 && product(conv.ints("dilations")) == 1) {
      const auto size = [&](int64_t axis) {
        const Dim dim = conv.output()->dim(axis);
        return dim.is_constant() ? dim.value() : -1;
      };
      const int64_t tile = best_winograd_tile(shape[1], shape[0], size(2), size(3), words);
      if (tile != 0) return {simd_, shape, groups, Words::kFloat32, tile};
    }
    return {simd_, shape, groups, words};
  }

  const simd::Kernels& simd_;
  const Lowering& lowering_;
  Team& team_;
  WeightPool pool_;
};

Replacement lower_pool(Builder& b, const Node& node) {
  const int64_t rank = std::ssize(node.ints("kernel_shape")) + 2;
  require(rank >= 3, "the attribute 'kernel_shape' is required, but missing");
  const Expr x = b(node.input(0)).transpose(to_channels_last(rank));
  Values results = b.node(node.is("MaxPool") ? kMaxPool : kAveragePool, {x}, node.attributes(),
                          node.outputs().size());
  for (Value*& result : results) result = b(result).transpose(to_channels_first(rank));
  return results;
}

Replacement lower_attention(Builder& b, const Node& node) {
  return b.op(kAttention, node.inputs(), node.attributes());
}

}  // namespace

bool needs_lowering(const Node& node) {
  if (node.is("MaxPool") || node.is("AveragePool")) return is_native_number(node.input(0)->dtype());
  if (node.is(ops::kScaledAttention)) return is_float32(node);
  if (node.is("ConvInteger")) return true;
  return node.is("Gemm") && is_plain_gemm(node);
}

Rules packing_rules(const simd::Kernels& simd, const Lowering& lowering, Team& team) {
  const auto packer = std::make_shared<Packer>(simd, lowering, team);
  return {
      {"pack_linear",
       {"MatMul", "Gemm"},
       [packer](Builder& b, const Node& node) { return packer->linear(b, node); }},
      {"pack_conv",
       {"Conv"},
       [packer](Builder& b, const Node& node) { return packer->conv(b, node); }},
      {"lower_pool", {"MaxPool", "AveragePool"}, lower_pool},
      {"lower_attention", {ops::kScaledAttention}, lower_attention},
  };
}

}  // namespace onward::cpu
