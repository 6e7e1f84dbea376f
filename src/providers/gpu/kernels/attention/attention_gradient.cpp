// The gradient of attention in 16 bits, on tensor cores.

#include "ops/attention/attention.h"
#include "providers/gpu/kernels/attention/flash_attention.h"
#include "providers/gpu/kernels/attention/scaled_attention.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

Launch attention_gradient(Setup& s, const Gpu& gpu) {
  const ScaledAttention attention(s, s.shape(ops::kAttentionDyInput));
  Task task = attention.start(gpu.task("attention_gradient"), input(s, ops::kAttentionDyInput));
  const std::array names = {"dq", "dk", "dv"};
  for (size_t i = 0; i < names.size(); ++i) {
    with_layout(task.writes(names[i], output(s, i)), s, names[i], s.out_shape(i),
                attention.orders()[i]);
  }
  return flash_attention_gradient(s, with_softmax(std::move(task), attention.sizes()),
                                  attention.sizes());
}

/// Any other runs as the products that it decomposes into.
bool suits_tensor_cores(const Node& node) {
  const auto is_narrow = [&](size_t i) {
    const Value& x = *node.input(i);
    return x.rank() == 4 && x.dim(3).is_constant() && x.dim(3).value() <= kMostFlashGradientDepth;
  };
  return size_of(node.input(0)->dtype()) == 2 && node.outputs().size() == 3 &&
         node.input(4) == nullptr && is_narrow(0) && is_narrow(2);
}

}  // namespace

void add_attention_gradient(KernelTable& table) {
  if (!table.gpu().abilities.has_tensor_cores) return;
  table.add_lowered(ops::kAttentionGradient, KernelTable::Work::kComputes, suits_tensor_cores);
  table.add(kAttentionGradient, KernelTable::Work::kComputes, attention_gradient);
}

}  // namespace onward::gpu
