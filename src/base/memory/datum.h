// What flows along a graph's edges while it runs.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "base/memory/rope.h"
#include "base/memory/tensor.h"

namespace onward {

/// A Map is a vector of keys and a vector of values, of equal length.
struct Map {
  Tensor keys;
  Tensor values;
};

/// A Datum is a tensor, a sequence, a map, or none. An ONNX optional is its content, or none.
/// Copies are shallow.
class Datum {
 public:
  /// A sequence's items, while they are being gathered.
  using Sequence = std::vector<Datum>;

  Datum() = default;
  Datum(Tensor tensor) : content_(std::move(tensor)) {}
  Datum(Map map) : content_(std::make_shared<const Map>(std::move(map))) {}
  Datum(Rope items) : content_(std::move(items)) {}
  Datum(Sequence items) : content_(Rope(std::move(items))) {}

  bool is_none() const { return content_.index() == 0; }
  bool is_tensor() const { return content_.index() == 1; }
  bool is_sequence() const { return content_.index() == 2; }
  bool is_map() const { return content_.index() == 3; }

  // Each accessor throws if the datum is of another kind.
  const Tensor& tensor() const;
  const Rope& sequence() const;
  const Map& map() const;

  /// Returns "a tensor", "a sequence", "a map" or "nothing".
  std::string_view kind_name() const;

 private:
  std::variant<std::monostate, Tensor, Rope, std::shared_ptr<const Map>> content_;
};

}  // namespace onward
