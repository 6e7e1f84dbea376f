// Elementwise nodes, alone or as a FusedChain, and Range.

#include "ops/registry.h"
#include "providers/gpu/kernels/elementwise/chain_kernel.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// `inputs` has the node's input for each of the fused chain's.
Launch evaluate(Setup& s, const Gpu& gpu, const FusedChain& fused_chain, const Ints& inputs) {
  std::vector<Shaped> operands;
  for (const int64_t i : inputs) operands.push_back(shaped_input(s, i));
  for (size_t i = 0; i < s.input_count(); ++i) {
    if (s.size(i) == s.out_size()) s.allow_in_place(i);
  }
  return evaluate_chain(gpu, s.node, fused_chain, operands, {output(s)}, s.out_shape());
}

std::function<Launch(Setup&)> prepare_fused_chain(const Node& node, const Gpu& gpu) {
  if (node.is(kFusedChain)) {
    return [gpu,
            fused_chain = FusedChain{node.string("statements"), node.flag("may_fail")}](Setup& s) {
      return evaluate(s, gpu, fused_chain, iota(0, static_cast<int64_t>(s.input_count())));
    };
  }
  Chain chain = {{&node}, {}};
  Ints inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (std::ranges::count(chain.inputs, node.input(i)) > 0) continue;
    chain.inputs.push_back(node.input(i));
    inputs.push_back(static_cast<int64_t>(i));
  }
  return [gpu, inputs, fused_chain = fused_chain_of(chain, standard_ops())](Setup& s) {
    return evaluate(s, gpu, fused_chain, inputs);
  };
}

Launch range(Setup& s, const Gpu& gpu) {
  const bool is_precise = gpu.abilities.has_float64;
  const DType dtype = !is_float(s.dtype()) ? DType::kUInt64
                      : is_precise         ? DType::kFloat64
                                           : DType::kFloat32;
  return gpu.task("range")
      .writes("y", output(s))
      .number("start", s.contents(0).cast(dtype))
      .number("delta", s.contents(2).cast(dtype))
      .for_each(s.out_size(), "set_y(i, start + i * delta);");
}

}  // namespace

void add_elementwise(KernelTable& table) {
  const auto factory = [gpu = table.gpu()](const Node& node) {
    return Kernel{prepare_fused_chain(node, gpu)};
  };
  table.add_factory({}, KernelTable::Work::kComputes, factory, is_expressible);
  table.add_factory(kFusedChain, KernelTable::Work::kComputes, factory);
  table.add("Range", KernelTable::Work::kComputes, range);
}

}  // namespace onward::gpu
