#include "ops/families.h"

namespace onward::ops {

void define_strings(OpRegistry&) {}

}  // namespace onward::ops
