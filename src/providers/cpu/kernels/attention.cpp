#include "providers/cpu/compute/attention.h"

#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {
namespace {

HeadStrides head_strides(const Shape& shape, const Ints& permutation) {
  const Ints strides = permute(broadcast_strides(shape, 4), permutation);
  return {strides[0], strides[1], strides[2], strides[3]};
}

Launch attention(Setup& s, const Simd& simd) {
  const auto permutation = [&](size_t i) { return s.node.ints(kAttentionPermutations[i]); };
  const auto strides = [&](size_t i) {
    return s.has(i) ? head_strides(s.shape(i), i < 3 ? permutation(i) : iota(0, 4)) : HeadStrides();
  };
  const Ints from_output = inverse_permutation(permutation(3));
  const Shape result = permute(s.out_shape(), from_output);
  const AttentionShape shape = {.batch = result[0],
                                .heads = result[1],
                                .queries = result[2],
                                .keys = permute(s.shape(2), permutation(2))[2],
                                .depth = permute(s.shape(0), permutation(0))[3],
                                .value_depth = result[3],
                                .q = strides(0),
                                .k = strides(1),
                                .v = strides(2),
                                .bias = strides(3),
                                .kept = strides(4),
                                .y = head_strides(s.out_shape(), from_output),
                                .scale = s.node.real("scale"),
                                .zeroes_nan = s.node.flag("zero_nan_rows")};
  const Attention attention(simd, shape, s.threads());
  return [attention, scratch = s.reserve(attention.scratch_bytes())](const Call& call) {
    attention.run(call.team(),
                  {call.in<float>(0), call.in<float>(1), call.in<float>(2), call.in<float>(3),
                   call.in<uint8_t>(4), call.out<float>()},
                  call.scratch(scratch));
  };
}

}  // namespace

void add_attention(KernelTable& table) { table.add(kAttention, any_type, attention); }

}  // namespace onward::cpu
