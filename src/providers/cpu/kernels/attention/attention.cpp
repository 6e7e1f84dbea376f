#include "ops/attention/attention.h"

#include "providers/common/folded_transposes.h"
#include "providers/cpu/compute/attention/attention_gradient.h"
#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

HeadStrides head_strides(const Shape& shape, const Ints& permutation) {
  const Ints strides = permute(broadcast_strides(shape, 4), permutation);
  return {strides[0], strides[1], strides[2], strides[3]};
}

/// `result` is the shape of Y after any Transpose that the node has absorbed.
AttentionShape shape_of(const Setup& s, const Shape& result) {
  const auto permutation = [&](size_t i) { return s.node.ints(kPermutations[i]); };
  const auto operand = [&](size_t i) { return permute(s.shape(i), permutation(i)); };
  const auto strides = [&](size_t i) {
    return s.has(i) ? head_strides(s.shape(i), i < 3 ? permutation(i) : iota(0, 4)) : HeadStrides();
  };
  const Ints from_output = inverse_permutation(permutation(3));
  const Shape y = permute(result, from_output);
  const Shape q = operand(0);
  Shape k = operand(1);
  int64_t keys = operand(2)[2];
  if (s.node.is(kAttention) && s.has(kKeyCountInput)) {
    k[2] = std::min(k[2], s.ints(kKeyCountInput)[0]);
    keys = std::min(keys, s.ints(kKeyCountInput + 1)[0]);
  }
  // A bias may broadcast a single key, even one that is the first of a longer cache.
  HeadStrides k_strides = strides(1);
  if (k[2] == 1) k_strides.row = 0;
  k[1] *= s.node.integer("group");
  Dims scores = broadcast({q[0], q[1], q[2], 1}, Dims{k[0], k[1], 1, k[2]});
  if (s.has(3)) scores = broadcast(scores, to_dims(s.shape(3)));
  return {.batch = y[0],
          .heads = y[1],
          .queries = y[2],
          .keys = keys,
          .depth = q[3],
          .value_depth = y[3],
          .q = strides(0),
          .k = k_strides,
          .v = strides(2),
          .bias = strides(3),
          .kept = strides(4),
          .y = head_strides(result, from_output),
          .scale = s.node.real("scale"),
          .zeroes_nan = s.node.flag("zero_nan_rows"),
          .dropout = s.node.real("dropout"),
          .draws = head_strides(to_ints(scores).value(), iota(0, 4)),
          .group = s.node.integer("group")};
}

AttentionOperands operands_of(const Call& call) {
  return {call.in<float>(0),
          call.in<float>(1),
          call.in<float>(2),
          call.in<float>(3),
          call.in<uint8_t>(4),
          call.out<float>(),
          call.in<uint32_t>(ops::kAttentionKeyInput)};
}

Launch attention(Setup& s, const Simd& simd) {
  const Attention attention(simd, shape_of(s, s.out_shape()), s.threads());
  return [attention, scratch = s.reserve(attention.scratch_bytes())](const Call& call) {
    attention.run(call.team(), operands_of(call), call.scratch(scratch));
  };
}

Launch attention_gradient(Setup& s, const Simd& simd) {
  const auto strides = [&](size_t i) {
    return head_strides(s.out_shape(i), s.node.ints(kPermutations[i]));
  };
  const AttentionGradientShape shape = {shape_of(s, s.shape(ops::kAttentionDyInput)), strides(0),
                                        strides(1), strides(2)};
  if (shape.queries != permute(s.shape(0), s.node.ints(kPermutations[0]))[2] ||
      shape.keys != permute(s.shape(1), s.node.ints(kPermutations[1]))[2]) {
    fail(ErrorCode::kNotImplemented, "the bias has more queries or keys than the scores");
  }
  const AttentionGradient gradient(simd, shape, s.threads());
  return [gradient, scratch = s.reserve(gradient.scratch_bytes())](const Call& call) {
    gradient.run(call.team(),
                 {operands_of(call), call.in<float>(ops::kAttentionDyInput), call.out<float>(0),
                  call.out<float>(1), call.out<float>(2)},
                 call.scratch<float>(scratch));
  };
}

}  // namespace

void add_attention(KernelTable& table) {
  table.add(kAttention, any_type, attention);
  table.add(kAttentionGradient, any_type, attention_gradient);
}

}  // namespace onward::cpu
