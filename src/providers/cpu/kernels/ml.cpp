#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_ml(KernelTable&) {}

}  // namespace onward::cpu
