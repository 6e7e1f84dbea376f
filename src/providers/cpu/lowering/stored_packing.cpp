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

PackedMatrix layout_of_stored(const simd::Kernels& simd, const ops::StoredMatrix& stored,
                              int64_t experts, Words words) {
  PackedMatrix matrix = {&simd, stored.depth(), stored.rows() / experts};
  if (stored.has_blocks()) {
    const bool is_narrow = stored.coding != ops::StoredMatrix::Coding::kIntegers;
    matrix.blocks.emplace(
        simd,
        simd::BlockFormat{stored.code_bits(), stored.code_block(), stored.has_zeros(), is_narrow},
        matrix.depth, matrix.columns);
  } else if (words == Words::kFloat32) {
    matrix.type = float_type_of(stored.narrowest_type());
  } else {
    matrix.words = words;
  }
  return matrix;
}

Tensor allocate_words(WeightPool& pool, const PackedMatrix& matrix, int64_t count) {
  return pool.allocate(matrix.blocks ? DType::kInt32 : DType::kFloat32, count * matrix.size());
}

/// Its matrices are described by their rows, their depth and the type of their floats, and then by
/// the format of any blocks.
class SharedPacker final : public MatrixPacker {
 public:
  explicit SharedPacker(const simd::Kernels& simd) : simd_(&simd) {}

  static PackedMatrix layout_of(const simd::Kernels& simd, const ops::StoredMatrix& packed) {
    const Ints facts = packed.tensors[1].to_ints();
    PackedMatrix matrix = {&simd, facts[1], facts[0], static_cast<simd::FloatType>(facts[2])};
    if (facts.size() > 3) {
      const simd::BlockFormat format = {static_cast<int>(facts[3]), facts[4], facts[5] != 0,
                                        facts[6] != 0};
      matrix.blocks.emplace(simd, format, matrix.depth, matrix.columns);
    }
    return matrix;
  }

  ops::StoredMatrix pack(const ops::StoredMatrix& stored, Team& team) override {
    const PackedMatrix matrix = layout_of_stored(*simd_, stored, 1, Words::kFloat32);
    const Tensor words = allocate_words(pool_, matrix, 1);
    matrix.pack(stored, 0, words.data<float>(), team, [](size_t) {});
    Ints facts = {matrix.columns, matrix.depth, static_cast<int64_t>(matrix.type)};
    if (matrix.blocks) {
      const auto [bits, block_size, has_zeros, is_narrow] = matrix.blocks->format;
      facts.insert(facts.end(), {bits, block_size, has_zeros ? 1 : 0, is_narrow ? 1 : 0});
    }
    return {{words, Tensor::of(facts)}, ops::StoredMatrix::Coding::kPacked};
  }

  Tensor unpack(const ops::StoredMatrix& packed, Team& team) const override {
    const PackedMatrix m = layout_of(*simd_, packed);
    const Tensor& words = packed.tensors[0];
    const int64_t length = m.blocks ? m.depth * m.blocks->format.bits / 8 : m.depth;
    Tensor rows(m.blocks ? DType::kUInt8 : DType::kFloat32, {m.columns, length});
    team.for_ranges(m.columns, static_cast<double>(2 * length), [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        m.blocks ? m.blocks->read_codes(words.data<int32_t>(), i, rows.bytes() + i * length)
                 : m.read_column(words.data<float>(), i, rows.data<float>() + i * length);
      }
    });
    return rows;
  }

 private:
  const simd::Kernels* simd_;
  WeightPool pool_;
};

class StoredPacker {
 public:
  StoredPacker(const simd::Kernels& simd, const Lowering& lowering, Team& team)
      : simd_(simd), lowering_(lowering), team_(team) {}

  Replacement lower(Builder& b, const Node& node) {
    const ops::Projection projection = ops::Projection::of(node);
    Value* choices = node.input(ops::kProjectChoices);
    const bool is_backward = node.is(ops::kBackProject);
    const bool is_dense = node.is(ops::kProject) && choices == nullptr;
    const auto [matrix, packed] = pack_once(b.graph(), projection, is_dense);
    Attributes attributes = packed_attributes(matrix, projection.rounds_input);
    if (node.is(ops::kLookUp)) return b.op(kPackedLookUp, {node.input(0), packed}, attributes);
    const bool in_bf16 = multiplies_in_bf16(simd_, lowering_);
    const bool lacks_pairs =
        in_bf16 && !matrix.blocks && projection.coding == ops::StoredMatrix::Coding::kPacked;
    if (is_dense && !lacks_pairs)
      return b.op(matrix.blocks ? kBlockLinear : kLinear, {node.input(0), packed}, attributes);
    attributes.insert(attributes.end(),
                      {{"experts", projection.experts}, {"backward", is_backward}});
    if (choices == nullptr) set_attribute(attributes, {"bf16", in_bf16});
    return b.op(choices != nullptr ? kExpertLinear : kRepackedLinear,
                {node.input(0), choices, packed}, attributes);
  }

 private:
  struct Packed {
    PackedMatrix matrix;
    Value* words;
  };

  Packed pack_once(Graph& graph, const ops::Projection& projection, bool is_dense) {
    const ops::StoredMatrix stored = projection.matrix();
    if (stored.coding == ops::StoredMatrix::Coding::kPacked)
      return {SharedPacker::layout_of(simd_, stored), projection.tensors[0]};
    const bool has_pairs = is_dense && !stored.has_blocks() && stored.depth() % 2 == 0 &&
                           multiplies_in_bf16(simd_, lowering_);
    const auto key = std::pair(
        projection.tensors,
        Ints{stored.is_transposed, stored.bits, has_pairs, stored.block_size, projection.experts});
    if (const auto found = packed_.find(key); found != packed_.end()) return found->second;

    const PackedMatrix matrix = layout_of_stored(simd_, stored, projection.experts,
                                                 has_pairs ? Words::kBf16Pairs : Words::kFloat32);
    const Tensor words = allocate_words(pool_, matrix, projection.experts);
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
  const Attributes attributes = {
      "weight_shape",  "weight_type",       "bf16",    "bits",    "block_size", "has_zeros",
      "narrow_scales", {"rounds_input", 0}, "experts", "backward"};
  for (const char* name : {kExpertLinear, kRepackedLinear}) {
    ops.add({.name = name,
             .signature = "float32, int64?, any -> float32",
             .attributes = attributes,
             .shapes = ops::projection_shapes,
             .flops = [](const Inference& c) {
               return 2 * static_cast<double>(product(*c.out().shape).value() *
                                              c.shape(0).back().value());
             }});
  }
  ops.add({.name = kPackedLookUp,
           .signature = "int64, any -> float32",
           .attributes = attributes,
           .shapes = ops::look_up_shapes});
}

Rules stored_packing_rules(const simd::Kernels& simd, const Lowering& lowering, Team& team) {
  const auto packer = std::make_shared<StoredPacker>(simd, lowering, team);
  return {{"pack_stored",
           {ops::kProject, ops::kBackProject, ops::kLookUp},
           [packer](Builder& b, const Node& node) { return packer->lower(b, node); }}};
}

std::unique_ptr<MatrixPacker> make_matrix_packer(const simd::Kernels& simd) {
  return std::make_unique<SharedPacker>(simd);
}

PackedMatrix packed_matrix_of(const simd::Kernels& simd, const Node& node) {
  const Ints& shape = node.ints("weight_shape");
  if (node.has("bits"))
    return {
        .simd = &simd, .depth = shape[0], .columns = shape[1], .blocks = block_layout(simd, node)};
  return {&simd, shape[0], shape[1], weight_type_of(node)};
}

}  // namespace onward::cpu
