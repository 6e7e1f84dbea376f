// What the kernels of attention over strided operands share, with each other and with its
// gradient's.
#pragma once

#include "providers/gpu/kernels/attention/attention_passes.h"

namespace onward::gpu {

/// Holds the order in which to take the axes of Q, K, V and the result.
using AxisOrders = std::array<Ints, 4>;

/// Defines Q, K, V and STORE for `attend`, and AT and OFFSET_IN(x, head, row, column) for any array
/// x that has four `x_strides`. `shared_heads` of the queries' have the same keys.
Task with_operands(Task task, const Setup& s, const AxisOrders& orders, const Array& y,
                   const Shape& y_shape, int64_t shared_heads);

/// Returns the element for a query and a key, or `otherwise` if the node lacks that input.
std::string by_score(Task& task, const Setup& s, size_t i, const char* name, const char* otherwise);

/// A ScaledAttention is a node of that operator, or of its gradient.
class ScaledAttention {
 public:
  /// `y_shape` is that of the result, or of its gradient, as it is stored.
  ScaledAttention(Setup& s, const Gpu& gpu, Shape y_shape);

  const AttentionSizes& sizes() const { return sizes_; }
  const AxisOrders& orders() const { return orders_; }
  /// Defines all that `attend` needs, and KEPT(query, key), for writing the result to `y`.
  Task start(Task task, const Array& y) const;

  /// Gives the launch of a library's routines for the node, or else of `own`.
  Launch by_library_or(FunctionRef<Launch()> own) const;

 private:
  Setup& s_;
  const Gpu& gpu_;
  Shape y_shape_;
  AxisOrders orders_;
  AttentionSizes sizes_;
};

}  // namespace onward::gpu
