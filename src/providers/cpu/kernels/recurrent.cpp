#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_recurrent(KernelTable&) {}

}  // namespace onward::cpu
