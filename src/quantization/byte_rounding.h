// Rounding weights to int8, with a scale for each row.
#pragma once

#include "quantization/layers.h"

namespace onward::quantization {

struct ByteRows {
  /// These are int8, in the shape of the layer's matrix.
  Tensor codes;
  std::vector<float> scales;
};

/// With `meets_codes`, the weights of a product are to multiply unsigned bytes. x86 CPUs without
/// VNNI add those products in pairs that saturate at 16 bits, and onnxruntime lets them. So the
/// scales are made large enough that no pair can. None is less than its `least_scales`, if any.
ByteRows round_to_bytes(const Layer& layer, bool meets_codes, std::span<const float> least_scales,
                        Team& team);

/// Returns what rounding takes from the mean of each output channel, given those of the inputs.
std::vector<float> lost_means(const Layer& layer, const ByteRows& rounded,
                              std::span<const float> means, Team& team);

}  // namespace onward::quantization
