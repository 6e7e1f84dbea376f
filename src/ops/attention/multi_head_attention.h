#pragma once

#include "graph/builder.h"

namespace onward::ops {

/// Does what com.microsoft's Attention and QAttention do after projecting their input to `qkv`,
/// which is [batch, length, Q K and V side by side]. It reads the node's attributes num_heads,
/// scale, unidirectional, mask_filter_value and qkv_hidden_sizes. Returns the output and the
/// present state. The last three arguments may be null.
Values attend_projected(Builder& b, const Node& node, Expr qkv, Value* mask_index, Value* past,
                        Value* attention_bias);

/// Returns the attributes that Attention and QAttention share.
Attributes projected_attention_attributes();

}  // namespace onward::ops
