// What the image operators' definitions share with their kernels.
#pragma once

#include "graph/op.h"
#include "ops/geometry.h"

namespace onward::ops {

/// Takes RoiAlign's inputs and attributes, and then dy. Gives the gradient of its images.
constexpr const char* kRoiAlignGradient = "onward.RoiAlignGradient";

/// These are Resize's modes, in the order in which `ResizeModes` looks them up.
enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };
enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };
enum class Alignment : uint8_t {
  kHalfPixel,
  kSymmetric,
  kPytorch,
  kCorners,
  kAsymmetric,
  kHalfPixelForNearest,
  kCrop,
};

struct ResizeModes {
  /// Throws if an attribute names no mode.
  explicit ResizeModes(const Node& node);

  Interpolation interpolation;
  Rounding rounding;
  Alignment alignment;
};

/// Returns the axes that a Resize node's roi, scales and sizes are about.
Ints resize_axes(const Node& node, int64_t rank);

/// A Ratio is a scale as a quotient, so that positions halfway between two pixels can be found
/// exactly.
struct Ratio {
  double numerator = 1;
  double denominator = 1;

  double value() const { return numerator / denominator; }
};

/// Returns the one scale that 'keep_aspect_ratio_policy' picks for all axes; none if it stretches.
std::optional<Ratio> common_scale(const Node& node, const Ints& inputs, const Ints& sizes);

/// These read GridSample's 'mode' and 'padding_mode'. Each function throws if the attribute names
/// no mode.
enum class Border : uint8_t { kZeros, kRepeat, kReflect };
Interpolation interpolation_of(const Node& node);
Border border_of(const Node& node);

}  // namespace onward::ops
