#include "providers/cpu/lowering/block_packing.h"

#include <algorithm>
#include <array>

#include "ops/quantized/block_quantization.h"
#include "providers/cpu/lowering/weight_pool.h"

namespace onward::cpu {
namespace {

constexpr int64_t kInt8Accuracy = 4;

BlockMatrix block_matrix_of(const Node& node) {
  const Value* zeros = node.input(ops::kNBitsZeros);
  return {node.integer("K"),
          node.integer("N"),
          static_cast<int>(node.integer("bits")),
          node.integer("block_size"),
          node.input(ops::kNBitsCodes)->constant()->bytes(),
          node.input(ops::kNBitsScales)->constant()->bytes(),
          zeros != nullptr ? zeros->constant()->bytes() : nullptr,
          zeros != nullptr && zeros->dtype() == DType::kUInt8};
}

class BlockPacker {
 public:
  BlockPacker(const simd::Kernels& simd, Team& team) : simd_(simd), team_(team) {}

  Replacement pack(Builder& b, const Node& node) {
    if (!has_packable_blocks(node)) return {};
    const BlockMatrix matrix = block_matrix_of(node);
    const BlockLayout layout(simd_, matrix.format(), matrix.depth, matrix.columns);
    const Value* scales = node.input(ops::kNBitsScales);
    // Nodes that share their codes need not share the rest.
    const Reading reading = {scales, node.input(ops::kNBitsZeros), matrix.columns,
                             matrix.block_size};
    Value* packed = pool_.pack_once<int32_t>(
        b.graph(), node.input(ops::kNBitsCodes),
        readings_.try_emplace(reading, readings_.size()).first->second, layout.words(),
        [&](int32_t* target) { layout.pack(matrix, target, team_); });
    scales->constant()->release_pages();
    Value* bias = node.input(ops::kNBitsBias);
    return b.op(kBlockLinear,
                {node.input(0), packed, bias != nullptr ? b(bias).reshape({-1}) : bias},
                block_attributes(layout, node.integer("accuracy_level") == kInt8Accuracy));
  }

 private:
  using Reading = std::tuple<const Value*, const Value*, int64_t, int64_t>;

  const simd::Kernels& simd_;
  Team& team_;
  WeightPool pool_;
  std::map<Reading, int64_t> readings_;
};

}  // namespace

bool has_packable_blocks(const Node& node) {
  if (!node.is(ops::kMatMulNBits) || node.input(ops::kNBitsGroups) != nullptr) return false;
  const Value* zeros = node.input(ops::kNBitsZeros);
  const auto is_constant = [](const Value* x, DType dtype) {
    return x->constant() != nullptr && x->dtype() == dtype;
  };
  // A node that the shape function refused, in a branch that may never run, has no rank.
  return node.output()->rank() >= 0 && is_constant(node.input(ops::kNBitsCodes), DType::kUInt8) &&
         is_constant(node.input(ops::kNBitsScales), DType::kFloat32) &&
         (zeros == nullptr || is_constant(zeros, DType::kUInt8) ||
          is_constant(zeros, DType::kFloat32));
}

Rules block_packing_rules(const simd::Kernels& simd, Team& team) {
  const auto packer = std::make_shared<BlockPacker>(simd, team);
  return {{"pack_blocks", {ops::kMatMulNBits}, [packer](Builder& b, const Node& node) {
             return packer->pack(b, node);
           }}};
}

Attributes block_attributes(const BlockLayout& layout, bool rounds_input) {
  return {{"weight_shape", Ints{layout.depth, layout.columns}},
          {"bits", layout.format.bits},
          {"block_size", layout.format.block_size},
          {"has_zeros", layout.format.has_zeros},
          {"narrow_scales", layout.format.is_narrow},
          {"rounds_input", rounds_input}};
}

bool have_same_blocks(const Node& a, const Node& b) {
  constexpr std::array kNumbers = {"bits", "block_size", "has_zeros", "narrow_scales",
                                   "rounds_input"};
  return a.ints("weight_shape") == b.ints("weight_shape") &&
         std::ranges::all_of(kNumbers,
                             [&](const char* name) { return a.integer(name) == b.integer(name); });
}

BlockLayout block_layout(const simd::Kernels& simd, const Node& node) {
  const Ints& shape = node.ints("weight_shape");
  return {simd,
          {static_cast<int>(node.integer("bits")), node.integer("block_size"),
           node.flag("has_zeros"), node.flag("narrow_scales")},
          shape[0],
          shape[1]};
}

}  // namespace onward::cpu
