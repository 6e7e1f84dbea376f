#include "ops/families.h"

namespace onward::ops {

void define_recurrent(OpRegistry&) {}

}  // namespace onward::ops
