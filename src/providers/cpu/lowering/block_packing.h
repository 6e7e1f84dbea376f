// Lowering MatMulNBits.
#pragma once

#include "passes/rewrite.h"
#include "providers/cpu/compute/quantized/block_gemm.h"
#include "providers/cpu/lowering/private_ops.h"

namespace onward::cpu {

/// Returns whether the node is a MatMulNBits that `block_packing_rules` take.
bool has_packable_blocks(const Node& node);

Rules block_packing_rules(const simd::Kernels& simd, Team& team);

/// Returns whether two kBlockLinear nodes have one layout, and treat their inputs alike.
bool have_same_blocks(const Node& a, const Node& b);
/// Returns the layout of a kBlockLinear node's weights.
BlockLayout block_layout(const simd::Kernels& simd, const Node& node);
/// Returns the attributes from which `block_layout` reads that layout.
Attributes block_attributes(const BlockLayout& layout, bool rounds_input);

}  // namespace onward::cpu
