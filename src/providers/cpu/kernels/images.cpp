#include "providers/cpu/kernels/table.h"

namespace onward::cpu {

void add_images(KernelTable&) {}

}  // namespace onward::cpu
