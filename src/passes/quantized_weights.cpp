// Weights that are stored as codes behind a DequantizeLinear, and meet float activations.

#include <algorithm>
#include <bit>

#include "ops/decomposition.h"
#include "ops/quantized/block_quantization.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace onward {
namespace {

/// A QuantizedMatrix is the right operand of a product, as a DequantizeLinear has it.
struct QuantizedMatrix {
  const Node* node;
  /// This is the axis of the codes that the product sums over.
  int64_t inner_axis;
  int64_t depth;
  int64_t columns;
  int bits;
  /// This is 0 if a whole column shares its scale.
  int64_t block_size;
};

std::optional<QuantizedMatrix> quantized_matrix(const Node& product) {
  if (product.is("Gemm") &&
      (product.flag("transA") || product.real("alpha") != 1 || product.real("beta") != 1))
    return std::nullopt;
  const auto moved = as_transpose(*product.input(1));
  const Node* node = (moved ? moved->source : product.input(1))->produced_by("DequantizeLinear");
  if (node == nullptr || !is_stored_weight(*node) || node->input(0)->rank() != 2 ||
      product.output()->rank() < 0)
    return std::nullopt;
  const Tensor& codes = *node->input(0)->constant();
  const int bits = info(codes.dtype()).bits;
  const bool is_swapped = moved && moved->permutation == Ints{1, 0};
  const int64_t inner = (product.is("Gemm") && product.flag("transB")) != is_swapped ? 1 : 0;
  const bool is_whole = node->input(1)->constant()->size() == 1;
  const int64_t block = is_whole ? 0 : node->integer("block_size");
  const bool is_along_inner = !is_whole && resolve_axis(node->integer("axis"), 2) == inner;
  const bool has_usual_blocks =
      block >= 16 && block <= 256 && std::has_single_bit(static_cast<uint64_t>(block));
  if (!is_integer(codes.dtype()) || bits > 8 ||
      node->output()->dtype() != node->input(1)->dtype() ||
      (block != 0 ? !is_along_inner || !has_usual_blocks : is_along_inner)) {
    return std::nullopt;
  }
  return QuantizedMatrix{node, inner, codes.shape()[inner], codes.shape()[1 - inner], bits, block};
}

/// Packs the `length` codes of each column into `bytes` bytes. Signed codes move up by half their
/// range. `at(column, i)` gives one.
template <class At>
Tensor packed_columns(const QuantizedMatrix& m, int64_t length, int64_t bytes, const At& at) {
  // A block of columns is read from whole cache lines, however the codes lie.
  constexpr int64_t kColumns = 64;
  Tensor packed(DType::kUInt8, {m.columns, bytes});
  auto* target = packed.data<uint8_t>();
  std::fill_n(target, packed.size(), 0);
  const int flip = is_signed_integer(m.node->input(0)->dtype()) ? 1 << (m.bits - 1) : 0;
  const int mask = (1 << m.bits) - 1;
  for (int64_t first = 0; first < m.columns; first += kColumns) {
    for (int64_t i = 0, bit = 0; i < length; ++i, bit += m.bits) {
      for (int64_t column = first, end = std::min(first + kColumns, m.columns); column < end;
           ++column)
        target[column * bytes + bit / 8] |= ((at(column, i) ^ flip) & mask) << bit % 8;
    }
  }
  return packed;
}

Replacement multiply_by_blocks(Builder& b, const Node& product, int64_t accuracy_level) {
  const auto found = quantized_matrix(product);
  if (!found || has_quantized_input(product)) return {};
  const QuantizedMatrix& m = *found;
  int64_t size = m.block_size;
  if (size == 0) size = m.depth % 128 == 0 ? 128 : m.depth % 64 == 0 ? 64 : 32;
  const int64_t blocks = ceil_div(m.depth, size);

  // The scales and zero points have one number for all, one for each column, or one for each block.
  const auto place = [&](const Tensor& numbers) {
    const int64_t across = numbers.size() == 1                      ? 0
                           : m.block_size != 0 && m.inner_axis == 1 ? blocks
                                                                    : 1;
    const int64_t down = m.block_size == 0 ? 0 : m.inner_axis == 1 ? 1 : m.columns;
    return [=](int64_t column, int64_t block) { return column * across + block * down; };
  };
  const Tensor& given = *m.node->input(1)->constant();
  const Tensor wide = given.cast(DType::kFloat32).owned();
  Tensor scales(DType::kFloat32, {m.columns, blocks});
  for (int64_t i = 0; i < scales.size(); ++i)
    scales.data<float>()[i] = wide.data<float>()[place(given)(i / blocks, i % blocks)];

  // Without zero points MatMulNBits takes the middle code, which is where a signed zero moves.
  const Tensor& codes = *m.node->input(0)->constant();
  const Value* zero = m.node->input(2);
  const double middle = is_signed_integer(codes.dtype()) ? 0 : 1 << (m.bits - 1);
  Value* zeros = nullptr;
  if (zero != nullptr ? !is_filled_with(*zero, middle) : middle != 0) {
    const uint8_t none = 0;
    const auto* points = zero != nullptr ? zero->constant()->data<uint8_t>() : &none;
    zeros = b.constant(packed_columns(m, blocks, ceil_div(blocks * m.bits, 8),
                                      [&, at = place(given)](int64_t column, int64_t block) {
                                        return points[zero != nullptr ? at(column, block) : 0];
                                      }));
  }
  const Tensor packed =
      packed_columns(m, m.depth, blocks * size * m.bits / 8,
                     [data = codes.data<uint8_t>(), across = m.inner_axis == 1 ? m.depth : 1,
                      down = m.inner_axis == 1 ? 1 : m.columns](int64_t column, int64_t i) {
                       return data[column * across + i * down];
                     });
  codes.release_pages();
  const Expr y =
      b.op(ops::kMatMulNBits,
           {product.input(0), b.constant(packed.reshaped({m.columns, blocks, size * m.bits / 8})),
            b.constant(scales.cast(given.dtype())), zeros},
           {{"K", m.depth},
            {"N", m.columns},
            {"bits", m.bits},
            {"block_size", size},
            {"accuracy_level", accuracy_level}});
  return ops::plus(y, product.input(2));
}

/// Only the rows of a table that are looked up need to be dequantized.
Replacement gather_codes(Builder& b, const Node& gather) {
  const Node* node = gather.input(0)->produced_by("DequantizeLinear");
  if (node == nullptr || !is_stored_weight(*node) || node->input(0)->rank() != 2 ||
      gather.integer("axis") != 0)
    return {};
  const bool is_whole = node->input(1)->constant()->size() == 1;
  const bool is_by_row = !is_whole && resolve_axis(node->integer("axis"), 2) == 0;
  int64_t block = is_whole ? 0 : node->integer("block_size");
  const int64_t width = node->input(0)->dim(1).value();
  if ((is_by_row && block != 0) || width == 0) return {};
  if (is_by_row) block = width;
  Values inputs = node->inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr || (i > 0 && block == 0)) continue;
    inputs[i] = ops::gather(i > 0 && is_by_row ? b(inputs[i]).reshape({-1, 1}) : b(inputs[i]),
                            gather.input(1));
  }
  Attributes attributes = node->attributes();
  set_attribute(attributes, {"axis", -1});
  set_attribute(attributes, {"block_size", block});
  return b.op("DequantizeLinear", inputs, std::move(attributes));
}

