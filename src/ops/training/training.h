// The private operators of a training step that belong to no other family: checks, rounding, the
// loss and the update.
#pragma once

#include <cstdint>

namespace onward::ops {

/// This is the identity, but with no gradient. Unlike the others it may be named in a file.
constexpr const char* kStopGradient = "ai.onward.StopGradient";

/// Takes a number y, a tensor x and the gradient of y with respect to x. Gives y.
constexpr const char* kKnownGradient = "onward.KnownGradient";

/// Takes logits with the classes along 'axis', labels, and optional weights of the classes. Gives
/// each label's loss, which is 0 for a negative label. A share 'smoothing' of each label is spread
/// over all the classes.
constexpr const char* kCrossEntropy = "onward.CrossEntropy";

/// Rounds to the type 'to', which is float16 or bfloat16, and stays in its own.
constexpr const char* kRoundTo = "onward.RoundTo";

/// Takes x and a shape, and gives x, having checked that it has that shape. 'role' names it in the
/// error.
constexpr const char* kExpectShape = "onward.ExpectShape";

/// Takes a condition and a number, and refuses the run's inputs unless the condition holds. The
/// number takes the place of "{}" in 'message'.
constexpr const char* kRequire = "onward.Require";

/// Takes w, g, m, v, the settings, `factor` and `applies`. Gives the new w, m and v, or those as
/// they were unless `applies`:
///
///   g = g * factor + w * kCoupledDecay
///   m = m * kAlpha + g * kAlphaRest
///   v = v * kBeta + g * g * kBetaRest
///   w = w * kKept - kStep * m / (sqrt(v) * kRootFactor + kEpsilon)
constexpr const char* kAdamUpdate = "onward.AdamUpdate";
enum AdamSetting : uint8_t {
  kCoupledDecay,
  kAlpha,
  kAlphaRest,
  kBeta,
  kBetaRest,
  kKept,
  kStep,
  kRootFactor,
  kEpsilon,
  kAdamSettings,
};

}  // namespace onward::ops
