// Products with weights that have a row for each output, as floats or as blocks of codes.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// For a node with 'bits' and 'block_size', whose scales are this input and whose zero points may
/// follow. CODE(word, i) is code i of a word. ZERO(row, block) is a block's zero point, and
/// `blocks` is how many each row has.
Task blocked(Task task, const Setup& s, size_t scales, int64_t blocks);

/// A FewRows multiplies `m` rows of input 0, each of `k` numbers, with `n` rows of weights.
struct FewRows {
  int64_t m;
  int64_t n;
  int64_t k;
  /// This input holds the weights. If they are codes, their scales and zero points follow.
  size_t weights;
  Array y;
  std::optional<size_t> bias = {};
  /// If there are choices, each of the m results has one, which says whose n rows it takes.
  std::optional<size_t> choices = {};
};

/// Gives the kernel of CUDA's tier that reads each weight once, straight from where it is stored.
/// It gives none if the device lacks warps, or the sizes do not suit wide loads.
std::optional<Command> multiply_few_rows(Setup& s, const Gpu& gpu, const FewRows& problem);

}  // namespace onward::gpu
