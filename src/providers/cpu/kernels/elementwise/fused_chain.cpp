#include "providers/cpu/kernels/table.h"
#include "providers/cpu/lowering/fused_chain_op.h"

namespace onward::cpu {
namespace {

Launch formula(Setup& s, const Simd& simd) {
  const Shape result = s.out_shape();
  std::vector<Formula::Input> inputs;
  for (size_t i = 0; i < s.input_count(); ++i) {
    inputs.push_back({s.shape(i), size_of(s.dtype(i))});
    if (inputs[i].shape == result && s.dtype(i) == s.out_dtype()) s.allow_in_place(i);
  }
  return [formula = Formula(simd, terms_of(s.node), inputs, result)](const Call& call) {
    std::array<const std::byte*, Formula::kMaxInputs> data;
    for (size_t i = 0; i < data.size(); ++i) data[i] = call.in(i);
    formula.run(call.team(), data.data(), call.out());
  };
}

}  // namespace

void add_formula(KernelTable& table) { table.add(kFormula, any_type, formula); }

}  // namespace onward::cpu
