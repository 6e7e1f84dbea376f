#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/fused_chain_op.h"

namespace onward::cpu {
namespace {

Launch fused_chain(Setup& s, const Simd& simd) {
  const Shape result = s.out_shape();
  std::vector<FusedChain::Input> inputs;
  for (size_t i = 0; i < s.input_count(); ++i) {
    inputs.push_back({s.shape(i), size_of(s.dtype(i))});
    if (inputs[i].shape == result && s.dtype(i) == s.out_dtype()) s.allow_in_place(i);
  }
  return [fused_chain = FusedChain(simd, terms_of(s.node), inputs, result)](const Call& call) {
    std::array<const std::byte*, FusedChain::kMaxInputs> data;
    for (size_t i = 0; i < data.size(); ++i) data[i] = call.in(i);
    fused_chain.run(call.team(), data.data(), call.out());
  };
}

}  // namespace

void add_fused_chain(KernelTable& table) { table.add(kFusedChain, any_type, fused_chain); }

}  // namespace onward::cpu
