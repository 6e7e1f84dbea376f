#include "ops/families.h"

#include "ops/registry.h"

namespace onward {

const std::shared_ptr<const OpRegistry>& standard_ops() {
  static const std::shared_ptr<const OpRegistry> registry = [] {
    using namespace ops;
    auto all = std::make_shared<OpRegistry>();
    for (const auto define : {define_attention,
                              define_causal_attention,
                              define_linear_attention,
                              define_multi_head_attention,
                              define_paged_attention,
                              define_rotary,
                              define_control_flow,
                              define_scan,
                              define_sequences,
                              define_causal_conv,
                              define_conv_transpose,
                              define_convolution,
                              define_convolution_backward,
                              define_deform_conv,
                              define_fused_conv,
                              define_activations,
                              define_arithmetic,
                              define_fused_elementwise,
                              define_image_preprocessing,
                              define_images,
                              define_resize,
                              define_indexing,
                              define_searching,
                              define_einsum,
                              define_experts,
                              define_fused_matmul,
                              define_matmul,
                              define_projection,
                              define_ml,
                              define_ml_features,
                              define_ml_models,
                              define_fused_norms,
                              define_normalization,
                              define_normalization_backward,
                              define_lp_pool,
                              define_pooling,
                              define_bit_packing,
                              define_block_quantization,
                              define_fused_quantized,
                              define_quantization,
                              define_quantized_products,
                              define_qlinear,
                              define_random,
                              define_token_choice,
                              define_recurrent,
                              define_cumulative,
                              define_reductions,
                              define_movement,
                              define_rearranging,
                              define_shapes,
                              define_signal,
                              define_strings,
                              define_losses,
                              define_optimizers,
                              define_training}) {
      define(*all);
    }
    return all;
  }();
  return registry;
}

namespace ops {

void same_shape(Inference& c) { c.set_shape(c.shape(0)); }

void broadcast_shapes(Inference& c) {
  Dims shape = c.shape(0);
  for (size_t i = 1; i < c.input_count(); ++i) {
    if (c.has(i)) shape = broadcast(shape, c.shape(i));
  }
  c.set_shape(std::move(shape));
}

void same_elements(Inference& c) { c.out().elements = c.in(0).elements; }

void require_broadcasts_to(const Inference& c, size_t i, const Dims& shape, std::string_view role) {
  const Dims& given = c.shape(i);
  bool fits = given.size() <= shape.size();
  for (size_t k = 1; fits && k <= given.size(); ++k) {
    const Dim& dim = given[given.size() - k];
    fits = !differ(dim, 1) || !differ(dim, shape[shape.size() - k]);
  }
  require(fits, "expected {} to broadcast to shape {}, got {}", role, shape, given);
}

void refuse(bool is_asked, std::string_view feature) {
  if (is_asked) fail(ErrorCode::kNotImplemented, "{} is not supported", feature);
}

void add_macro(OpRegistry& ops, const char* name, const char* signature, Attributes attributes,
               std::function<Values(Builder&, const Node&)> decompose) {
  ops.add({.name = name,
           .signature = signature,
           .attributes = std::move(attributes),
           .traits = kMacro,
           .decompose = std::move(decompose)});
}

double output_size(const Inference& c) {
  return static_cast<double>(product(c.out().shape.value()).value());
}

}  // namespace ops
}  // namespace onward
