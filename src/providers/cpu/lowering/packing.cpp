#include "ops/attention/attention.h"
#include "ops/decomposition.h"
#include "ops/linear/projection.h"
#include "ops/per_axis.h"
#include "passes/queries.h"
#include "providers/common/folded_transposes.h"
#include "providers/cpu/compute/convolution/conv_weights.h"
#include "providers/cpu/compute/convolution/winograd.h"
#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/lowering/backward.h"
#include "providers/cpu/lowering/block_packing.h"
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

/// Returns the pads of the Conv that does the same as a ConvTranspose without strides, if there is
/// one.
std::optional<Ints> equivalent_pads(const Node& node) {
  const auto weights = node.input(1)->facts.static_shape();
  if (!weights || node.output()->rank() < 0 || !ops::is_everywhere(node, "strides", 1) ||
      node.string("auto_pad") != "NOTSET" || node.has("output_shape")) {
    return std::nullopt;
  }
  const size_t axes = weights->size() - 2;
  const Ints dilations = ops::per_axis(node, "dilations", axes, 1);
  const Ints extra = ops::per_axis(node, "output_padding", axes, 0);
  Ints pads = ops::per_axis(node, "pads", 2 * axes, 0);
  for (size_t i = 0; i < pads.size(); ++i) {
    const size_t axis = i % axes;
    pads[i] = ((*weights)[2 + axis] - 1) * dilations[axis] - pads[i] + (i < axes ? 0 : extra[axis]);
    if (pads[i] < 0 || pads[i] > INT16_MAX) return std::nullopt;
  }
  // Where the output outgrows the input, that Conv would also multiply much padding. A gradient
  // gains more than that from the Conv's kernels; a model's own node may not.
  for (size_t axis = 0; axis < axes && node.input(1)->constant() != nullptr; ++axis) {
    if (pads[axis] + pads[axes + axis] > ((*weights)[2 + axis] - 1) * dilations[axis])
      return std::nullopt;
  }
  return pads;
}

bool is_depthwise_transpose(const Node& node) {
  const auto weights = node.input(1)->facts.static_shape();
  return weights && node.output()->rank() >= 3 && weights->at(0) == node.integer("group") &&
         weights->at(0) > 1 && weights->at(1) == 1;
}

Replacement lower_depthwise_transpose(Builder& b, const Node& node) {
  const int64_t rank = node.output()->rank();
  Attributes attributes = node.attributes();
  attributes.emplace_back("weight_shape", node.input(1)->facts.static_shape().value());
  const Values inputs = {b(node.input(0)).transpose(to_channels_last(rank)),
                         b(node.input(1)).then("Flatten").transpose({1, 0}), node.input(2)};
  return b.op(kDepthwiseTranspose, inputs, std::move(attributes))
      .transpose(to_channels_first(rank));
}

/// Returns how many filters read each channel, if that is a few and each filter reads only one.
int64_t channel_multiplier(const Node& conv, const simd::Kernels& simd) {
  const auto weights = conv.input(1)->facts.static_shape();
  const int64_t groups = conv.integer("group");
  if (!conv.is("Conv") || !weights || weights->at(1) != 1 || groups == 1 ||
      conv.input(0)->rank() < 0 || conv.input(0)->dim(1) != groups)
    return 1;
  const int64_t filters = weights->at(0) / groups;
  return filters > 1 && filters < simd.lanes ? filters : 1;
}

/// Packs each constant once, straight from where the file was mapped. Other weights are left to be
/// packed in each run.
class Packer {
 public:
  Packer(const simd::Kernels& simd, const Lowering& lowering, Team& team)
      : simd_(simd), lowering_(lowering), team_(team) {}

  Replacement linear(Builder& b, const Node& node) {
    if (!is_float32(node) || node.input(1)->rank() != 2) return {};
    const Tensor* weights = node.input(1)->constant();
    if (weights == nullptr) return linear_with_variable(b, node);
    const bool transposed = node.is("Gemm") && node.flag("transB");
    const MatrixView matrix = matrix_of(weights->shape(), transposed).at(weights->data<float>());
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
    if (node.is("ConvTranspose")) {
      if (!equivalent_pads(node)) return lower_depthwise_transpose(b, node);
      attributes = ops::attributes_named(node, {"dilations", "group"});
      attributes.insert(attributes.end(),
                        {{"pads", equivalent_pads(node).value()}, {"transposed", 1}});
    }
    Expr x = b(node.input(0)).transpose(to_channels_last(rank));
    int64_t groups = node.integer("group");
    // With each channel repeated for each of its filters, the convolution is a depthwise one.
    if (const int64_t repeats = channel_multiplier(node, simd_); repeats > 1) {
      groups *= repeats;
      Ints sources = iota(0, groups);
      for (int64_t& source : sources) source /= repeats;
      x = ops::gather(x, b.ints(sources), -1);
      set_attribute(attributes, {"group", groups});
    }
    if (const Tensor* constant = weights->constant()) {
      const ConvWeights layout = layout_for(node, constant->shape(), groups);
      attributes.emplace_back("weight_shape", constant->shape());
      attributes.emplace_back("bf16", layout.words == Words::kBf16Pairs);
      attributes.emplace_back("winograd_tile", layout.winograd_tile);
      weights = pool_.pack_once<float>(
          b.graph(), weights, layout.kind(), layout.size(),
          [&](float* target) { layout.pack(constant->data<float>(), target, team_); });
    } else if (const auto shape = weights->facts.static_shape()) {
      attributes.emplace_back("bf16", layout_for(node, *shape, groups).words == Words::kBf16Pairs);
      attributes.emplace_back("allows_winograd", allows_winograd(lowering_) && groups == 1);
    }
    const Expr y = b.op(kConv, {x, weights, node.input(2)}, std::move(attributes));
    return y.transpose(to_channels_first(rank));
  }

