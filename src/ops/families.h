// Each family of operators has a folder here, and each file in it has a function that defines some.
// This header lists those functions, and has what they share.
#pragma once

#include "graph/builder.h"
#include "graph/inference.h"
#include "ops/decomposition.h"

namespace onward::ops {

// attention/
void define_attention(OpRegistry& ops);
void define_causal_attention(OpRegistry& ops);
void define_linear_attention(OpRegistry& ops);
void define_multi_head_attention(OpRegistry& ops);
void define_paged_attention(OpRegistry& ops);
void define_rotary(OpRegistry& ops);

// control/
void define_control_flow(OpRegistry& ops);
void define_scan(OpRegistry& ops);
void define_sequences(OpRegistry& ops);

// convolution/
void define_causal_conv(OpRegistry& ops);
void define_conv_transpose(OpRegistry& ops);
void define_convolution(OpRegistry& ops);
void define_convolution_backward(OpRegistry& ops);
void define_deform_conv(OpRegistry& ops);
void define_fused_conv(OpRegistry& ops);

// elementwise/
void define_activations(OpRegistry& ops);
void define_arithmetic(OpRegistry& ops);
void define_fused_elementwise(OpRegistry& ops);

// image/
void define_image_preprocessing(OpRegistry& ops);
void define_images(OpRegistry& ops);
void define_resize(OpRegistry& ops);

// indexing/
void define_indexing(OpRegistry& ops);
void define_searching(OpRegistry& ops);

// linear/
void define_einsum(OpRegistry& ops);
void define_experts(OpRegistry& ops);
void define_fused_matmul(OpRegistry& ops);
void define_matmul(OpRegistry& ops);
void define_projection(OpRegistry& ops);

// ml/
void define_ml(OpRegistry& ops);
void define_ml_features(OpRegistry& ops);
void define_ml_models(OpRegistry& ops);

// normalization/
void define_fused_norms(OpRegistry& ops);
void define_normalization(OpRegistry& ops);
void define_normalization_backward(OpRegistry& ops);

// pooling/
void define_lp_pool(OpRegistry& ops);
void define_pooling(OpRegistry& ops);

// quantized/. `define_qlinear` copies definitions from pooling/ and from
// `define_quantized_products`, so it runs after them.
void define_bit_packing(OpRegistry& ops);
void define_block_quantization(OpRegistry& ops);
void define_fused_quantized(OpRegistry& ops);
void define_quantization(OpRegistry& ops);
void define_quantized_products(OpRegistry& ops);
void define_qlinear(OpRegistry& ops);

// random/
void define_random(OpRegistry& ops);
void define_token_choice(OpRegistry& ops);

// recurrent/
void define_recurrent(OpRegistry& ops);

// reduction/
void define_cumulative(OpRegistry& ops);
void define_reductions(OpRegistry& ops);

// shape/
void define_movement(OpRegistry& ops);
void define_rearranging(OpRegistry& ops);
void define_shapes(OpRegistry& ops);

// signal/
void define_signal(OpRegistry& ops);

// text/
void define_strings(OpRegistry& ops);

// training/
void define_losses(OpRegistry& ops);
void define_optimizers(OpRegistry& ops);
void define_training(OpRegistry& ops);

// These are the shape functions that several families share.

/// The first output has the first input's shape.
void same_shape(Inference& c);
/// The first output has the shape of all inputs, broadcast together.
void broadcast_shapes(Inference& c);
/// The output holds the first input's elements.
void same_elements(Inference& c);
/// Throws unless input `i` can be broadcast to `shape` without changing it.
void require_broadcasts_to(const Inference& c, size_t i, const Dims& shape, std::string_view role);

/// Throws kNotImplemented if a feature is asked for.
void refuse(bool is_asked, std::string_view feature);

/// Defines an operator that is nothing but its decomposition; see kMacro.
void add_macro(OpRegistry& ops, const char* name, const char* signature, Attributes attributes,
               std::function<Values(Builder&, const Node&)> decompose);

/// Returns the elements of output 0, for `OpDef::flops`.
double output_size(const Inference& c);

}  // namespace onward::ops
