#pragma once

#include <unordered_map>

#include "graph/builder.h"

namespace onward {

/// ShapeSources knows, for each symbolic dimension, the first value that has it. A shape that is
/// read from there keeps no later value alive.
class ShapeSources {
 public:
  void add(Value* value);
  /// Returns a vector that holds `dims`; null if there are none, or one of them has no source.
  Value* build(Builder& b, const Dims& dims) const;

 private:
  std::unordered_map<uint64_t, std::pair<Value*, int64_t>> first_;
};

}  // namespace onward
