#include "providers/gpu/lowering/private_ops.h"

#include "ops/attention/attention.h"
#include "ops/convolution/backward.h"
#include "ops/convolution/channels_last.h"
#include "ops/families.h"
#include "ops/linear/matmul.h"
#include "ops/linear/projection.h"
#include "ops/normalization/backward.h"
#include "ops/pooling/pooling.h"
#include "ops/quantized/block_quantization.h"
#include "ops/reduction/reductions.h"
#include "providers/common/folded_transposes.h"

namespace onward::gpu {
namespace {

void product_shapes(Inference& c) {
  c.set_shape(ops::matmul_shape(folded_shape(c, 0), folded_shape(c, 1)));
}

Dims attention_result(const Inference& c) {
  const auto operand = [&](size_t i) {
    c.require_rank(i, 4, "Q, K and V");
    return folded_shape(c, i);
  };
  return ops::attention_shape(operand(0), operand(1), operand(2), c.has(3) ? c.shape(3) : Dims());
}

void each_tensor_shapes(Inference& c) {
  const Ints& whole = c.node.ints("whole");
  const size_t results = c.output_count() * whole.size() / c.input_count();
  const size_t first = std::ranges::find(whole, 1) - whole.begin();
  for (size_t i = 0; i < c.output_count(); ++i)
    c.set_shape(c.shape(i / results * whole.size() + first), i);
}

void rotate_and_write_shapes(Inference& c) {
  for (const size_t i : {0, 1}) c.set_shape(c.shape(i), i);
  const Dim tokens = c.shape(4)[0];
  for (const size_t i : {size_t{2}, size_t{3}, size_t{kRotatedQueries}})
    unify(c.shape(i)[0], tokens, "the numbers of tokens");
  if (c.shape(kCosines)[0] != 1) unify(c.shape(kCosines)[0], tokens, "the numbers of tokens");
  c.require_shape(kSines, c.shape(kCosines), "the sines");
  c.set_shape({tokens, c.node.integer("heads"), c.shape(0)[2]}, 2);
}

void residual_norm_shapes(Inference& c) {
  for (size_t i = 0; i < c.output_count(); ++i) c.set_shape(broadcast(c.shape(0), c.shape(3)), i);
}

void keep_boxes_shapes(Inference& c) {
  const Dims& scores = c.shape(1);
  require(!differ(c.shape(0)[0], scores[0]) && !differ(c.shape(0)[1], scores[2]) &&
              !differ(c.shape(0)[2], 4),
          "expected boxes [batch, box, 4] and scores [batch, class, box], got {} and {}",
          c.shape(0), scores);
  const std::optional<Ints> most = c.has(2) ? c.ints(2) : Ints{0};
  require(!most || most->size() == 1, "expected the most boxes of a class to be one number");
  c.set_shape(
      {scores[0], scores[1],
       most ? min(std::clamp<int64_t>(most->at(0), 0, INT32_MAX), scores[2]) : Dim::unknown()});
}

/// Returns a copy of a standard operator under a private name, with more attributes.
OpDef derived(const OpRegistry& ops, const char* name, const char* standard,
              const Attributes& more = {}) {
  OpDef op = ops.get(standard);
  op.name = name;
  op.decompose = nullptr;
  op.attributes.insert(op.attributes.end(), more.begin(), more.end());
  return op;
}

/// The first `images` inputs, and the result, may have their channels last.
OpDef with_layout(const OpRegistry& ops, const char* name, const char* standard, size_t images) {
  OpDef op = derived(ops, name, standard, {{"channels_last", 0}});
  op.traits &= ~unsigned{kAnyRank};
  op.shapes = [images, shapes = op.shapes](Inference& c) {
    if (!c.node.flag("channels_last")) return shapes(c);
    std::vector<Facts> facts(images);
    std::vector<const Facts*> inputs;
    for (size_t i = 0; i < c.input_count(); ++i) {
      if (i < images)
        facts[i] = {c.in(i).type, permute(c.shape(i), ops::to_channels_first(c.rank(i)))};
      inputs.push_back(i < images ? &facts[i] : c.has(i) ? &c.in(i) : nullptr);
    }
    Inference inner(c.node, inputs, {&c.out(), 1});
    shapes(inner);
    c.set_shape(permute(c.out().shape.value(), ops::to_channels_last(c.rank(0))));
  };
  return op;
}

void define_image_ops(OpRegistry& ops) {
  OpDef conv = with_layout(ops, kConv, "Conv", 2);
  conv.signature = "T:float, T, T?, T? -> T";
  conv.attributes.emplace_back("activation", 0);
  conv.shapes = [shapes = conv.shapes](Inference& c) {
    shapes(c);
    if (c.has(3)) c.set_shape(broadcast(c.out().shape.value(), c.shape(3)));
  };
  ops.add(std::move(conv));
  ops.add(with_layout(ops, kConvTranspose, "ConvTranspose", 2));
  ops.add(with_layout(ops, kConvWeightGradient, ops::kConvWeightGradient, 2));
  ops.add(with_layout(ops, kMaxPool, "MaxPool", 1));
  ops.add(with_layout(ops, kAveragePool, "AveragePool", 1));
  ops.add(with_layout(ops, kMaxPoolGradient, ops::kMaxPoolGradient, 3));
  ops.add({.name = kKeepBoxes,
           .signature = "T:float, T, #int64?, float?, float? -> int64",
           .attributes = {{"center_point_box", 0}},
           .shapes = keep_boxes_shapes});
  ops.add({.name = kListBoxes,
           .signature = "int64 -> int64",
           .traits = kDynamic,
           .shapes = [](Inference& c) {
             c.set_shape({Dim::unknown(), 3});
           }});
}

void define_sums(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* standard, const char* signature) {
    OpDef op = derived(ops, name, standard);
    op.signature = signature;
    ops.add(std::move(op));
  };
  add(kReduceSum, "ReduceSum", "float, #int64? -> float32");
  add(kReduceMean, "ReduceMean", "float, #int64? -> float32");
  add(kSumToShape, ops::kSumToShape, "float, #int64 -> float32");
  add(kChannelMoments, ops::kChannelMoments, "float -> float32, float32");
  add(kChannelSums, ops::kChannelSums, "float, float, float32 -> float32, float32");
  ops.add({.name = kSumsOfSquares,
           .signature = "float32... -> float32",
           .shapes = [](Inference& c) { c.set_shape({static_cast<int64_t>(c.input_count())}); }});
}

void define_transformer_ops(OpRegistry& ops) {
  const Attributes permutations(kPermutations.begin(), kPermutations.end());
  OpDef attention = derived(ops, kAttention, ops::kScaledAttention, permutations);
  attention.shapes = [](Inference& c) {
    c.set_shape(permute(attention_result(c), folded_permutation(c.node, kResultPermutation, 4)));
  };
  ops.add(std::move(attention));
  OpDef gradient = derived(ops, kAttentionGradient, ops::kAttentionGradient, permutations);
  gradient.shapes = [](Inference& c) { set_attention_gradient_shapes(c, attention_result(c)); };
  ops.add(std::move(gradient));
  ops.add({.name = kRotateAndWrite,
           .signature = "C:float, C, T:float, T, int64, T, T, T -> C, C, T",
           .attributes = {"heads", "interleaved", "offsets"},
           .shapes = rotate_and_write_shapes});
  ops.add({.name = kResidualNorm,
           .signature = "T:float, T, T?, T -> T, T",
           .attributes = {"centres", "epsilon"},
           .shapes = residual_norm_shapes});
  OpDef gated = derived(ops, kGatedProduct, ops::kMatMulNBits, {"statements"});
  gated.signature = "T:float, uint8, T, uint8?, uint8, T, uint8? -> T";
  gated.shapes = [](Inference& c) {
    Dims shape = c.shape(0);
    unify(shape.back(), c.node.integer("K"), "the input's last size and K");
    shape.back() = c.node.integer("N");
    c.set_shape(shape);
  };
  gated.traits &= ~unsigned{kAnyRank};
  ops.add(std::move(gated));
  ops.add({.name = kExperts,
           .signature = "float32, int64, any, float32?, float32? -> float32",
           .attributes = {"weight_shape", {"bits", 0}, {"block_size", 0}, {"backward", 0}},
           .shapes = ops::projection_shapes});
}

}  // namespace

std::string private_name(const Node& node) { return text("onward.gpu.{}", node.op().short_name()); }

void define_private_ops(OpRegistry& ops) {
  if (ops.find(kFusedChain) != nullptr) return;  // The session has another GPU.
  ops.add({.name = kFusedChain,
           .signature = "any... -> *",
           .attributes = {"statements", "may_fail", "to"},
           .types = [](Inference& c) { c.out().type.dtype = c.node.dtype("to"); },
           .shapes = ops::broadcast_shapes});
  ops.add({.name = kEachTensor,
           .signature = "any... -> float32...",
           .attributes = {"statements", "whole"},
           .shapes = each_tensor_shapes});
  OpDef product = {
      .name = kProduct,
      .signature = "T:number, T, T? -> T",
      .attributes = {kPermutations[0], kPermutations[1], {"bf16", 0}, {"activation", 0}},
      .shapes = product_shapes,
      .flops = folded_product_flops};
  ops.add(product);
  product.name = kByteProduct;
  product.signature = "int8, int8 -> int32";
  ops.add(std::move(product));
  define_image_ops(ops);
  define_sums(ops);
  define_transformer_ops(ops);
}

}  // namespace onward::gpu
