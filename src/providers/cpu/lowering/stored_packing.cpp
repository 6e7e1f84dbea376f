#include "providers/cpu/lowering/stored_packing.h"

#include "graph/inference.h"
#include "ops/linear/projection.h"
#include "providers/cpu/lowering/block_packing.h"
#include "providers/cpu/lowering/weight_pool.h"

namespace onward::cpu {
namespace {

Attributes packed_attributes(const PackedMatrix& m, bool rounds_input) {
  const Attribute shape = {"weight_shape", Ints{m.depth, m.columns}};
  if (m.blocks) return block_attributes(*m.blocks, rounds_input);
  return {
      shape, {"weight_type", static_cast<int64_t>(m.type)}, {"bf16", m.words != Words::kFloat32}};
}

class StoredPacker {
 public:
  StoredPacker(const simd::Kernels& simd, const Lowering& lowering, Team& team)
      : simd_(simd), lowering_(lowering), team_(team) {}

  Replacement lower(Builder& b, const Node& node) {
    const ops::Projection projection = ops::Projection::of(node);
    Value* choices = node.input(ops::kProjectChoices);
    const bool is_dense = node.is(ops::kProject) && choices == nullptr;
    const auto& [matrix, packed] = pack_once(b.graph(), projection, is_dense);
    Attributes attributes = packed_attributes(matrix, projection.rounds_input);
    if (node.is(ops::kLookUp)) return b.op(kPackedLookUp, {node.input(0), packed}, attributes);
    if (is_dense)
      return b.op(matrix.blocks ? kBlockLinear : kLinear, {node.input(0), packed}, attributes);
    attributes.emplace_back("experts", projection.experts);
    return b.op(kExpertLinear, {node.input(0), choices, packed}, attributes);
  }

 private:
  struct Packed {
    PackedMatrix matrix;
    Value* words;
  };

  PackedMatrix layout_for(const ops::StoredMatrix& stored, int64_t experts, Words words) const {
    PackedMatrix matrix = {&simd_, stored.depth(), stored.rows() / experts};
    if (stored.has_blocks()) {
      const bool is_narrow = stored.coding != ops::StoredMatrix::Coding::kIntegers;
      matrix.blocks.emplace(
          simd_,
          simd::BlockFormat{stored.code_bits(), stored.code_block(), stored.has_zeros(), is_narrow},
          matrix.depth, matrix.columns);
    } else if (words == Words::kFloat32) {
      matrix.type = float_type_of(stored.narrowest_type());
    } else {
      matrix.words = words;
    }
    return matrix;
  }

  const Packed& pack_once(Graph& graph, const ops::Projection& projection, bool is_dense) {
    const ops::StoredMatrix stored = projection.matrix();
    const bool has_pairs = is_dense && !stored.has_blocks() && stored.depth() % 2 == 0 &&
                           multiplies_in_bf16(simd_, lowering_);
    const auto key = std::pair(
        projection.tensors,
        Ints{stored.is_transposed, stored.bits, has_pairs, stored.block_size, projection.experts});
    if (const auto found = packed_.find(key); found != packed_.end()) return found->second;

    const PackedMatrix matrix =
        layout_for(stored, projection.experts, has_pairs ? Words::kBf16Pairs : Words::kFloat32);
    const Tensor words = pool_.allocate(matrix.blocks ? DType::kInt32 : DType::kFloat32,
                                        projection.experts * matrix.size());
    for (int64_t i = 0; i < projection.experts; ++i) {
      matrix.pack(stored, i * matrix.columns, words.data<float>() + i * matrix.size(), team_,
                  [&](size_t bytes) {
                    if (lowering_.options.report_packed) lowering_.options.report_packed(bytes);
                  });
    }
    Value* constant = graph.add_constant(words, projection.tensors[0]->name);
    return packed_.emplace(key, Packed{matrix, constant}).first->second;
  }

  const simd::Kernels& simd_;
  const Lowering& lowering_;
  Team& team_;
  WeightPool pool_;
  std::map<std::pair<Values, Ints>, Packed> packed_;
};

}  // namespace

void define_stored_ops(OpRegistry& ops) {
  const Attributes attributes = {"weight_shape",  "weight_type",       "bf16",
                                 "bits",          "block_size",        "has_zeros",
                                 "narrow_scales", {"rounds_input", 0}, "experts"};
  ops.add({.name = kExpertLinear,
           .signature = "float32, int64, any -> float32",
           .attributes = attributes,
           .shapes = ops::projection_shapes,
           .flops = [](const Inference& c) {
             return 2 * static_cast<double>(product(*c.out().shape).value() *
                                            c.node.ints("weight_shape")[0]);
           }});
  ops.add({.name = kPackedLookUp,
           .signature = "int64, any -> float32",
           .attributes = attributes,
           .shapes = ops::look_up_shapes});
}

Rules stored_packing_rules(const simd::Kernels& simd, const Lowering& lowering, Team& team) {
  const auto packer = std::make_shared<StoredPacker>(simd, lowering, team);
  return {{"pack_stored", {ops::kProject, ops::kLookUp}, [packer](Builder& b, const Node& node) {
             return packer->lower(b, node);
           }}};
}

PackedMatrix packed_matrix_of(const simd::Kernels& simd, const Node& node) {
  const Ints& shape = node.ints("weight_shape");
  if (node.has("bits"))
    return {
        .simd = &simd, .depth = shape[0], .columns = shape[1], .blocks = block_layout(simd, node)};
  return {&simd, shape[0], shape[1], weight_type_of(node)};
}

}  // namespace onward::cpu
