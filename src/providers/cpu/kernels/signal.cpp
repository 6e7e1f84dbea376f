#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_signal(KernelTable&) {}

}  // namespace onward::cpu
