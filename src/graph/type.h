// What is known of a value before it is computed.
#pragma once

#include <optional>
#include <string>

#include "base/memory/datum.h"
#include "graph/dim.h"

namespace onward {

enum class Kind : uint8_t { kTensor, kSequence, kMap, kSequenceOfMaps };

struct Type {
  DType dtype = DType::kUndefined;  ///< Of the tensor, the sequence's tensors or the map's values.
  Kind kind = Kind::kTensor;
  DType key = DType::kUndefined;  ///< Of a map.
  bool optional = false;

  bool is_tensor() const { return kind == Kind::kTensor; }
  /// Equal, but for being optional.
  bool matches(const Type& other) const {
    return dtype == other.dtype && kind == other.kind && key == other.key;
  }
};

/// In ONNX's notation: "tensor(float)", "seq(map(int64,tensor(float)))".
std::string to_string(const Type& type);

/// All of this has been proven. Shapes that a file declares never enter, other than those of the
/// model's inputs, which each run checks.
struct Facts {
  /// Only vectors and scalars this short have their `elements` followed.
  static constexpr int64_t kMaxElements = 2 * kMaxRank;

  Type type;
  std::optional<Dims> shape = {};     ///< None if even the rank is unknown.
  std::optional<Dims> elements = {};  ///< The contents of a small integer or bool tensor.
  std::optional<Tensor> constant = {};

  static Facts of_constant(Tensor tensor);

  /// The shape, if it holds only numbers.
  std::optional<Shape> static_shape() const { return shape ? to_ints(*shape) : std::nullopt; }
  /// Whether the type and shape are those of a tensor whose `elements` are worth following.
  bool is_shape_like() const;
};

}  // namespace onward
