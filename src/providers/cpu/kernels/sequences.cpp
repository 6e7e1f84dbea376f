#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_sequences(KernelTable&) {}

}  // namespace onward::cpu
