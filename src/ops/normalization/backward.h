// The private operators that train norms. They exist for speed. All are composites, so a provider
// needs no kernel for them, and they can be saved as standard ONNX.
#pragma once

namespace onward::ops {

// These two reduce all axes but 'axis', to vectors.

/// Takes x, and gives its mean and variance.
constexpr const char* kChannelMoments = "onward.ChannelMoments";

/// Takes dy, x and the mean, and gives the sum of dy and the sum of dy * (x - mean).
constexpr const char* kChannelSums = "onward.ChannelSums";

/// Takes dy, x and the scale, and gives dx, dscale and dbias, for LayerNormalization or, without
/// 'centres', RMSNormalization. The scale has the shape of the last axes of x, which are those
/// normalized.
constexpr const char* kNormGradient = "onward.NormGradient";

}  // namespace onward::ops
