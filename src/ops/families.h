// Operators are defined by family, one to a file. This header is for those files.
#pragma once

#include "graph/builder.h"
#include "graph/inference.h"
#include "ops/decomposition.h"

namespace onward::ops {

void define_activations(OpRegistry& ops);
void define_attention(OpRegistry& ops);
void define_backward(OpRegistry& ops);
void define_block_quantization(OpRegistry& ops);
void define_causal_attention(OpRegistry& ops);
void define_contrib(OpRegistry& ops);
void define_contrib_attention(OpRegistry& ops);
void define_control_flow(OpRegistry& ops);
void define_convolution(OpRegistry& ops);
void define_cumulative(OpRegistry& ops);
void define_einsum(OpRegistry& ops);
void define_elementwise(OpRegistry& ops);
void define_experimental(OpRegistry& ops);
void define_images(OpRegistry& ops);
void define_indexing(OpRegistry& ops);
void define_linear(OpRegistry& ops);
void define_losses(OpRegistry& ops);
void define_ml(OpRegistry& ops);
void define_movement(OpRegistry& ops);
void define_normalization(OpRegistry& ops);
void define_optimizers(OpRegistry& ops);
void define_pooling(OpRegistry& ops);
void define_quantization(OpRegistry& ops);
void define_random(OpRegistry& ops);
void define_rearranging(OpRegistry& ops);
void define_recurrent(OpRegistry& ops);
void define_reductions(OpRegistry& ops);
void define_rotary(OpRegistry& ops);
void define_scan(OpRegistry& ops);
void define_searching(OpRegistry& ops);
void define_sequences(OpRegistry& ops);
void define_shapes(OpRegistry& ops);
void define_signal(OpRegistry& ops);
void define_strings(OpRegistry& ops);
void define_training(OpRegistry& ops);
void define_transformers(OpRegistry& ops);

// Shape functions that several families share.

/// The first output has the first input's shape.
void same_shape(Inference& c);
/// The first output has the shape of all inputs, broadcast together.
void broadcast_shapes(Inference& c);
/// The output holds the first input's elements.
void same_elements(Inference& c);
/// Throws unless input `i` can be broadcast to `shape` without changing it.
void require_broadcasts_to(const Inference& c, size_t i, const Dims& shape, std::string_view role);

/// Defines an operator that is nothing but its decomposition; see kMacro.
void add_macro(OpRegistry& ops, const char* name, const char* signature, Attributes attributes,
               std::function<Values(Builder&, const Node&)> decompose);

/// The elements of output 0, for `OpDef::flops`.
double output_size(const Inference& c);

}  // namespace onward::ops
