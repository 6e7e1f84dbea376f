// Lowering matrix products.

#include "base/system/thread_pool.h"
#include "ops/linear/projection.h"
#include "ops/quantized/block_quantization.h"
#include "providers/common/folded_transposes.h"
#include "providers/gpu/lowering/lowering.h"

namespace onward::gpu {
namespace {

/// The experts' weights become dense tensors, in the narrowest type that holds them.
Replacement lower_experts(Builder& b, const Node& node) {
  constexpr int64_t kRowsAtOnce = 256;
  const ops::StoredMatrix stored = ops::Projection::of(node).matrix();
  const int64_t rows = stored.rows();
  const int64_t depth = stored.depth();
  const int64_t blocks = ceil_div(depth, stored.code_block());
  std::vector<Tensor> dense;
  if (stored.has_blocks()) {
    dense.emplace_back(DType::kUInt8,
                       Shape{rows, blocks * stored.code_block() * stored.code_bits() / 8});
    while (dense.size() < (stored.has_zeros() ? 3 : 2))
      dense.emplace_back(DType::kFloat32, Shape{rows, blocks});
  } else {
    dense.emplace_back(stored.narrowest_type(), Shape{rows, depth});
  }
  Team(default_thread_count()).for_each(ceil_div(rows, kRowsAtOnce), [&](int64_t i, int) {
    const int64_t begin = i * kRowsAtOnce;
    const int64_t end = std::min(begin + kRowsAtOnce, rows);
    const auto fill = [&](size_t which, const auto& numbers) {
      const Tensor& all = dense[which];
      all.part(begin * all.shape()[1], {std::ssize(numbers)})
          .copy_from(Tensor::of(numbers).cast(all.dtype()));
    };
    if (!stored.has_blocks()) {
      std::vector<float> numbers((end - begin) * depth);
      stored.read_floats(begin, end, numbers.data());
      return fill(0, numbers);
    }
    const ops::BlockRows some = stored.read_blocks(begin, end);
    fill(0, some.codes);
    fill(1, some.scales);
    if (stored.has_zeros()) fill(2, some.zeros);
  });
  stored.release(0, rows);
  Values inputs = {node.input(0), node.input(ops::kProjectChoices)};
  for (Tensor& tensor : dense) inputs.push_back(b.constant(std::move(tensor)));
  return b.op(kExperts, inputs,
              {{"weight_shape", node.ints("weight_shape")},
               {"bits", stored.has_blocks() ? stored.code_bits() : 0},
               {"block_size", stored.code_block()}});
}

/// Returns what makes a code of this type a signed one.
int shift_of(const Value& codes) { return codes.dtype() == DType::kUInt8 ? 128 : 0; }

/// The library multiplies signed codes, and knows no zero points. Those are made up for by
/// sum((a - x)(w - y)) = sum(a w) - x (sum(w) - k y) - y sum(a).
Replacement lower_byte_product(Builder& b, const Node& node) {
  const Tensor* weights = node.input(1)->constant();
  const auto lacks_rank = [](const Value* x) { return x != nullptr && x->rank() < 0; };
  if (weights == nullptr || weights->rank() != 2 || weights->size() == 0 ||
      node.input(0)->rank() < 2 || std::ranges::any_of(node.inputs(), lacks_rank))
    return {};
  const int64_t k = weights->shape()[0];
  const int64_t n = weights->shape()[1];
  if (k % 4 != 0 || n % 4 != 0) return {};

  const Tensor rows(DType::kInt8, {n, k});
  std::vector<int32_t> sums(n);
  for (int64_t i = 0; i < k * n; ++i) {
    const auto code = static_cast<int8_t>(weights->data<uint8_t>()[i] - shift_of(*node.input(1)));
    rows.data<int8_t>()[i % n * k + i / n] = code;
    sums[i % n] += code;
  }
  const auto zero_point = [&](size_t i) {
    Value* given = node.input(i + 2);
    const Expr zero = given != nullptr ? b(given).cast(DType::kInt32) : b.scalar(DType::kInt32, 0);
    return (i == 0 && zero->rank() == 1 ? zero.unsqueeze({1}) : zero) - shift_of(*node.input(i));
  };
  const Expr codes = b(node.input(0));
  const Expr a = (codes.cast(DType::kInt32) - shift_of(*node.input(0))).cast(DType::kInt8);
  Expr y = b.op(kByteProduct, {shift_of(*node.input(0)) != 0 ? a : codes, b.constant(rows)},
                {{kPermutations[1], Ints{1, 0}}});
  y = y - zero_point(0) * (b.constant(Tensor::of(sums)) - zero_point(1) * static_cast<double>(k));
  const bool is_centred = node.input(3) != nullptr
                              ? is_filled_with(*node.input(3), shift_of(*node.input(1)))
                              : shift_of(*node.input(1)) == 0;
  return is_centred ? y : y - zero_point(1) * a.cast(DType::kInt32).reduce("ReduceSum", {-1});
}

/// Returns the product that makes a value for the node alone, if it can take more of an epilogue.
const Node* open_product(const Value* value, const Node& reader) {
  const Node* product = value->produced_by(kProduct);
  const bool is_open = product != nullptr && product->provider == reader.provider &&
                       has_one_reader(*value) && is_fusable_float(*value) &&
                       !product->flag("activation") && product->input(1)->rank() >= 2;
  return is_open ? product : nullptr;
}

Replacement fuse_product_bias(Builder& b, const Node& add) {
  for (const size_t i : {0, 1}) {
    const Node* product = open_product(add.input(i), add);
    Value* bias = add.input(1 - i);
    if (product != nullptr && product->input(2) == nullptr && bias->rank() == 1 &&
        bias->dim(0).is_constant() && bias->dim(0) == product->output()->dim(-1))
      return b.op(kProduct, {product->input(0), product->input(1), bias}, product->attributes());
  }
  return {};
}

Replacement fuse_product_activation(Builder& b, const Node& node) {
  const Node* product = open_product(node.input(0), node);
  if (product == nullptr || (node.is("Gelu") && node.string("approximate") != "tanh")) return {};
  Attributes attributes = product->attributes();
  attributes.emplace_back("activation",
                          node.is("Relu") ? Activation::kRelu : Activation::kTanhGelu);
  return b.op(kProduct, product->inputs(), std::move(attributes));
}

/// Returns the MatMulNBits that makes a value for the chain alone, if it suits a gated product.
const Node* gate_of(const Value& value, const Node& chain) {
  const Node* product = value.produced_by(ops::kMatMulNBits);
  if (product == nullptr || product->provider != chain.provider || !has_one_reader(value) ||
      value.rank() < 1 || size_of(value.dtype()) != 2 || value.dtype() != chain.output()->dtype())
    return nullptr;
  // The shapes of constants have been checked already.
  const Value* zeros = product->input(ops::kNBitsZeros);
  const bool suits =
      product->input(ops::kNBitsBias) == nullptr &&
      product->input(ops::kNBitsCodes)->constant() != nullptr &&
      product->input(ops::kNBitsScales)->constant() != nullptr &&
      (zeros == nullptr || (zeros->constant() != nullptr && zeros->dtype() == DType::kUInt8));
  return suits ? product : nullptr;
}

Replacement fuse_gated_product(Builder& b, const Node& chain) {
  if (chain.inputs().size() != 2 || chain.flag("may_fail")) return {};
  const Node* first = gate_of(*chain.input(0), chain);
  const Node* other = gate_of(*chain.input(1), chain);
  if (first == nullptr || other == nullptr || first->input(0) != other->input(0) ||
      first->attributes() != other->attributes() ||
      (first->input(ops::kNBitsZeros) == nullptr) != (other->input(ops::kNBitsZeros) == nullptr))
    return {};
  Values inputs = {first->input(0)};
  for (const Node* product : {first, other}) {
    for (size_t i = ops::kNBitsCodes; i <= ops::kNBitsZeros; ++i)
      inputs.push_back(product->input(i));
  }
  Attributes attributes = first->attributes();
  attributes.emplace_back("statements", chain.string("statements"));
  return b.op(kGatedProduct, inputs, std::move(attributes));
}

}  // namespace

Rules gated_product_rules() { return {{"gpu_gated_product", {kFusedChain}, fuse_gated_product}}; }

Rules product_rules(bool rounds_to_bf16) {
  const auto product = [=](Builder& b, const Node& node) -> Replacement {
    return b.op(kProduct, node.inputs(), {{"bf16", rounds_to_bf16}});
  };
  return {{"gpu_product", {"MatMul"}, product}, {"gpu_experts", {ops::kProject}, lower_experts}};
}

Rules byte_product_rules() { return {{"gpu_byte_product", {"MatMulInteger"}, lower_byte_product}}; }

Rules product_epilogue_rules() {
  return {{"gpu_epilogue", {"Add"}, fuse_product_bias},
          {"gpu_epilogue", {"Relu", "Gelu"}, fuse_product_activation}};
}

}  // namespace onward::gpu
