// Scaling the channels of activations, and undoing that in the weights, so that a graph computes
// what it did.
#pragma once

#include "quantization/layers.h"

namespace onward::quantization {

/// A Stream is some values that share their channels, and can be scaled together at no cost. Only
/// nodes that commute with a positive factor lie between them, such as Relu and a residual Add.
struct Stream {
  /// These products read the values, and those make them. They are places in the list of layers.
  std::vector<size_t> readers;
  std::vector<size_t> writers;
  /// These norms make them too.
  std::vector<Node*> norms;
};

/// Returns whether a product's weights are its own, so that scaling them copies nothing.
bool can_scale(const Layer& layer);

/// Returns the stream that a product reads, unless it has an end that cannot take a factor.
std::optional<Stream> find_stream(const std::vector<Layer>& layers, size_t reader);

/// Divides each channel by its number. A stream without writers and norms gets a Mul node for that.
void divide_stream(std::vector<Layer>& layers, const Stream& stream,
                   std::span<const float> divisors);

}  // namespace onward::quantization
