#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_quantization(KernelTable&) {}

}  // namespace onward::cpu
