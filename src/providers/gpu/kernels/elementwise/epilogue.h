// Finishing a product or a convolution, within the library's routine if it can.
#pragma once

#include "providers/gpu/kernels/elementwise/chain_kernel.h"

namespace onward::gpu {

/// Reads the epilogue of a node whose bias and residual are inputs 2 and 3.
Epilogue epilogue_of(const Setup& s);

/// Computes such a node. `whole` is its problem with the epilogue, or none if no library could
/// take that, and `factors` are its two operands. `plain(sums)` prepares the rest into an array of
/// `shape`, and a fused chain then adds the epilogue. In that shape's terms, the bias has
/// `bias_shape`.
Launch with_epilogue(Setup& s, const Gpu& gpu, const std::optional<Problem>& whole,
                     const std::array<Array, 2>& factors, const Shape& shape,
                     const Shape& bias_shape, FunctionRef<Launch(const Array& sums)> plain);

}  // namespace onward::gpu
