#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_strings(KernelTable&) {}

}  // namespace onward::cpu