/// Other weights are dequantized once, so that a provider can pack them.
Replacement dequantize_weights(Builder& b, const Node& product, const Evaluator& evaluate) {
  const auto moved = as_transpose(*product.input(1));
  const Node* node = (moved ? moved->source : product.input(1))->produced_by("DequantizeLinear");
  if (node == nullptr || !is_stored_weight(*node) || has_quantized_input(product)) return {};
  Values inputs = product.inputs();
  inputs[1] = b.constant(evaluate(*node)[0]);
  if (moved) inputs[1] = b(inputs[1]).transpose(moved->permutation);
  return b.copy(product, inputs).output();
}

/// A recurrent layer's weights have a scale for each row, and get their third axis afterwards.
Replacement dequantize_reshaped(Builder& b, const Node& reshape, const Evaluator& evaluate) {
  const Node* node = reshape.input(0)->produced_by("DequantizeLinear");
  if (node == nullptr || !is_stored_weight(*node)) return {};
  return b.copy(reshape, {b.constant(evaluate(*node)[0]), reshape.input(1)}).output();
}

}  // namespace

bool is_stored_weight(const Node& dequantize) {
  constexpr int64_t kLeastCodes = 64 << 10;
  const auto is_constant = [](const Value* x) { return x == nullptr || x->constant() != nullptr; };
  return std::ranges::all_of(dequantize.inputs(), is_constant) &&
         dequantize.output()->rank() >= 2 && dequantize.input(0)->constant()->size() >= kLeastCodes;
}

bool has_quantized_input(const Node& product) {
  const auto has_bytes = [](const Value* x) {
    const Node* node = x->produced_by("DequantizeLinear");
    return node != nullptr && is_integer(node->input(0)->dtype()) &&
           info(node->input(0)->dtype()).bits == 8 && !node->flag("block_size");
  };
  const auto moved = as_transpose(*product.input(1));
  return !product.is("ConvTranspose") && has_bytes(product.input(0)) &&
         has_bytes(moved ? moved->source : product.input(1));
}

bool lower_quantized_weights(Graph& graph, const RewriteOptions& options, int64_t accuracy_level) {
  const Rules rules = {
      {"multiply_by_blocks",
       {"MatMul", "Gemm"},
       [=](Builder& b, const Node& node) { return multiply_by_blocks(b, node, accuracy_level); }},
      {"gather_codes", {"Gather"}, gather_codes},
      {"dequantize_weights",
       {"MatMul", "Gemm", "Conv", "ConvTranspose"},
       [&](Builder& b, const Node& node) { return dequantize_weights(b, node, options.evaluate); }},
      {"dequantize_reshaped",
       {"Reshape"},
       [&](Builder& b, const Node& node) {
         return dequantize_reshaped(b, node, options.evaluate);
       }},
  };
  bool has_changed = false;
  graph.for_each_graph([&](Graph& each) {
    if (!rewrite(each, rules, options)) return;
    simplify(each, options);
    has_changed = true;
  });
  return has_changed;
}

}  // namespace onward