 private:
  Replacement linear_with_variable(Builder& b, const Node& node) const {
    const auto source = [&](size_t i) -> Value* {
      const auto found = foldable_transpose(node, i, [](const Ints& order) {
        return order == Ints{1, 0};
      });
      return found ? found->source : nullptr;
    };
    if (source(0) != nullptr && source(1) == nullptr) {
      return b.op(kTransposedProduct, {source(0), node.input(1)},
                  {{"bf16", multiplies_in_bf16(simd_, lowering_)}});
    }
    const Dim depth = node.input(1)->dim(0);
    return b.op(kLinear, {node.input(0), source(1) != nullptr ? source(1) : node.input(1)},
                {{"transposed", source(1) != nullptr},
                 {"bf16", depth.is_constant() && words_for(depth.value()) == Words::kBf16Pairs}});
  }

  /// A product of odd depth, such as that of an image's three colours, stays in float32.
  Words words_for(int64_t depth) const {
    return multiplies_in_bf16(simd_, lowering_) && depth % 2 == 0 ? Words::kBf16Pairs
                                                                  : Words::kFloat32;
  }

  ConvWeights layout_for(const Node& conv, const Shape& shape, int64_t groups) const {
    ConvWeights layout(simd_, shape, groups, conv.is("ConvTranspose"));
    if (layout.is_depthwise()) return layout;
    if (product(shape) >= kMinBf16ConvWeights) layout.words = words_for(layout.channels);
    if (allows_winograd(lowering_) && conv.input(1)->constant() != nullptr) {
      layout.winograd_tile = best_winograd_tile(likely_window(conv, shape), layout.channels,
                                                layout.filters, layout.words);
      if (layout.winograd_tile != 0) layout.words = Words::kFloat32;
    }
    return layout;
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

Replacement lower_group_norm(Builder& b, const Node& node) {
  Attributes attributes = {{"epsilon", node.real("epsilon")}};
  if (node.is("GroupNormalization"))
    attributes.emplace_back("num_groups", node.integer("num_groups"));
  return b.op(kGroupNorm, node.inputs(), std::move(attributes));
}

Replacement lower_attention(Builder& b, const Node& node) {
  return b.op(kAttention, node.inputs(), node.attributes());
}

}  // namespace

bool multiplies_in_bf16(const simd::Kernels& simd, const Lowering& lowering) {
  return lowering.precision == Precision::kBFloat16 && simd.bf16.multiply_panel != nullptr;
}

bool needs_lowering(const Node& node) {
  if (is_one_of(node, {ops::kProject, ops::kBackProject, ops::kLookUp})) return true;
  if (node.is("MaxPool") || node.is("AveragePool")) return is_native_number(node.input(0)->dtype());
  if (is_one_of(node, {ops::kScaledAttention, "GroupNormalization", "InstanceNormalization"}))
    return is_float32(node);
  if (node.is("ConvTranspose"))
    return is_float32(node) && (equivalent_pads(node) || is_depthwise_transpose(node));
  if (node.is("ConvInteger") || is_lowered_backward(node) || has_packable_blocks(node)) return true;
  return node.is("Gemm") && is_plain_gemm(node);
}

Rules packing_rules(const simd::Kernels& simd, const Lowering& lowering, Team& team) {
  const auto packer = std::make_shared<Packer>(simd, lowering, team);
  Rules rules = {
      {"pack_linear",
       {"MatMul", "Gemm"},
       [packer](Builder& b, const Node& node) { return packer->linear(b, node); }},
      {"pack_conv",
       {"Conv", "ConvTranspose"},
       [packer](Builder& b, const Node& node) { return packer->conv(b, node); }},
      {"lower_pool", {"MaxPool", "AveragePool"}, lower_pool},
      {"lower_group_norm", {"GroupNormalization", "InstanceNormalization"}, lower_group_norm},
      {"lower_attention", {ops::kScaledAttention}, lower_attention},
  };
  std::ranges::copy(backward_rules(multiplies_in_bf16(simd, lowering), allows_winograd(lowering)),
                    std::back_inserter(rules));
  return rules;
}

}  // namespace onward::cpu
