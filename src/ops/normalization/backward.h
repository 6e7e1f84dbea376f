// The private operators that train norms. They exist for speed. All are composites, so a provider
// needs no kernel for them, and they can be saved as standard ONNX.
#pragma once

namespace onward::ops {

// These two reduce all axes but 'axis', to vectors.

/// x -> (mean, variance)
constexpr const char* kChannelMoments = "onward.ChannelMoments";

/// (dy, x, mean) -> (the sum of dy, that of dy * (x - mean))
constexpr const char* kChannelSums = "onward.ChannelSums";

/// (dy, x, scale) -> (dx, dscale, dbias), for LayerNormalization or, without 'centres',
/// RMSNormalization. The scale has the shape of the last axes of x, which are those normalized.
constexpr const char* kNormGradient = "onward.NormGradient";

}  // namespace onward::ops
