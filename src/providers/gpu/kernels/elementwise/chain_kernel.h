// The kernel that computes a FusedChain's statements for each element.
#pragma once

#include "providers/gpu/kernels/table.h"
#include "providers/gpu/lowering/fused_chain.h"

namespace onward::gpu {

/// A Shaped is an operand, which broadcasts to the result.
struct Shaped {
  Array array;
  Shape shape;
};

inline Shaped shaped_input(const Setup& s, size_t i) { return {input(s, i), s.shape(i)}; }

/// Each result has this shape. An operand with the shape [] may be longer, for statements that read
/// it as an array.
Command evaluate_chain(const Gpu& gpu, const Node& node, const FusedChain& chain,
                       const std::vector<Shaped>& operands, const std::vector<Array>& results,
                       const Shape& shape);

/// A ChainAccess says where a thread finds an operand, whose array is x and its number.
struct ChainAccess {
  std::string offset;
  /// Says whether the thread's elements have one each, and do not share one.
  bool is_whole;
};

/// Returns the body with which a thread of CUDA's tier computes `width` neighbours from `i` on,
/// and stores them in y0, y1 and so on. With `has_tail`, it stops at `size`.
std::string wide_chain_body(std::string_view statements, const std::vector<ChainAccess>& operands,
                            size_t results, int64_t width, bool has_tail);

}  // namespace onward::gpu
