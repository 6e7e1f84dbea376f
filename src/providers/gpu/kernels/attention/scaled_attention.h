// What the kernels of attention over strided operands share, with each other and with its
// gradient's.
#pragma once

#include "providers/gpu/kernels/attention/attention_passes.h"

namespace onward::gpu {

/// Holds the order in which to take the axes of Q, K, V and the result.
using AxisOrders = std::array<Ints, 4>;

/// For an array such as `q`, whose axes in this order are the batch, the heads, the rows and the
/// columns. Defines Q_AT(row, column) and Q_IS_WIDE. `head` is the expression for its head.
Task& with_layout(Task& task, const Setup& s, std::string_view array, const Shape& shape,
                  const Ints& order = {0, 1, 2, 3}, std::string_view head = "head");

/// Gives the task Q, K, V and the result for `attend`, and the bias if the node has that input.
/// PREPARE_ENTRY must declare `key_head`.
Task with_operands(Task task, const Setup& s, const AxisOrders& orders, const Array& y,
                   const Shape& y_shape, size_t bias);

/// A ScaledAttention is a node of that operator, or of its gradient.
class ScaledAttention {
 public:
  /// `y_shape` is that of the result, or of its gradient, as it is stored.
  ScaledAttention(const Setup& s, Shape y_shape);

  const AttentionSizes& sizes() const { return sizes_; }
  const AxisOrders& orders() const { return orders_; }
  /// Defines all that `attend` needs, for writing the result to `y`.
  Task start(Task task, const Array& y) const;

 private:
  const Setup& s_;
  Shape y_shape_;
  AxisOrders orders_;
  AttentionSizes sizes_;
};

}  // namespace onward::gpu
