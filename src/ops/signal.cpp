#include "ops/families.h"

namespace onward::ops {

void define_signal(OpRegistry&) {}

}  // namespace onward::ops
