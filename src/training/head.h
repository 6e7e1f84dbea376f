// A new last layer for a model.
#pragma once

#include "base/numbers/random.h"
#include "onnx/messages.h"
#include "training/settings.h"

namespace onward::training {

/// A model's metadata has the names of its classes under this key.
constexpr const char* kLabelsKey = "onward.labels";

/// A LastLayer is the linear layer that makes an output, but for a softmax or a change of shape.
struct LastLayer {
  const Value* features;
  int64_t width;
  int64_t classes;
  /// Says whether it is a pointwise convolution, whose features have pixels.
  bool convolves = false;
};

/// `output` is of the graph's IR.
std::optional<LastLayer> find_last_layer(const onnx::GraphMessage& graph, const Value& output);

/// An AddedHead says what `add_head` has done to a model.
struct AddedHead {
  /// These are the names of its matrix and its bias.
  Strings weights;
  /// Holds the names of all its initializers.
  std::set<std::string> initializers;
  /// If it replaced a layer, this is the graph as it was, with just the initializers that went.
  std::optional<onnx::GraphMessage> original = {};
  /// That layer had this many outputs.
  int64_t replaced_classes = 0;
};

/// Adds pooling and a linear layer after output number `output`, which is `result` in the IR, or in
/// the place of its last layer. "logits" becomes the only output. The nodes mean the same in every
/// opset.
AddedHead add_head(onnx::ModelMessage& model, size_t output, const Value& result,
                   const HeadSettings& head, RandomStream random);

/// Draws a linear layer's weights as PyTorch does, from `features` inputs.
Tensor random_weights(const Shape& shape, int64_t features, RandomStream random,
                      uint64_t first = 0);

}  // namespace onward::training
