// What is known of a value before it is computed.
#pragma once

#include <optional>
#include <string>

#include "base/memory/datum.h"
#include "graph/dim.h"

namespace onward {

enum class Kind : uint8_t { kTensor, kSequence, kMap, kSequenceOfMaps };

struct Type {
  /// This is the type of the tensor, of the sequence's tensors, or of the map's values.
  DType dtype = DType::kUndefined;
  Kind kind = Kind::kTensor;
  DType key = DType::kUndefined;  ///< This is the type of a map's keys.
  bool optional = false;

  bool is_tensor() const { return kind == Kind::kTensor; }
  /// Returns whether the types are equal, apart from being optional.
  bool matches(const Type& other) const {
    return dtype == other.dtype && kind == other.kind && key == other.key;
  }
};

/// Returns the type in ONNX's notation, such as "tensor(float)" or "seq(map(int64,tensor(float)))".
std::string to_string(const Type& type);

/// Facts are what has been proven about a value. Shapes that a file declares never enter, other
/// than those of the model's inputs, which each run checks.
struct Facts {
  /// Only vectors and scalars this short have their `elements` followed.
  static constexpr int64_t kMaxElements = 2 * kMaxRank;

  Type type;
  std::optional<Dims> shape = {};  ///< There is none if even the rank is unknown.
  /// Holds the contents of a small integer or bool tensor.
  std::optional<Dims> elements = {};
  std::optional<Tensor> constant = {};

  static Facts of_constant(Tensor tensor);

  /// Returns the shape, if it holds only numbers.
  std::optional<Shape> static_shape() const { return shape ? to_ints(*shape) : std::nullopt; }
  /// Returns whether the type and shape are those of a tensor whose `elements` are worth following.
  bool is_shape_like() const;
};

}  // namespace onward
