// The parts of the quantization family that have files of their own.
#pragma once

#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_bit_packing(KernelTable& table);
void add_block_formats(KernelTable& table);
void add_integer_convolution(KernelTable& table);
void add_integer_matmul(KernelTable& table);

}  // namespace onward::cpu
