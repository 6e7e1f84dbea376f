// Weights of a few bits each, with a scale for each block of them.
#pragma once

#include "graph/builder.h"

namespace onward::ops {

constexpr const char* kMatMulNBits = "com.microsoft.MatMulNBits";
enum NBitsInput : uint8_t { kNBitsCodes = 1, kNBitsScales, kNBitsZeros, kNBitsGroups, kNBitsBias };

/// Takes bytes, scales and optional zero points, and gives (code - zero point) * scale. Along the
/// last axis the bytes hold codes of 'bits' bits, from the low bits up, and each 'block_size' codes
/// share a scale and a zero point. Without those, zero is the middle code.
constexpr const char* kDequantizeBlocks = "onward.DequantizeBlocks";

/// Returns a MatMulNBits node's weights, as [N, K].
Expr dequantized_weights(Builder& b, const Node& node);

/// Multiplies by codes of shape [outputs, blocks, bytes] and their scales, with no zero points. The
/// input may be rounded to 8 bits.
Expr multiply_blocks(Expr x, Value* codes, Value* scales, int64_t depth, int bits);

}  // namespace onward::ops
