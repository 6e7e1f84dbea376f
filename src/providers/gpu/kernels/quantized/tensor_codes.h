// Products of a few rows of 16-bit floats with block-quantized weights, on tensor cores.
#pragma once

#include "providers/gpu/kernels/table.h"

namespace onward::gpu {

/// Gives the kernel for a node of MatMulNBits or kGatedProduct, which reads each code from where it
/// is stored. It gives none if the device, the types or the sizes do not suit.
std::optional<Command> multiply_codes_on_tensor_cores(const Setup& s, const Gpu& gpu);

}  // namespace onward::gpu
