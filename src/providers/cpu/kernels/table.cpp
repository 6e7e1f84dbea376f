#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

KernelTable::KernelTable(const Simd& simd) : simd_(&simd) {
  for (const auto add_family : {add_attention,
                                add_causal_attention,
                                add_paged_attention,
                                add_recurrent_state,
                                add_sequences,
                                add_conv_transpose,
                                add_convolution,
                                add_convolution_backward,
                                add_deform_conv,
                                add_planar_conv,
                                add_separable,
                                add_binary,
                                add_fused_chain,
                                add_unary,
                                add_image_decoder,
                                add_images,
                                add_resize,
                                add_sampling,
                                add_indexing,
                                add_searching,
                                add_top_k,
                                add_matmul,
                                add_stored_weights,
                                add_determinant,
                                add_distances,
                                add_ml,
                                add_svm,
                                add_trees,
                                add_normalization,
                                add_normalization_backward,
                                add_group_norm,
                                add_pooling,
                                add_bit_packing,
                                add_block_formats,
                                add_block_quantization,
                                add_integer_convolution,
                                add_integer_matmul,
                                add_quantization,
                                add_random,
                                add_recurrent,
                                add_arg_extremes,
                                add_cumulative,
                                add_reductions,
                                add_movement,
                                add_padding,
                                add_signal,
                                add_murmur_hash,
                                add_ngrams,
                                add_strings,
                                add_training}) {
    add_family(*this);
  }
}

void KernelTable::add(std::string_view op, Accepts accepts, std::function<Launch(Setup&)> prepare) {
  add_factory(op, std::move(accepts),
              [prepare = std::move(prepare)](const Node&) { return Kernel{prepare}; });
}

void KernelTable::add(std::string_view op, Accepts accepts,
                      std::function<Launch(Setup&, const Simd&)> prepare) {
  add(op, std::move(accepts),
      [prepare = std::move(prepare), simd = simd_](Setup& setup) { return prepare(setup, *simd); });
}

void KernelTable::add(std::string_view op, Accepts accepts,
                      std::function<std::vector<Datum>(const DynamicCall&)> run_dynamic) {
  add_factory(op, std::move(accepts),
              [run = std::move(run_dynamic)](const Node&) { return Kernel{.run_dynamic = run}; });
}

void KernelTable::add_factory(std::string_view op, Accepts accepts, Factory factory) {
  entries_.emplace(op, Entry{std::move(accepts), std::move(factory)});
}

const KernelTable::Factory* KernelTable::find(const Node& node) const {
  const auto [first, last] = entries_.equal_range(node.op().name);
  for (auto it = first; it != last; ++it) {
    if (it->second.accepts(node)) return &it->second.factory;
  }
  return nullptr;
}

}  // namespace onward::cpu
