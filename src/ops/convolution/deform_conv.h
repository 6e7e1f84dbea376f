// The private operator that DeformConv decomposes into.
#pragma once

namespace onward::ops {

/// The first half of DeformConv: (x, offsets, shape of the weights, mask?) to
/// [batch, channel and tap, pixel].
constexpr const char* kDeformedPatches = "onward.DeformedPatches";

}  // namespace onward::ops
