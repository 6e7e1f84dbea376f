// The private operator that DeformConv decomposes into.
#pragma once

namespace onward::ops {

/// This is the first half of DeformConv. It takes x, the offsets, the shape of the weights and an
/// optional mask, and gives [batch, channel and tap, pixel].
constexpr const char* kDeformedPatches = "onward.DeformedPatches";

}  // namespace onward::ops
