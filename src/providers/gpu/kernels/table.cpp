#include "providers/gpu/kernels/table.h"

#include <algorithm>

namespace onward::gpu {

KernelTable::KernelTable(const Gpu& gpu) : gpu_(gpu) {
  for (const auto add_family : {add_attention,
                                add_attention_gradient,
                                add_paged_attention,
                                add_conv_transpose,
                                add_convolution,
                                add_elementwise,
                                add_grid_sample,
                                add_resize,
                                add_suppression,
                                add_indexing,
                                add_top_k,
                                add_experts,
                                add_matmul,
                                add_normalization,
                                add_softmax,
                                add_pooling,
                                add_block_quantization,
                                add_quantization,
                                add_dropout,
                                add_token_choice,
                                add_channel_sums,
                                add_reductions,
                                add_movement,
                                add_training}) {
    add_family(*this);
  }
}

void KernelTable::add(std::string_view op, Work work, Launch (*prepare)(Setup&, const Gpu&),
                      Accepts accepts) {
  const Kernel kernel = {[prepare, gpu = gpu_](Setup& s) { return prepare(s, gpu); }};
  add_factory(
      op, work, [kernel](const Node&) { return Kernel(kernel); }, std::move(accepts));
}

void KernelTable::add_lowered(std::string_view op, Work work, Accepts accepts) {
  const auto refuse = [](const Node&) -> Kernel {
    fail(ErrorCode::kFail, "it has not been lowered for the GPU; please report this");
  };
  add_factory(op, work, refuse, std::move(accepts));
}

void KernelTable::add_factory(std::string_view op, Work work, Factory factory, Accepts accepts) {
  entries_.emplace(op, Entry{work, std::move(factory), std::move(accepts)});
}

const KernelTable::Entry& KernelTable::entry_for(const Node& node) const {
  const auto it = entries_.find(node.op().name);
  return it != entries_.end() ? it->second : entries_.at({});
}

bool KernelTable::knows(const Node& node) const {
  return entries_.contains(node.op().name) || node.op().is(kElementwise);
}

const KernelTable::Factory* KernelTable::find(const Node& node) const {
  const Entry& entry = entry_for(node);
  const auto suits = [&](const Value* x) {
    if (x == nullptr) return true;
    if (!x->facts.type.is_tensor()) return false;
    if (entry.work == Work::kMoves) return is_movable(x->dtype());
    return is_computable(x->dtype(), gpu_.abilities.has_float64) ||
           (entry.work == Work::kConverts && is_integer(x->dtype()));
  };
  const bool accepts = std::ranges::all_of(node.inputs(), suits) &&
                       std::ranges::all_of(node.outputs(), suits) &&
                       (!entry.accepts || entry.accepts(node));
  return accepts ? &entry.factory : nullptr;
}

}  // namespace onward::gpu
