// Turning a node of any opset into the IR's operators.
#pragma once

#include <functional>
#include <optional>

#include "graph/builder.h"

namespace onward::onnx {

/// A Draft is a node on its way from a file into a graph.
struct Draft {
  Builder& b;
  std::string op;
  int64_t opset;
  Values inputs;
  Attributes attributes;
  size_t output_count;
  /// An upgrade that builds the nodes itself sets this.
  std::optional<Values> results = {};

  /// Throws if the input is absent.
  Expr input(size_t i) const;
  void set_input(size_t i, Value* value);

  /// Removes an attribute and gives its value, if it is there. Throws if it has another type.
  template <class T>
  std::optional<T> take(std::string_view name);
  /// Makes a list of integers, if it is there, input `i` instead.
  void move_to_input(std::string_view name, size_t i);
};

/// Returns whether files may hold `op` though the IR has no such operator.
bool is_replaced_on_import(std::string_view op);

/// Applies every upgrade for the draft's operator and opset, oldest first.
void upgrade(Draft& draft);

}  // namespace onward::onnx
