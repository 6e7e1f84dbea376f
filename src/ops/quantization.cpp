#include "ops/families.h"

namespace onward::ops {

void define_quantization(OpRegistry&) {}

}  // namespace onward::ops
