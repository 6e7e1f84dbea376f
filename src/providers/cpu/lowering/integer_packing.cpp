// From MatMulInteger and ConvInteger to private operators.

#include "ops/quantized/quantization.h"
#include "providers/cpu/compute/quantized/integer_gemm.h"
#include "providers/cpu/compute/quantized/integer_winograd.h"
#include "providers/cpu/lowering/integer_ops.h"
#include "providers/cpu/lowering/lowering.h"
#include "providers/cpu/lowering/weight_pool.h"

namespace onward::cpu {
namespace {

bool is_absent_or_single(const Value* value) {
  return value == nullptr || (value->rank() <= 1 && ops::has_one_element(*value));
}

/// Packs each constant once, straight from where the file was mapped.
class IntegerPacker {
 public:
  IntegerPacker(const simd::Kernels& simd, Team& team, bool allows_winograd)
      : simd_(simd), team_(team), allows_winograd_(allows_winograd) {}

  Replacement linear(Builder& b, const Node& node) {
    const Tensor* weights = node.input(1)->constant();
    Value* zero = node.input(3);
    if (weights == nullptr || weights->rank() != 2 || !is_absent_or_single(node.input(2)) ||
        (zero != nullptr && zero->rank() != 0 && zero->rank() != 1)) {
      return {};
    }
    const Shape& shape = weights->shape();
    Attributes attributes = {{"weight_shape", shape}, {"weight_dtype", weights->dtype()}};
    Value* packed =
        pack_once(b, node, {simd_, weights->dtype(), 1, 1, shape[0], shape[1]}, attributes);
    return b.op(kIntegerLinear, {node.input(0), packed, nullptr, nullptr, node.input(2), zero},
                std::move(attributes));
  }

  Replacement conv(Builder& b, const Node& node) {
    const int64_t rank = node.output()->rank();
    if (rank < 0) return ops::convolve_codes_as(DType::kFloat64, b, node).cast(DType::kInt32);
    Value* weights = node.input(1);
    Attributes attributes = node.attributes();
    attributes.emplace_back("weight_dtype", weights->dtype());
    if (const Tensor* constant = weights->constant()) {
      attributes.emplace_back("weight_shape", constant->shape());
      weights = allows_winograd_ ? pack_for_winograd(b, node) : nullptr;
      if (weights != nullptr) {
        attributes.emplace_back("winograd_tile", 4);
      } else {
        weights = pack_once(b, node,
                            CodeMatrices::of_filters(simd_, constant->dtype(), constant->shape(),
                                                     node.integer("group")),
                            attributes);
      }
    }
    const Expr x = b(node.input(0)).transpose(to_channels_last(rank));
    const Expr y = b.op(kIntegerConv, {x, weights, nullptr, nullptr, node.input(2), node.input(3)},
                        std::move(attributes));
    return y.transpose(to_channels_first(rank));
  }

 private:
  /// Returns null if the method does not suit the node.
  Value* pack_for_winograd(Builder& b, const Node& node) {
    const Tensor& weights = *node.input(1)->constant();
    Broadcast<uint8_t> zeros;
    const Value* zero = node.input(3);
    if (zero != nullptr) {
      const Tensor* known = zero->constant();
      if (known == nullptr || (known->size() != 1 && known->size() != weights.shape()[0]))
        return nullptr;
      zeros = {known->data<uint8_t>(), known->size() == 1 ? 0 : 1};
    }
    if (node.integer("group") != 1 ||
        !IntegerWinograd::suits(simd_, likely_window(node, weights.shape()), weights, zeros))
      return nullptr;
    // The zero points are packed in, so each set of them is a layout. Those of `pack_once` are
    // positive.
    const int64_t layout = zero_sets_.try_emplace(zero, -1 - std::ssize(zero_sets_)).first->second;
    return pool_.pack_once<int32_t>(
        b.graph(), node.input(1), layout, IntegerWinograd::packed_words(simd_, weights.shape()),
        [&](int32_t* target) { IntegerWinograd::pack(simd_, weights, zeros, target, team_); });
  }

  /// Adds the pairing that it chooses to `attributes`.
  Value* pack_once(Builder& b, const Node& node, CodeMatrices layout, Attributes& attributes) {
    const Value* weights = node.input(1);
    const auto* codes = weights->constant()->data<uint8_t>();
    std::vector<uint8_t> matrices;
    if (node.is("ConvInteger"))
      codes = (matrices = layout.matrices_of_filters(codes, team_)).data();
    layout.pairing = layout.best_pairing(codes, team_);
    attributes.emplace_back("pairing", Ints{layout.pairing.span, layout.pairing.remainders});
    return pool_.pack_once<int32_t>(b.graph(), weights, layout.count, layout.size(),
                                    [&](int32_t* target) { layout.pack(codes, target, team_); });
  }

  const simd::Kernels& simd_;
  Team& team_;
  bool allows_winograd_;
  WeightPool pool_;
  std::map<const Value*, int64_t> zero_sets_;
};

}  // namespace

Rules integer_packing_rules(const simd::Kernels& simd, const Lowering& lowering, Team& team) {
  const auto packer = std::make_shared<IntegerPacker>(simd, team, allows_winograd(lowering));
  return {
      {"pack_integer_linear",
       {"MatMulInteger"},
       [packer](Builder& b, const Node& node) { return packer->linear(b, node); }},
      {"pack_integer_conv",
       {"ConvInteger"},
       [packer](Builder& b, const Node& node) { return packer->conv(b, node); }},
  };
}

}  // namespace onward::cpu
